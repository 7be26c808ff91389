#include "compiler/nvidia/stmatrix.h"

#include "compiler/gpu/lowering/placement.h"
#include "compiler/nvidia/ptx.h"

namespace tilewright::compiler::nvidia {
namespace {

using gpu::Digit;
using gpu::Digits;

/// In a fragment, a lane holds two neighbours along `pairs`, four lanes make a line of 8, and there are 8
/// lines. The registers must hold such matrices two by two.
bool holds_fragments(const gpu::Layout& layout, int pairs) {
  const auto steps_by_8 = [&](int axis) {
    return llvm::any_of(layout.registers(),
                        [&](const Digit& d) { return d.axis == axis && d.stride == 8 && d.size % 2 == 0; });
  };
  return layout.lanes() == Digits{{4, pairs, 2}, {8, 1 - pairs, 1}} && layout.thread_run(pairs) == 2 &&
         steps_by_8(0) && steps_by_8(1);
}

}  // namespace

bool write_with_stmatrix(gpu::Threads& threads, const gpu::Values& values, RankedTensorType tile,
                         gpu::BufferType type, Value buffer) {
  if (tile::element_bytes(tile) != 2 || type.getSwizzle() == 0) return false;
  const gpu::Layout layout = gpu::layout_of(tile);
  const int pairs = layout.lanes().front().axis;

  if (!holds_fragments(layout, pairs) || layout.is_replicated() || layout.is_padded(tile.getShape()))
    return false;

  // Lane l gives the address of row l mod 8, as the buffer has rows, of matrix l / 8.
  const gpu::Layout addressing({}, {{8, 1 - type.getMinor(), 1}, {2, 1 - pairs, 8}, {2, pairs, 8}},
                               layout.warps());
  const gpu::Placement lanes(threads, gpu::with_layout(tile, addressing));
  gpu::SharedPlacement shared(threads.code, lanes, type, buffer);
  const gpu::Registers registers(tile);
  for (int index = 0; index < registers.count(); ++index) {
    const gpu::Position& corner = registers.position(index);
    if (corner[0] % 16 != 0 || corner[1] % 16 != 0) continue;
    const gpu::SharedAddress address = shared.at(corner);
    Ptx ptx{.text = llvm::formatv("stmatrix.sync.aligned.m8n8.x4{0}.shared.b16 [$0+{1}], {{$1, $2, $3, $4};",
                                  pairs == type.getMinor() ? "" : ".trans", address.offset),
            .inputs = {address.base}};
    for (int64_t matrix = 0; matrix < 4; ++matrix) {
      gpu::Position position = corner;
      position[1 - pairs] += 8 * (matrix % 2);
      position[pairs] += 8 * (matrix / 2);
      const Value first = values[registers.at(position)];
      ++position[pairs];
      ptx.inputs.append(gpu::pack(threads.code, {first, values[registers.at(position)]}));
    }
    ptx.emit(threads.code);
  }
  return true;
}

}  // namespace tilewright::compiler::nvidia
