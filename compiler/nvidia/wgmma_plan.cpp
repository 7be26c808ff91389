#include "compiler/nvidia/fragments.h"
#include "compiler/nvidia/wgmma.h"

namespace tilewright::compiler::nvidia {
namespace {

constexpr int64_t instruction_rows = 64;
constexpr int64_t max_columns = 256;

/// What sums may take of a thread's 232 to 255 registers.
constexpr int64_t sum_registers = 200;

WgmmaPlan plan_with(const gpu::DotShape& shape, int row_axis, int64_t row_groups) {
  WgmmaPlan plan{
      .row_axis = row_axis, .row_groups = row_groups, .column_groups = shape.warps / 4 / row_groups};
  plan.steps = llvm::divideCeilSigned(shape.depth * tile::element_bytes(shape.element), depth_bytes);
  plan.run_steps = shape.element.isFloat(8) ? fp8_steps : plan.steps;
  plan.row_passes = llvm::divideCeilSigned(shape.result[row_axis], instruction_rows * row_groups);
  const int64_t width = llvm::divideCeilSigned(shape.result[1 - row_axis], plan.column_groups);
  const int64_t step = shape.element.isInteger() && width > 32 ? 16 : 8;
  for (plan.column_passes = llvm::divideCeilSigned(width, max_columns);; ++plan.column_passes) {
    plan.columns = step * llvm::divideCeilSigned(width, plan.column_passes * step);
    // FP8 sums keep only about 14 bits. An accumulator too large for registers must be free to spill.
    plan.promoted = shape.scaled || shape.element.isFloat(8) || plan.accumulators() > sum_registers;
    if (plan.registers() <= sum_registers || plan.columns <= 128) return plan;
  }
}

/// An instruction takes as long as its arithmetic, or as reading its operands. Of equals, the one with
/// fewer registers wins, and then the one that is not swapped.
auto cost_of(const WgmmaPlan& plan) {
  const int64_t instruction = std::max(2 * plan.columns, instruction_rows + plan.columns);
  return std::tuple(plan.row_passes * plan.column_passes * instruction, plan.accumulators(), plan.row_axis);
}

}  // namespace

int64_t WgmmaPlan::batch() const {
  const int64_t passes = row_passes * column_passes;
  return promoted ? std::clamp<int64_t>((sum_registers - accumulators()) / (columns / 2), 1, passes) : passes;
}

bool WgmmaPlan::has_room_for_two_products() const {
  return (2 * registers()) - accumulators() <= sum_registers;
}

gpu::Flight WgmmaPlan::flight() const {
  if (batch() < row_passes * column_passes || steps > run_steps) return gpu::Flight::none;
  if (!promoted) return gpu::Flight::in_place;
  return has_room_for_two_products() ? gpu::Flight::apart : gpu::Flight::none;
}

gpu::MatrixPlan WgmmaPlan::describe(const gpu::DotShape& shape) const {
  const int row = row_axis;
  const int column = 1 - row_axis;
  const int64_t width = column_passes * columns;
  const gpu::Layout layout(
      {{2, column, 1}, {2, row, 8}, {width / 8, column, 8}, {row_passes, row, instruction_rows * row_groups}},
      {{4, column, 2}, {8, row, 1}},
      {{4, row, 16}, {row_groups, row, instruction_rows}, {column_groups, column, width}});

  const int element = tile::element_bytes(shape.element);
  gpu::MatrixPlan plan{layout,
                       static_cast<int64_t>(llvm::alignTo(shape.depth, depth_bytes / element)),
                       {0, 0},
                       left_operand_layout(shape, layout)};
  plan.flight = flight();
  if (element == 2) {
    plan.transposed_run[row] = instruction_rows;
    plan.transposed_run[column] = columns;
  }
  return plan;
}

std::optional<WgmmaPlan> plan_wgmma(const gpu::DotShape& shape) {
  if (shape.warps % 4 != 0 || (shape.element.isF32() && !shape.tf32)) return std::nullopt;
  if (shape.chained && shape.result[0] >= 16 * shape.warps) return plan_with(shape, 0, shape.warps / 4);
  std::optional<WgmmaPlan> best;
  for (const int row_axis : {0, 1}) {
    for (int64_t row_groups = shape.warps / 4; row_groups >= 1; row_groups /= 2) {
      const WgmmaPlan plan = plan_with(shape, row_axis, row_groups);
      if (!best || cost_of(plan) < cost_of(*best)) best = plan;
    }
  }
  return best;
}

}  // namespace tilewright::compiler::nvidia
