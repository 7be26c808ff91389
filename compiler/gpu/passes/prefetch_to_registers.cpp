// Software pipelining for a target with no producer warps, and on every target for a loop with no dot. The
// ring's slots are tiles that the loop carries:
//
//   for k:                          next = load(first)
//     write(load(k), buffer)        for k:
//     mma(buffer)                     write(next, buffer)
//                                     next = load(k + step)
//                                     mma(buffer)
//
// With `num_stages` n, one step is in the buffer and n - 1 are in registers, or on their way there. What a
// load's position depends on is computed a second time, that many steps ahead.
#include "compiler/gpu/analysis/prefetch.h"
#include "compiler/gpu/passes/passes.h"
#include "compiler/scalar/code.h"
#include "compiler/tile/passes.h"

namespace tilewright::compiler::gpu {
namespace {

/// Of a thread's registers, how many the first step ahead may take, and how many all steps together.
constexpr int64_t first_step_registers = 128;
constexpr int64_t ring_registers = 64;
/// The loop is unrolled by the number of steps, so that no tile in flight has to change its registers.
constexpr int64_t most_steps_ahead = 4;

/// A loop with no dot counts on many resident warps, so it takes few registers, for only one step.
constexpr int64_t dotless_registers = 16;

/// Not if the steps are loops of their own. One with no dot that is unrolled has several loads in flight
/// already.
bool is_worth_prefetching(scf::ForOp loop) {
  const bool dots = tile::has_any<MmaOp>(loop);
  const auto is_nested = [&](MmaOp dot) { return dot->getParentOfType<LoopLikeOpInterface>() != loop; };
  const bool has_inner =
      dots ? tile::has_any<MmaOp>(loop, is_nested) : tile::has_any<LoopLikeOpInterface>(*loop.getBody());
  if (has_inner || loop->hasAttr(tile::independent_attribute)) return false;
  return dots ? !architecture_of(loop).has_producer_warps() : !loop->hasAttr(tile::unroll_attribute);
}

/// Adds the values of the loop's body that the load's operands come from. False if one cannot be made early.
bool collect_sources(scf::ForOp loop, tile::LoadOp load, const MemoryUse& memory,
                     llvm::SetVector<Value>& sources) {
  const auto add = [&](auto&& values) {
    for (const Value value : values) {
      if (!loop.isDefinedOutsideOfLoop(value)) sources.insert(value);
    }
  };
  std::size_t next = sources.size();
  for (add(load->getOperands()); next < sources.size(); ++next) {
    Operation* op = sources[next].getDefiningOp();
    if (op == nullptr) {
      if (const OpOperand* yielded = loop.getTiedLoopYieldedValue(cast<BlockArgument>(sources[next])))
        add(ValueRange(yielded->get()));
      continue;
    }
    auto earlier = dyn_cast<tile::LoadOp>(op);
    // A load with no coordinates could not be switched off.
    if (earlier && (memory.stores_to(earlier.getView()) > 0 || earlier.getCoordinates().empty()))
      return false;
    // A divisor that is the same in every step is no more likely to be zero in a later one.
    const bool is_safe =
        isPure(op) || (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op) &&
                       loop.isDefinedOutsideOfLoop(op->getOperand(1)));
    if (!earlier && (op->getNumRegions() > 0 || !is_safe)) return false;
    add(op->getOperands());
  }
  return true;
}

/// Makes the load read nothing unless `live`.
void switch_off_unless(ImplicitLocOpBuilder& builder, tile::LoadOp load, Value live,
                       std::size_t moving_axis) {
  const OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(load);
  if (load.elements().by_offsets()) {
    if (tile::is_tile(load))
      live = tile::SplatOp::create(builder, tile::tile_type(load).clone(live.getType()), live);
    load.getMaskMutable().assign(load.getMask() ? arith::AndIOp::create(builder, load.getMask(), live)
                                                : live);
    return;
  }
  auto view = cast<tile::ViewOp>(builder.clone(*load.getView().getDefiningOp()));
  builder.setInsertionPoint(view);
  OpOperand& extent = view.getExtentsMutable()[moving_axis];
  const Value zero = arith::ConstantIntOp::create(builder, extent.get().getType(), 0);
  extent.set(arith::SelectOp::create(builder, live, extent.get(), zero));
  load.getViewMutable().assign(view);
  // No tensor map describes the new view.
  if (const AccessAttr access = access_of(load)) {
    load->setAttr(access_attribute, AccessAttr::get(load.getContext(), access.getMinor(), access.getVector(),
                                                    access.getWhole(), /*tma=*/false, access.getChecked()));
  }
}

class Prefetcher {
 public:
  Prefetcher(scf::ForOp loop, const MemoryUse& memory, const DenseSet<Operation*>& steering, bool scalars)
      : loop_(loop), builder_(loop.getLoc(), loop), has_dot_(!scalars && tile::has_any<MmaOp>(loop)) {
    auto kernel = loop->getParentOfType<func::FuncOp>();
    const int64_t register_bytes = int64_t{4} * lanes_of(kernel) * tile::num_warps(kernel);
    int64_t registers = 0;
    for (tile::LoadOp load : loop.getOps<tile::LoadOp>()) {
      const Type element = getElementTypeOrSelf(load.getType());
      if (tile::is_tile(load) == scalars || steering.contains(load)) continue;
      if (scalars) {
        if (!load.getCoordinates().empty() && take(load, memory, registers + 1) == nullptr) ++registers;
        continue;
      }
      // An element that is loaded alone takes a whole register.
      const int run = access_of(load).getVector();
      int64_t needed = llvm::divideCeilSigned(
          tile::tile_type(load).getNumElements() / run * std::max(4, run * tile::element_bytes(element)),
          register_bytes);
      // A checked load's narrow fallback holds an address, a mask and a register for each element.
      if (!has_dot_ && access_of(load).getChecked()) needed *= 4;
      if (const char* obstacle = take(load, memory, registers + needed)) {
        if (has_dot_) emitRemark(load.getLoc()) << "this load is not pipelined: " << obstacle;
      } else {
        registers += needed;
      }
    }
    if (loads_.empty() || !has_dot_) return;
    const int64_t wanted = tile::num_stages(kernel) - 1;
    depth_ = std::clamp<int64_t>(ring_registers / registers, 1, std::min(wanted, most_steps_ahead));
    if (depth_ < wanted) {
      emitRemark(loop.getLoc()) << "this loop has " << depth_ + 1 << " stages, not " << wanted + 1
                                << ": its ring lies in registers";
    }
  }

