// The epilogue's stores. A dot leaves each thread short runs of its result, which would coalesce badly, so
// such a tile goes through shared memory if there is room. TMA then stores it while the next tile is
// computed.
//
//   store(sum, out[m, n])       drain(buffer)                // the last tile's copy has read it
//                               write(sum, buffer)
//                               copy_out(buffer, out[m, n])
//                               ...
//                               drain(buffer)                // before the kernel ends
//
// Without TMA, the threads read the tile back in a coalesced layout, and store that. Where there is no room,
// lanes exchange a 16-bit tile by shuffles.
#include "compiler/gpu/analysis/layout_choice.h"
#include "compiler/gpu/analysis/shared_memory.h"
#include "compiler/gpu/passes/exchange.h"
#include "compiler/gpu/passes/passes.h"

namespace tilewright::compiler::gpu {
namespace {

/// Below this a warp's store touches many partly used sectors.
constexpr int64_t coalesced_bytes = 64;

constexpr const char* no_room = "no shared memory is left to stage it in";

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

bool has_room(func::FuncOp kernel) {
  return plan_shared_memory(kernel).bytes <= architecture_of(kernel).shared_bytes();
}

/// Without TMA, the threads exchange the tile for a layout in which they can store it well.
const char* stage_by_threads(tile::StoreOp store, func::FuncOp kernel) {
  const AccessAttr access = access_of(store);
  if (llvm::any_of(store.getCoordinates(), tile::is_tile))
    return "it is scattered, and neither shuffles nor the shared memory that is left can regroup it";
  const RankedTensorType tile = tile::tile_type(store.getValue());
  const Layout layout = Layout::blocked(tile.getShape(), access.getMinor(), access.getVector(),
                                        lanes_of(kernel), tile::num_warps(kernel));
  ImplicitLocOpBuilder builder(store.getLoc(), store);
  const Value exchanged = exchange(builder, store.getValue(), with_layout(tile, layout));
  if (exchanged.getDefiningOp<RegroupOp>() || has_room(kernel)) {
    store.getValueMutable().assign(exchanged);
    return nullptr;
  }
  Operation* buffer = exchanged.getDefiningOp<ReadOp>().getBuffer().getDefiningOp();
  for (Operation* user : llvm::make_early_inc_range(buffer->getUsers())) user->erase();
  buffer->erase();
  return no_room;
}

/// Null if the store is now staged, or else why not.
const char* stage(tile::StoreOp store, func::FuncOp kernel) {
  const RankedTensorType tile = tile::tile_type(store.getValue());
  const int minor = access_of(store).getMinor();
  const BufferType type = BufferType::swizzled(tile, minor, tile.getDimSize(minor));
  const bool tma = access_of(store).getTma() && type.getSwizzle() != 0 && tile.getDimSize(1 - minor) % 8 == 0;
  const bool by_warps = tma && has_bands_of_its_own(layout_of(tile), tile, 1 - minor);
  if (owner_count(kernel) > 1 && !by_warps) return "after a split loop its rows lie in different blocks";
  if (!tma) return stage_by_threads(store, kernel);

  WarpSpecialiseOp specialisation = specialisation_of(kernel);
  ImplicitLocOpBuilder builder(store.getLoc(), specialisation);
  auto buffer = AllocOp::create(builder, type, 1, by_warps);
  if (!has_room(kernel)) {
    buffer.erase();
    return no_room;
  }
  // The copy is waited for only when the buffer is next needed, so that it overlaps the next tile's work.
  builder.setInsertionPoint(store);
  DrainOp::create(builder, buffer);
  WriteOp::create(builder, store.getValue(), buffer);
  CopyOutOp::create(builder, buffer, store.getView(), store.getCoordinates(), tile);
  store.erase();
  builder.setInsertionPointToEnd(&specialisation.getPartitions().front().front());
  DrainOp::create(builder, buffer);
  return nullptr;
}

}  // namespace

LogicalResult stage_stores(func::FuncOp kernel) {
  const auto lacks_layout = [](tile::StoreOp store) {
    return tile::is_tile(store.getValue()) && !tile::tile_type(store.getValue()).getEncoding();
  };
  if (tile::has_any<tile::StoreOp>(kernel, lacks_layout))
    return kernel.emitError("tiles have no layouts; run gpu-assign-layouts first");
  if (failed(require_accesses(kernel))) return failure();
  kernel.walk([&](tile::StoreOp store) {
    if (!is_worth_staging(store)) return;
    const char* obstacle = stage(store, kernel);
    if (obstacle == nullptr) return;
    const RankedTensorType tile = tile::tile_type(store.getValue());
    if (const std::optional<Layout> layout = LayoutChoice::for_wide_stores(store, layout_of(tile))) {
      ImplicitLocOpBuilder builder(store.getLoc(), store);
      store.getValueMutable().assign(exchange(builder, store.getValue(), with_layout(tile, *layout)));
    } else {
      emitRemark(store.getLoc()) << "this store goes straight from registers, poorly coalesced: " << obstacle;
    }
  });
  return success();
}

}  // namespace tilewright::compiler::gpu
