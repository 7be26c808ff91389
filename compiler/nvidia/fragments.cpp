#include "compiler/nvidia/fragments.h"

namespace tilewright::compiler::nvidia {

std::optional<gpu::Layout> left_operand_layout(const gpu::DotShape& shape, const gpu::Layout& result) {
  const auto splits_rows = [](const gpu::Digit& digit) { return digit.axis == 0; };
  if (tile::element_bytes(shape.element) != 2 || shape.depth % 16 != 0 || result.lanes().front().axis != 1 ||
      !llvm::all_of(result.warps(), splits_rows)) {
    return std::nullopt;
  }
  gpu::Digits registers = result.without(1).registers();
  registers.insert(registers.end(), {{2, 1, 1}, {shape.depth / 8, 1, 8}});
  return gpu::Layout(registers, result.lanes(), result.warps());
}

gpu::Values left_fragment(gpu::Threads& threads, Value tile, int64_t row, int64_t step) {
  const gpu::Registers registers(tile::tile_type(tile));
  gpu::Values elements;
  for (int64_t i = 0; i < 8; ++i) {
    elements.push_back(
        threads.held(tile)[registers.at({row + (8 * (i / 2 % 2)), (16 * step) + (8 * (i / 4)) + (i % 2)})]);
  }
  return gpu::pack(threads.code, elements);
}

}  // namespace tilewright::compiler::nvidia
