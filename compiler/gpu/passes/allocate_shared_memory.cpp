// Gives each buffer and each ring's mbarriers a place in shared memory, as `plan_shared_memory` lays them
// out. A kernel that does not fit is refused here, where the error can still say how many stages would.
//
//   ring {slots = 2}                    ring {slots = 2, offset = 32768}
//   alloc {slots = 2} : 64x64xf16       alloc {slots = 2, offset = 0}
//   alloc {slots = 2} : 64x64xf16       alloc {slots = 2, offset = 16384}
#include "compiler/gpu/analysis/shared_memory.h"
#include "compiler/gpu/passes/passes.h"
#include "compiler/report.h"
#include "compiler/target.h"

namespace tilewright::compiler::gpu {
namespace {

LogicalResult refuse_for_size(func::FuncOp kernel, int64_t needed, int64_t limit) {
  const int stages = tile::num_stages(kernel);
  int64_t stage_bytes = 0;
  kernel.walk([&](AllocOp alloc) {
    if (stages > 1 && std::cmp_equal(alloc.getSlots(), stages)) stage_bytes += alloc.getType().bytes();
  });
  const int64_t fitting = stage_bytes > 0 ? stages - llvm::divideCeilSigned(needed - limit, stage_bytes) : 0;

  InFlightDiagnostic message = refuse(kernel, Status::too_large);
  kernel.walk([&](MmaOp mma) {
    const DotShape shape = dot_shape_of(mma);
    message << shape.result[0] << "x" << shape.result[1] << "x" << shape.depth << " with " << stages
            << (stages == 1 ? " stage: " : " stages: ");
    return WalkResult::interrupt();
  });
  message << "the kernel needs " << with_commas(needed) << " B of shared memory; " << target_of(kernel)->name
          << " has " << with_commas(limit) << " B. Use ";
  if (fitting >= 1) message << fitting << (fitting == 1 ? " stage or " : " stages or ");
  return message << "a smaller tile.";
}

}  // namespace

LogicalResult allocate_shared_memory(func::FuncOp kernel) {
  const SharedMemoryPlan plan = plan_shared_memory(kernel);
  const int64_t limit = architecture_of(kernel).shared_bytes();
  if (plan.bytes > limit) return refuse_for_size(kernel, plan.bytes, limit);
  Builder builder(kernel);
  for (const auto& [op, offset] : plan.offsets)
    op->setAttr("offset", builder.getI32IntegerAttr(static_cast<int>(offset)));
  for (const auto& [sum, offset] : plan.spent_offsets) cast<SumPartsOp>(sum).setSpentOffset(offset);
  kernel->setAttr(shared_bytes_attribute, builder.getI32IntegerAttr(static_cast<int>(plan.bytes)));
  return success();
}

}  // namespace tilewright::compiler::gpu
