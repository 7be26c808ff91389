#include "compiler/gpu/analysis/shared_memory.h"
#include "compiler/gpu/passes/passes.h"

namespace tilewright::compiler::gpu {
namespace {

/// Below this a warp's store touches many partly used sectors.
constexpr int64_t coalesced_bytes = 64;
/// So few stores finish sooner than a trip through shared memory.
constexpr int64_t few_elements_a_thread = 16;

bool is_worth_staging(tile::StoreOp store) {
  if (!tile::is_tile(store.getValue())) return false;
  const Layout layout = layout_of(store.getValue());
  const int minor = access_of(store).getMinor();
  const int64_t run = layout.warp_run(minor);
  return run * tile::element_bytes(store.getValue().getType()) < coalesced_bytes &&
         run < tile::shape_of(store.getValue())[minor] &&
         count_of(layout.registers()) > few_elements_a_thread;
}

/// Whether each warp holds whole rows, in bands that start where the swizzle pattern does.
bool has_bands_of_its_own(const Layout& layout, RankedTensorType tile, int row_axis) {
  const auto cuts_bands = [&](const Digit& digit) { return digit.axis == row_axis && digit.stride % 8 == 0; };
  return !layout.is_padded(tile.getShape()) && llvm::all_of(layout.warps(), cuts_bands);
}

/// Null if the store is now staged, or else why not.
const char* stage(tile::StoreOp store, func::FuncOp kernel) {
  const RankedTensorType tile = tile::tile_type(store.getValue());
  const int minor = access_of(store).getMinor();
  if (!access_of(store).getBulk()) {
    return "the bulk copy engine takes only plain tiles, aligned to 16 bytes, that are stored once to an "
           "argument that is not read";
  }
  const BufferType type = BufferType::swizzled(tile, minor, tile.getDimSize(minor));
  if (type.getSwizzle() == 0 || tile.getDimSize(1 - minor) % 8 != 0) {
    return "it is not a multiple of 8 rows by 32 bytes";
  }

  RolesOp roles = roles_of(kernel);
  ImplicitLocOpBuilder builder(store.getLoc(), roles);
  auto buffer = AllocOp::create(builder, type, 1, has_bands_of_its_own(layout_of(tile), tile, 1 - minor));
  if (plan_shared_memory(kernel).bytes > architecture_of(kernel).shared_bytes()) {
    buffer.erase();
    return "no shared memory is left to stage it in";
  }
  // The copy is waited for only when the buffer is next needed, so that it overlaps the next tile's work.
  builder.setInsertionPoint(store);
  DrainOp::create(builder, buffer);
  WriteOp::create(builder, store.getValue(), buffer);
  CopyOutOp::create(builder, buffer, store.getView(), store.getCoordinates(), tile);
  store.erase();
  builder.setInsertionPointToEnd(&roles.getRoles().front().front());
  DrainOp::create(builder, buffer);
  return nullptr;
}

}  // namespace

LogicalResult stage_stores(func::FuncOp kernel) {
  kernel.walk([&](tile::StoreOp store) {
    if (!is_worth_staging(store)) return;
    if (const char* obstacle = stage(store, kernel)) {
      emitRemark(store.getLoc()) << "this store goes straight from registers, poorly coalesced: " << obstacle;
    }
  });
  return success();
}

}  // namespace tilewright::compiler::gpu