  void run() {
    if (loads_.empty()) return;
    // The loop gains the carried values of the step that is fetched next, and then the tiles of each step
    // in flight, oldest first.
    SmallVector<Value> ahead;
    for (const BlockArgument carried : loop_.getRegionIterArgs()) {
      if (!sources_.contains(carried)) continue;
      carried_.push_back(carried);
      ahead.push_back(loop_.getTiedLoopInit(carried)->get());
    }
    SmallVector<Value> tiles;
    for (int64_t step = 0; step < depth_; ++step) tiles.append(fetch(loop_.getLowerBound(), step, ahead));

    const std::size_t state = ahead.size();
    ahead.append(tiles);
    const auto step = [&](OpBuilder&, Location, ArrayRef<BlockArgument> added) {
      SmallVector<Value> next(added.take_front(state));
      builder_.setInsertionPointToStart(loop_.getBody());
      tiles = fetch(loop_.getInductionVar(), depth_, next);
      llvm::append_range(next, added.drop_front(state + loads_.size()));
      next.append(tiles);
      return next;
    };
    IRRewriter rewriter(loop_.getContext());
    LoopLikeOpInterface longer =
        *loop_.replaceWithAdditionalYields(rewriter, ahead, /*replaceInitOperandUsesInLoop=*/false, step);
    for (auto [load, oldest] : llvm::zip(loads_, longer.getRegionIterArgs().take_back(ahead.size() - state)))
      rewriter.replaceOp(load, Value(oldest));
    const auto asked = longer->getAttrOfType<IntegerAttr>(tile::unroll_attribute);
    const auto factor = static_cast<int>(llvm::alignTo(asked ? asked.getInt() : 1, depth_));
    if (factor > 1) longer->setAttr(tile::unroll_attribute, builder_.getI32IntegerAttr(factor));
  }

 private:
  /// Null if the load is now one of the ring's, or else why not.
  const char* take(tile::LoadOp load, const MemoryUse& memory, int64_t registers) {
    if (memory.stores_to(load.getView()) > 0) return "the kernel also writes that memory";
    if (memory.is_ordered()) return "an atomic orders the kernel's accesses";
    if (registers > (has_dot_ ? first_step_registers : dotless_registers))
      return "the registers have no room for it";
    llvm::SetVector<Value> sources = sources_;
    if (!collect_sources(loop_, load, memory, sources))
      return "its position depends on a dot, a branch, or memory that the kernel writes";
    const auto is_loaded = [](Value value) { return isa_and_present<tile::LoadOp>(value.getDefiningOp()); };
    if (!has_dot_ && llvm::any_of(sources, is_loaded)) return "it would repeat another load";
    sources_ = std::move(sources);
    loads_.push_back(load);
    return nullptr;
  }

