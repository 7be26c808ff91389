#include "compiler/gpu/architecture.h"

#include "compiler/target.h"

namespace tilewright::compiler::gpu {

const Architecture& architecture_of(Operation* op) { return *target_of(op)->gpu; }

int lanes_of(Operation* op) { return target_of(op)->lanes; }

DotShape dot_shape_of(MmaOp mma) {
  return {{mma.getType().getDimSize(0), mma.getType().getDimSize(1)},
          static_cast<int64_t>(mma.getDepth()),
          array_of(mma.getRight()).getElementType(),
          tile::num_warps(mma->getParentOfType<func::FuncOp>()),
          mma.getScale() != nullptr,
          mma.getTf32(),
          mma.getChained(),
          tile::hints(mma->getParentOfType<func::FuncOp>())};
}

Flight flight_of(MmaOp mma) {
  const std::optional<MatrixPlan> plan = architecture_of(mma).plan_dot(dot_shape_of(mma));
  return plan ? plan->flight : Flight::none;
}

Layout result_layout(Operation* op, const DotShape& shape) {
  const std::optional<MatrixPlan> plan = architecture_of(op).plan_dot(shape);
  return plan ? plan->result : Layout::blocked(shape.result, 1, 1, lanes_of(op), shape.warps);
}

}  // namespace tilewright::compiler::gpu
