// Two warp groups that each work out a dot's operand, such as dequantised weights, would do so together and
// then multiply together. Taking turns to issue their dots puts one's work under the other's product.
//
//   for k:                          for k:
//     w = unpack(read(slot))          w = unpack(read(slot))
//     mma(w, x, acc)                  mma(w, x, acc) {takes_turn, passes_turn}
#include "compiler/gpu/passes/passes.h"

namespace tilewright::compiler::gpu {

LogicalResult take_turns(func::FuncOp kernel) {
  constexpr int two_warp_groups = 8;
  constexpr int64_t least_columns = 64;  // A narrower product is too short to hide anything under.
  if (tile::num_warps(kernel) != two_warp_groups) return success();
  kernel.walk([](MmaOp dot) {
    auto loop = dot->getParentOfType<LoopLikeOpInterface>();
    if (flight_of(dot) != Flight::in_place || !tile::is_tile(dot.getLeft()) || dot.getAsync() ||
        dot.getType().getDimSize(1) < least_columns || !loop || loop->hasAttr(tile::independent_attribute))
      return;
    dot.setTakesTurn(true);
    dot.setPassesTurn(true);
  });
  return success();
}

}  // namespace tilewright::compiler::gpu