  /// The axis whose bound is tested at each step anyway, if there is one.
  std::size_t moving_axis(tile::LoadOp load) {
    const auto found = llvm::find_if(load.getCoordinates(),
                                     [&](Value v) { return !tile::is_tile(v) && sources_.contains(v); });
    return found == load.getCoordinates().end() ? 0 : found - load.getCoordinates().begin();
  }

  /// Loads the tiles of the step that comes `steps` after the one at `from`. `ahead` has that step's carried
  /// values, and is left with the next one's.
  SmallVector<Value> fetch(Value from, int64_t steps, SmallVector<Value>& ahead) {
    const bool in_loop = from == loop_.getInductionVar();
    const Value distance = builder_.mul(loop_.getStep(), steps);
    const Value end = loop_.getUpperBound();
    // By what is left, since the position itself could overflow.
    const Value left = builder_.sub(in_loop ? end : builder_.binary<arith::MaxSIOp>(end, from), from);
    const Value live = builder_.below(distance, left);
    IRMapping mapping;
    mapping.map(loop_.getInductionVar(), builder_.add(from, distance));
    mapping.map(carried_, ahead);
    SmallVector<Operation*> originals;
    for (Operation& op : *loop_.getBody()) {
      const auto is_source = [&](Value result) { return sources_.contains(result); };
      if (llvm::is_contained(loads_, &op) || llvm::any_of(op.getResults(), is_source))
        originals.push_back(&op);
    }
    for (Operation* op : originals) {
      if (in_loop) builder_.setInsertionPoint(next_long_operation(op));
      Operation* copy = builder_.clone(*op, mapping);
      if (auto load = dyn_cast<tile::LoadOp>(op))
        switch_off_unless(builder_, cast<tile::LoadOp>(copy), live, moving_axis(load));
    }
    for (auto [value, carried] : llvm::zip(ahead, carried_))
      value = mapping.lookupOrDefault(loop_.getTiedLoopYieldedValue(carried)->get());
    return llvm::map_to_vector(loads_, [&](tile::LoadOp load) { return mapping.lookup(load.getResult()); });
  }

  /// A fetch starts when the last step's tile has gone to its buffer, and before the work that hides it.
  static Operation* next_long_operation(Operation* op) {
    while (!isa<MmaOp>(op) && op->getNumRegions() == 0 && op->getNextNode() != nullptr)
      op = op->getNextNode();
    return op;
  }

  scf::ForOp loop_;
  Code builder_;
  bool has_dot_;  ///< Among the users of what is fetched.
  SmallVector<tile::LoadOp> loads_;
  llvm::SetVector<Value> sources_;
  SmallVector<BlockArgument> carried_;  ///< Those among the sources.
  int64_t depth_ = 1;
};

LogicalResult prefetch(func::FuncOp kernel, bool (*is_worth_it)(scf::ForOp), bool scalars) {
  if (failed(require_accesses(kernel))) return failure();
  if (tile::num_stages(kernel) < 2) return success();
  // All are planned first, as the analysis does not know the views that fetches add.
  const MemoryUse memory(kernel);
  const DenseSet<Operation*> steering = find_steering(kernel);
  std::vector<Prefetcher> loops;
  kernel.walk([&](scf::ForOp loop) {
    if (is_worth_it(loop)) loops.emplace_back(loop, memory, steering, scalars);
  });
  for (Prefetcher& loop : loops) loop.run();
  if (!scalars) tile::keep_only(kernel.getBody(), [](Operation* op) { return !wouldOpBeTriviallyDead(op); });
  return success();
}

}  // namespace

LogicalResult prefetch_to_registers(func::FuncOp kernel) {
  return prefetch(kernel, is_worth_prefetching, /*scalars=*/false);
}

LogicalResult prefetch_scalars(func::FuncOp kernel) {
  const auto multiplies = [](scf::ForOp loop) {
    return !loop.getOps<MmaOp>().empty() && !loop->hasAttr(tile::independent_attribute);
  };
  return prefetch(kernel, multiplies, /*scalars=*/true);
}

}  // namespace tilewright::compiler::gpu
