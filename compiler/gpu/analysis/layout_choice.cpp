#include "compiler/gpu/analysis/layout_choice.h"

namespace tilewright::compiler::gpu {
namespace {

/// A carried tile has one layout inside the loop and after it, which is kept with the loop's result.
Value representative(Value tile) {
  const auto argument = dyn_cast<BlockArgument>(tile);
  return argument ? cast<LoopLikeOpInterface>(argument.getOwner()->getParentOp()).getTiedLoopResult(argument)
                  : tile;
}

/// The tile that an operand goes into, if any.
Value result_fed_by(OpOperand& use) {
  Operation* op = use.getOwner();
  if (auto loop = dyn_cast<LoopLikeOpInterface>(op)) return loop.getTiedLoopResult(&use);
  if (op->hasTrait<OpTrait::IsTerminator>()) return op->getParentOp()->getResult(use.getOperandNumber());
  return op->getNumResults() == 1 && tile::is_tile(op->getResult(0)) ? op->getResult(0) : Value();
}

SmallVector<OpOperand*> operands_feeding(Value tile) {
  Operation* op = tile.getDefiningOp();
  SmallVector<OpOperand*> operands(llvm::make_pointer_range(op->getOpOperands()));
  for (Region& region : op->getRegions()) {
    llvm::append_range(operands, llvm::make_pointer_range(region.front().getTerminator()->getOpOperands()));
  }
  llvm::erase_if(operands,
                 [&](OpOperand* use) { return !tile::is_tile(use->get()) || result_fed_by(*use) != tile; });
  return operands;
}

/// The layout of a tile that is broadcast to `to`, so that each thread holds what its own elements repeat.
Layout before_broadcast(Layout layout, ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if (from[axis] != to[axis]) layout = layout.without(axis);
  }
  return layout;
}

Layout transposed(const Layout& layout, tile::TransposeOp op) {
  return layout.with_axes_swapped(op.getAxes()[0], op.getAxes()[1]);
}

/// A part that is not the last must fill its registers, or its padding would lie where the next one starts.
std::optional<Layout> part_layout(OpOperand& use, const Layout& whole) {
  auto op = cast<tile::ConcatenateOp>(use.getOwner());
  const int axis = static_cast<int>(op.getAxis());
  int64_t begin = 0;
  for (const Value part : op.getParts().take_front(use.getOperandNumber()))
    begin += tile::shape_of(part)[axis];
  const int64_t extent = tile::shape_of(use.get())[axis];
  const std::optional<Layout> layout = whole.sliced(axis, begin, extent);
  const bool last = use.getOperandNumber() + 1 == op->getNumOperands();
  return layout && (last || layout->covered(axis) == extent) ? layout : std::nullopt;
}

std::optional<Layout> result_layout(OpOperand& use, const Layout& operand) {
  Operation* op = use.getOwner();
  if (isa<tile::BroadcastOp, tile::ConcatenateOp, tile::LoadOp, MmaOp>(op)) return std::nullopt;
  if (isa<tile::AtomicOp>(op) && use.getOperandNumber() != 0) return std::nullopt;
  if (auto slice = dyn_cast<tile::SliceOp>(op)) return LayoutChoice::slice_layout(slice, operand);
  if (auto transpose = dyn_cast<tile::TransposeOp>(op)) return transposed(operand, transpose);
  if (isa<tile::ReshapeOp>(op))
    return operand.reshaped(tile::shape_of(use.get()), tile::shape_of(op->getResult(0)));

  return operand;
}

}  // namespace

LayoutChoice::LayoutChoice(Region& partition, int lanes, int warps) : lanes_(lanes), warps_(warps) {
  find_remade(partition);
  partition.walk([&](MmaOp mma) { offer(mma, gpu::result_layout(mma, dot_shape_of(mma))); });
  partition.walk([&](tile::ScanOp scan) {
    for (const Value result : scan.getResults()) offer(result, for_scan(scan));
  });
  partition.walk([&](CopyInOp copy) {
    for (OpOperand& use : copy->getOpOperands()) {
      if (tile::is_tile(use.get()) && copy.elements().by_offsets()) offer(use.get(), wanted_by(use));
    }
  });
  while (!pending_.empty()) spread(pending_.front());

  // The large go before the small, and of one size those that meet memory go first.
  std::multimap<std::tuple<int64_t, bool, int>, std::pair<Value, AccessAttr>, std::greater<>> seeds;
  partition.walk([&](Operation* op) {
    auto store = dyn_cast<tile::StoreOp>(op);
    const AccessAttr access = access_of(op);
    for (const Value tile :
         store ? ValueRange(op->getOperands().take_front()) : ValueRange(op->getResults())) {
      if (!tile::is_tile(tile)) continue;
      const RankedTensorType type = tile::tile_type(tile);
      seeds.insert({{type.getNumElements(), access != nullptr, tile::element_bytes(type)}, {tile, access}});
    }
  });
  for (const auto& [tile, access] : llvm::make_second_range(seeds)) {
    const RankedTensorType type = tile::tile_type(tile);
    offer(tile, access ? coalesced(type, access.getMinor(), access.getVector()) : any(type));
    while (!pending_.empty()) spread(pending_.front());
  }
}

