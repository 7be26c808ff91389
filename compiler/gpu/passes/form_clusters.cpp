// Makes each program a thread block cluster, for the sake of one loop: to split K where there are too few
// tiles to fill the GPU, or to let neighbouring tiles share an operand by TMA multicast. Every block runs the
// whole program, and takes its own share of that loop's steps.
//
//   sum = for k = 0 to n {split = 4}:     part = for k = start(block_rank) to start(block_rank + 1):
//     ...                                   ...
//   store(sum)                            store(sum_parts(part))
//
//   for i = 0 to 2 {side_by_side}:        body(block_rank)
//     body(i)
//
// With `last_wave`, the blocks take tiles of their own for as long as those keep most of them busy:
//
//   for t in tiles:                       for u in the block's turns:
//     sum = for k {split, last_wave}        share(u is past the whole waves)
//                                           sum = sum_parts(for k in all the steps, or the block's share)
//
// Once there are layouts, `choose_owners` spreads the epilogue of a split loop over the blocks. It only sets
// the kernel's `tile_gpu.owners`.
#include "compiler/gpu/analysis/memory_use.h"
#include "compiler/gpu/analysis/prefetch.h"
#include "compiler/gpu/passes/passes.h"
#include "compiler/scalar/code.h"
#include "compiler/tile/passes.h"

