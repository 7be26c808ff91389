// A tile of pointers is usually a block of a matrix, which TMA could fetch. Whether it is hangs on strides,
// masks and `%` that only the launch knows, so this emits the test, as a few scalar operations.
#pragma once

#include "compiler/tile/dialect.h"

namespace tilewright::compiler::gpu {

/// Where `holds`, the load is that of `view` at `corner`, and nothing is masked off.
struct PlainTile {
  Value holds;
  Value view;  ///< Its base and its stride are the kernel's arguments, so the host can make its tensor map.
  std::array<Value, 2> corner;
};

/// Emits at the builder. `minor` is the axis that is to be contiguous. Dead code may be left if it gives
/// nothing.
std::optional<PlainTile> as_plain_tile(OpBuilder& builder, tile::LoadOp load, int minor);

}  // namespace tilewright::compiler::gpu