void LayoutChoice::find_remade(Region& partition) {
  partition.walk([&](Operation* op) {
    const bool cheap =
        tile::is_elementwise(op) ||
        isa<tile::SplatOp, tile::IotaOp, tile::BroadcastOp, tile::TransposeOp, tile::ReshapeOp, ReadOp>(op);
    const auto available = [&](Value operand) { return !tile::is_tile(operand) || is_remade(operand); };
    if (cheap && tile::is_tile(op->getResult(0)) && llvm::all_of(op->getOperands(), available)) {
      remade_.insert(op->getResult(0));
    }
  });
}

void LayoutChoice::offer(Value tile, const std::optional<Layout>& layout) {
  if (!layout || is_remade(tile) || layouts_.contains(representative(tile))) return;
  layouts_[representative(tile)] = &storage_.emplace_back(*layout);
  pending_.push_back(representative(tile));
}

void LayoutChoice::spread(Value tile) {
  pending_.pop_front();
  const Layout& layout = of(tile);
  SmallVector<OpOperand*> uses(llvm::make_pointer_range(tile.getUses()));
  if (auto loop = tile.getDefiningOp<LoopLikeOpInterface>()) {
    llvm::append_range(
        uses, llvm::make_pointer_range(loop.getTiedLoopRegionIterArg(cast<OpResult>(tile)).getUses()));
  }
  for (OpOperand* use : uses) {
    if (auto reduce = dyn_cast<tile::ReduceOp>(use->getOwner())) {
      for (const Value source : reduce.getSources()) offer(source, layout);
      for (const Value result : reduce.getResults())
        offer(result, layout.without(static_cast<int>(reduce.getAxis())));
      continue;
    }
    if (const Value result = result_fed_by(*use)) offer(result, result_layout(*use, layout));
    auto store = dyn_cast<tile::StoreOp>(use->getOwner());
    if (!store || use->getOperandNumber() != 0) continue;
    for (OpOperand& coordinate : store->getOpOperands().drop_front()) {
      if (tile::is_tile(coordinate.get())) offer(coordinate.get(), wanted_by(coordinate));
    }
  }
  for (OpOperand* use : operands_feeding(tile)) offer(use->get(), operand_layout(*use, layout));
}

const Layout& LayoutChoice::of(Value tile) const { return *layouts_.at(representative(tile)); }

std::optional<Layout> LayoutChoice::operand_layout(OpOperand& use, const Layout& result) {
  Operation* op = use.getOwner();
  if (isa<tile::ReduceOp, tile::SliceOp>(op)) return std::nullopt;
  if (isa<tile::ConcatenateOp>(op)) return part_layout(use, result);
  if (auto transpose = dyn_cast<tile::TransposeOp>(op)) return transposed(result, transpose);
  if (auto mma = dyn_cast<MmaOp>(op); mma && use.getOperandNumber() == 0) {
    return architecture_of(mma).plan_dot(dot_shape_of(mma))->left;
  }
  const ArrayRef<int64_t> from = tile::shape_of(use.get());
  const ArrayRef<int64_t> to = tile::shape_of(result_fed_by(use));
  return isa<tile::ReshapeOp>(op) ? result.reshaped(to, from) : before_broadcast(result, from, to);
}