namespace tilewright::compiler::gpu {
namespace {

/// Whether `sum` reaches `end` by having things added to it, and is used for nothing else on the way.
bool is_only_added_to(Value sum, OpOperand& end) {
  while (sum.hasOneUse()) {
    OpOperand& use = *sum.use_begin();
    if (&use == &end) return true;
    Operation* op = use.getOwner();
    if (op->getBlock() != end.getOwner()->getBlock()) return false;
    if (auto inner = dyn_cast<scf::ForOp>(op)) {
      const BlockArgument carried = inner.getTiedLoopRegionIterArg(&use);
      if (!is_only_added_to(carried, *inner.getTiedLoopYieldedValue(carried))) return false;
      sum = inner.getTiedLoopResult(&use);
      continue;
    }
    auto dot = dyn_cast<tile::DotOp>(op);
    if (dot ? &use != &dot.getAccumulatorMutable() : !isa<arith::AddFOp, arith::AddIOp>(op)) return false;
    sum = op->getResult(0);
  }
  return false;
}

/// Only one block has each sum, and makes each store. What the others have in its place must steer nothing.
const char* obstacle_to_split(scf::ForOp loop, func::FuncOp kernel, const MemoryUse& memory) {
  for (const BlockArgument sum : loop.getRegionIterArgs()) {
    if (!tile::is_tile(sum) || tile::element_bytes(sum.getType()) != 4 ||
        !is_only_added_to(sum, *loop.getTiedLoopYieldedValue(sum))) {
      return "it carries something other than f32 or i32 tiles that it only adds to";
    }
  }
  const char* obstacle = nullptr;
  SmallVector<Value> steering(loop.getYieldedValues());
  kernel.walk([&](Operation* op) {
    if (isa<tile::AtomicOp>(op)) obstacle = "the kernel has an atomic, or prints or checks on the device";
    if (isa<tile::StoreOp>(op) && loop->isAncestor(op)) obstacle = "it stores";
    steering.append(tile::control_operands(op));
    if (const std::optional<tile::Elements> elements = tile::elements_of(op)) {
      steering.push_back(elements->view);
      llvm::append_range(steering, elements->coordinates);
      if (elements->mask) steering.push_back(elements->mask);
    }
  });
  const auto differs_between_blocks = [&](Value value) {
    auto load = value.getDefiningOp<tile::LoadOp>();
    return value.getDefiningOp() == loop || (load && memory.stores_to(load.getView()) > 0);
  };
  if (obstacle == nullptr && tile::depends_on(steering, differs_between_blocks)) {
    return "a position, a branch or a step depends on its sums, or on memory that the kernel writes";
  }
  return obstacle;
}

bool touches_written_memory_outside(scf::ForOp loop, func::FuncOp kernel, const MemoryUse& memory) {
  return tile::has_any(kernel, [&](Operation* op) {
    const std::optional<tile::Elements> elements = tile::elements_of(op);
    return elements && memory.stores_to(elements->view) > 0 && !loop->isAncestor(op);
  });
}

/// Nothing orders the blocks, so the steps must be all that touches written memory.
const char* obstacle_to_spreading(scf::ForOp loop, func::FuncOp kernel, const MemoryUse& memory) {
  if (loop.getNumResults() > 0) return "it carries a value from step to step";
  for (Operation* op = loop->getParentOp(); op != kernel; op = op->getParentOp()) {
    if (isa<LoopLikeOpInterface>(op) && !op->hasAttr(tile::independent_attribute))
      return "it is inside a loop other than tiles_of";
  }
  if (touches_written_memory_outside(loop, kernel, memory))
    return "memory that the kernel writes is touched outside it";
  return memory.is_ordered() ? "an atomic orders the kernel's accesses" : nullptr;
}

Value rank_as(ImplicitLocOpBuilder& builder, Type type) {
  const Value rank = BlockRankOp::create(builder, builder.getI32Type());
  return type.isInteger(32) ? rank : tile::CastOp::create(builder, type, rank);
}

/// The loop over tiles that runs `loop` at most once for each, if there is one.
scf::ForOp tile_loop_around(scf::ForOp loop) {
  auto tiles = dyn_cast_or_null<scf::ForOp>(loop->getParentOfType<LoopLikeOpInterface>().getOperation());
  const bool is_tiles_of =
      tiles && tiles->hasAttr(tile::independent_attribute) && !tiles->hasAttr(tile::side_by_side_attribute);
  return is_tiles_of ? tiles : nullptr;
}

const char* obstacle_to_last_wave(scf::ForOp loop, func::FuncOp kernel, const MemoryUse& memory) {
  scf::ForOp tiles = tile_loop_around(loop);
  if (!tiles) return "it is not directly inside tiles_of";
  if (tiles.getNumResults() > 0) return "tiles_of carries a value from tile to tile";
  // Each block has tiles of its own, so nothing would order its accesses after the owner's.
  if (touches_written_memory_outside(tiles, kernel, memory))
    return "memory that the kernel writes is touched outside tiles_of";
  return obstacle_to_split(loop, kernel, memory);
}

/// Deals the tiles out to blocks, not programs. Gives whether the cluster shares this turn's tile, as it does
/// those of a last wave that has no more tiles than there are programs.
Value deal_to_blocks(scf::ForOp tiles, int64_t parts) {
  Code code(tiles.getLoc(), tiles);
  const Value programs = tiles.getStep(), count = tiles.getUpperBound();
  const Value blocks = code.mul(programs, parts);
  const Value last_wave = code.urem(count, blocks);
  const Value shared_tiles =
      code.select(code.below(programs, last_wave), code.integer(count.getType(), 0), last_wave);
  const Value own_tiles = code.sub(count, shared_tiles);
  tiles.setLowerBound(code.add(code.mul(tiles.getLowerBound(), parts), rank_as(code, count.getType())));
  tiles.setUpperBound(code.add(own_tiles, code.mul(shared_tiles, parts)));
  tiles.setStep(blocks);

  code.setInsertionPointToStart(tiles.getBody());
  const Value turn = tiles.getInductionVar();
  const SmallVector<OpOperand*> uses(llvm::make_pointer_range(turn.getUses()));
  const Value is_shared = code.compare(arith::CmpIPredicate::sge, turn, own_tiles);
  const Value beyond = code.udiv(code.binary<arith::MaxSIOp>(code.sub(turn, own_tiles), 0), parts);
  const Value number =
      code.binary<arith::MaxSIOp>(code.add(code.binary<arith::MinSIOp>(turn, own_tiles), beyond), 0);
  for (OpOperand* use : uses) use->set(number);
  ShareOp::create(code, is_shared);
  return is_shared;
}

/// The first blocks take one step more where the parts do not divide the steps. With `is_shared`, the loop is
/// narrowed only where that holds.
void narrow_to_share(scf::ForOp loop, int64_t parts, Value is_shared) {
  Code code(loop.getLoc(), loop);
  const Value steps = tile::count_steps(code, loop);
  // Shares of whole batches leave the unshared tiles' loop as it was, with no steps left over.
  const int64_t unit = is_shared ? std::gcd(getConstantIntValue(steps).value_or(1), batched_steps) : 1;
  const Value each = code.udiv(code.udiv(steps, unit), parts),
              spare = code.urem(code.udiv(steps, unit), parts);
  const auto start_of = [&](Value rank) {
    Value units = code.mul(rank, each);
    if (!isZeroInteger(spare)) units = code.add(units, code.binary<arith::MinSIOp>(rank, spare));
    return code.add(loop.getLowerBound(), code.mul(units, code.mul(loop.getStep(), unit)));
  };
  const Value rank = rank_as(code, steps.getType());
  const Value start = start_of(is_shared ? code.select(is_shared, rank, 0) : rank);
  const Value next = code.add(rank, 1);
  loop.setUpperBound(start_of(is_shared ? code.select(is_shared, next, parts) : next));
  loop.setLowerBound(start);
}

void split(scf::ForOp loop, int64_t parts) {
  const bool is_final = loop->hasAttr(tile::last_wave_attribute);
  narrow_to_share(loop, parts, is_final ? deal_to_blocks(tile_loop_around(loop), parts) : Value());
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  for (auto [initial, result] : llvm::zip(loop.getInitArgsMutable(), loop.getResults())) {
    const Type type = result.getType();
    const SmallVector<OpOperand*> uses(llvm::make_pointer_range(result.getUses()));
    builder.setInsertionPointAfter(loop);
    Value total = SumPartsOp::create(builder, type, result, is_final, nullptr, nullptr);
    if (!tile::is_zero(initial.get())) {
      total = getElementTypeOrSelf(type).isFloat()
                  ? Value(arith::AddFOp::create(builder, initial.get(), total))
                  : arith::AddIOp::create(builder, initial.get(), total);
      builder.setInsertionPoint(loop);
      const Value zero = arith::ConstantOp::create(builder, builder.getZeroAttr(getElementTypeOrSelf(type)));
      initial.set(tile::SplatOp::create(builder, type, zero));
    }
    for (OpOperand* use : uses) use->set(total);
  }
}

void spread(scf::ForOp loop) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  IRRewriter rewriter(builder);
  const Value rank = rank_as(builder, loop.getStep().getType());
  loop.getBody()->getTerminator()->erase();
  rewriter.inlineBlockBefore(loop.getBody(), loop, rank);
  loop.erase();
}

}  // namespace