Layout LayoutChoice::wanted_by(OpOperand& use) const {
  Operation* op = use.getOwner();
  const Value tile = use.get();
  const RankedTensorType type = tile::tile_type(tile);
  if (const Value result = result_fed_by(use)) {
    if (const std::optional<Layout> layout = operand_layout(use, of(result))) return *layout;
  }
  if (isa<tile::ScanOp>(op)) return of(op->getResult(0));
  if (isa<tile::ReduceOp>(op)) {
    const auto leader = llvm::find_if(op->getOperands(), [&](Value source) { return !is_remade(source); });
    return leader == op->operand_end() ? any(type) : of(*leader);
  }
  if (auto copy = dyn_cast<CopyInOp>(op)) {
    return before_broadcast(for_copy(copy), type.getShape(),
                            cast<RankedTensorType>(copy.getTile()).getShape());
  }
  auto store = dyn_cast<tile::StoreOp>(op);
  if (store && use.getOperandNumber() != 0) {
    return before_broadcast(wanted_by(store.getValueMutable()), type.getShape(),
                            tile::shape_of(store.getValue()));
  }
  if (isa<tile::ItemOp>(op)) return any(type);
  if (store && !is_remade(tile) && llvm::any_of(store.getCoordinates(), tile::is_tile))
    return for_scatter(store);
  if (!is_remade(tile)) return of(tile);
  if (auto write = dyn_cast<WriteOp>(op)) {
    const int minor = write.getBuffer().getType().getMinor();
    return coalesced(type, minor, std::gcd(type.getDimSize(minor), 16 / tile::element_bytes(type)));
  }
  if (!store) return any(type);
  // No layout is known to coalesce such a scatter, so the values go to the threads that hold their places.
  for (const Value place : store.getCoordinates()) {
    if (access_of(op).getVector() == 1 && tile::is_tile(place) && !is_remade(place) &&
        tile::shape_of(place) == type.getShape())
      return of(place);
  }
  return coalesced(type, access_of(op).getMinor(), access_of(op).getVector());
}

std::optional<Layout> LayoutChoice::for_wide_stores(tile::StoreOp store, const Layout& layout) {
  const bool gains =
      tile::element_bytes(store.getValue().getType()) == 2 && access_of(store).getVector() == 8;
  return gains ? layout.regrouped(access_of(store).getMinor()) : std::nullopt;
}

/// Scattered rows cannot be staged later, since their positions lie with the threads that hold them.
Layout LayoutChoice::for_scatter(tile::StoreOp store) const {
  constexpr int64_t sector_bytes = 32;
  const Layout& own = of(store.getValue());
  if (const std::optional<Layout> regrouped = for_wide_stores(store, own)) return *regrouped;
  const RankedTensorType type = tile::tile_type(store.getValue());
  const AccessAttr access = access_of(store);
  const Layout wide = coalesced(type, access.getMinor(), access.getVector());
  const auto fills_sectors = [&](const Layout& layout) {
    return layout.warp_run(access.getMinor()) * tile::element_bytes(type) >= sector_bytes;
  };
  const bool gains =
      !fills_sectors(own) && fills_sectors(wide) && count_of(own.registers()) > few_elements_a_thread;
  // Each block of a split loop finishes only some warps' sums, which must stay with those warps.
  const bool is_split = has_split_loop(store->getParentOfType<func::FuncOp>());
  return gains && !is_split && take_spare_memory(store) ? wide : own;
}

Layout LayoutChoice::coalesced(RankedTensorType type, int minor, int64_t vector) const {
  while (vector > 1 && type.getNumElements() < vector * lanes_ * warps_) vector /= 2;
  return Layout::blocked(type.getShape(), minor, vector, lanes_, warps_);
}

Layout LayoutChoice::any(RankedTensorType type) const {
  return coalesced(type, static_cast<int>(type.getRank()) - 1, std::gcd(type.getShape().back(), 4));
}

std::optional<Layout> LayoutChoice::slice_layout(tile::SliceOp slice, const Layout& source) {
  return source.sliced(static_cast<int>(slice.getAxis()), static_cast<int64_t>(slice.getBegin()),
                       slice.getType().getDimSize(slice.getAxis()));
}

Layout LayoutChoice::for_scan(tile::ScanOp scan) const {
  SmallVector<int64_t> shape(tile::shape_of(scan->getResult(0)));
  int64_t& extent = shape[scan.getAxis()];
  const auto lanes = std::min<int64_t>(lanes_, llvm::PowerOf2Ceil(extent));
  const int64_t run = llvm::divideCeilSigned(extent, lanes);
  extent = lanes * run;
  return Layout::blocked(shape, static_cast<int>(scan.getAxis()), run, lanes_, warps_);
}

Layout LayoutChoice::for_copy(CopyInOp copy) const {
  const AccessAttr access = copy.getAccess();
  const auto type = cast<RankedTensorType>(copy.getTile());
  // A thread takes all of a short line, even in several copies, since one address then serves them all.
  constexpr int64_t short_line_bytes = 16;
  const int64_t line = type.getDimSize(access.getMinor());
  const bool is_short = line * tile::element_bytes(type) <= short_line_bytes && llvm::isPowerOf2_64(line) &&
                        type.getNumElements() >= line * lanes_ * warps_;
  return Layout::blocked(type.getShape(), access.getMinor(), is_short ? line : access.getVector(), lanes_,
                         warps_);
}

}  // namespace tilewright::compiler::gpu