LogicalResult form_clusters(func::FuncOp kernel) {
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) {
    if (loop->hasAttr(tile::split_attribute) || loop->hasAttr(tile::side_by_side_attribute))
      loops.push_back(loop);
  });
  const MemoryUse memory(kernel);
  for (scf::ForOp loop : loops) {
    const auto parts = loop->getAttrOfType<IntegerAttr>(tile::split_attribute);
    const char* obstacle = "the target has no clusters";
    if (cluster_size(kernel) > 1) {
      obstacle = "another loop is shared among them";
    } else if (architecture_of(kernel).has_clusters()) {
      const auto find = !parts                                     ? obstacle_to_spreading
                        : loop->hasAttr(tile::last_wave_attribute) ? obstacle_to_last_wave
                                                                   : obstacle_to_split;
      obstacle = find(loop, kernel, memory);
    }
    if (obstacle != nullptr) {
      emitRemark(loop.getLoc()) << "this loop is not shared among multiprocessors: " << obstacle;
      continue;
    }
    const int64_t blocks = parts ? parts.getInt() : getConstantIntValue(loop.getUpperBound()).value_or(1);
    kernel->setAttr(cluster_attribute, Builder(kernel).getI32IntegerAttr(static_cast<int>(blocks)));
    parts ? split(loop, blocks) : spread(loop);
  }
  return success();
}

LogicalResult choose_owners(func::FuncOp kernel) {
  if (!has_split_loop(kernel)) return success();
  const MemoryUse memory(kernel);
  const auto is_sum = [](Value value) { return isa_and_present<SumPartsOp>(value.getDefiningOp()); };
  const bool mixes_warps = tile::has_any(kernel, [&](Operation* op) {
    if (auto write = dyn_cast<WriteOp>(op)) return tile::depends_on(write.getSource(), is_sum);
    auto store = dyn_cast<tile::StoreOp>(op);
    return store && memory.loads_from(store.getView()) + memory.stores_to(store.getView()) > 1;
  });
  const int owners = mixes_warps ? 1 : std::min(cluster_size(kernel), tile::num_warps(kernel));
  kernel->setAttr(owners_attribute, Builder(kernel).getI32IntegerAttr(owners));
  return success();
}

}  // namespace tilewright::compiler::gpu
