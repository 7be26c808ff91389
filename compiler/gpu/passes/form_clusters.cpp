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
// Once there are layouts, `choose_owners` spreads the epilogue of a split loop over the blocks. It only sets
// the kernel's `tile_gpu.owners`.
#include "compiler/gpu/analysis/memory_use.h"
#include "compiler/gpu/passes/passes.h"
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

bool reads_written_memory(Value value, const MemoryUse& memory) {
  auto load = value.getDefiningOp<tile::LoadOp>();
  return load && memory.stores_to(load.getView()) > 0;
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
    return value.getDefiningOp() == loop || reads_written_memory(value, memory);
  };
  if (obstacle == nullptr && tile::depends_on(steering, differs_between_blocks)) {
    return "a position, a branch or a step depends on its sums, or on memory that the kernel writes";
  }
  return obstacle;
}

/// Nothing orders the blocks, so the steps must be all that touches written memory.
const char* obstacle_to_spreading(scf::ForOp loop, func::FuncOp kernel, const MemoryUse& memory) {
  if (loop.getNumResults() > 0) return "it carries a value from step to step";
  for (Operation* op = loop->getParentOp(); op != kernel; op = op->getParentOp()) {
    if (isa<LoopLikeOpInterface>(op) && !op->hasAttr(tile::independent_attribute))
      return "it is inside a loop other than tiles_of";
  }
  const WalkResult outside = kernel.walk([&](Operation* op) {
    const std::optional<tile::Elements> elements = tile::elements_of(op);
    const bool written = elements && memory.stores_to(elements->view) > 0;
    return written && !loop->isAncestor(op) ? WalkResult::interrupt() : WalkResult::advance();
  });
  if (outside.wasInterrupted()) return "memory that the kernel writes is touched outside it";
  return memory.is_ordered() ? "an atomic orders the kernel's accesses" : nullptr;
}

Value rank_as(ImplicitLocOpBuilder& builder, Type type) {
  const Value rank = BlockRankOp::create(builder, builder.getI32Type());
  return type.isInteger(32) ? rank : tile::CastOp::create(builder, type, rank);
}

/// The first blocks take one step more where the parts do not divide the steps.
void narrow_to_share(scf::ForOp loop, int64_t parts) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  const Type type = loop.getStep().getType();
  const auto number = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(builder, type, value);
  };
  const Value steps = tile::count_steps(builder, loop);
  const Value each = builder.createOrFold<arith::DivUIOp>(steps, number(parts));
  const Value spare = builder.createOrFold<arith::RemUIOp>(steps, number(parts));
  const auto start_of = [&](Value rank) {
    Value step = builder.createOrFold<arith::MulIOp>(rank, each);
    if (!isZeroInteger(spare))
      step = arith::AddIOp::create(builder, step, arith::MinSIOp::create(builder, rank, spare));
    return builder.createOrFold<arith::AddIOp>(loop.getLowerBound(),
                                               builder.createOrFold<arith::MulIOp>(step, loop.getStep()));
  };
  const Value rank = rank_as(builder, type);
  const Value start = start_of(rank);
  loop.setUpperBound(start_of(arith::AddIOp::create(builder, rank, number(1))));
  loop.setLowerBound(start);
}

void split(scf::ForOp loop, int64_t parts) {
  narrow_to_share(loop, parts);
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  for (auto [initial, result] : llvm::zip(loop.getInitArgsMutable(), loop.getResults())) {
    const Type type = result.getType();
    const SmallVector<OpOperand*> uses(llvm::make_pointer_range(result.getUses()));
    builder.setInsertionPointAfter(loop);
    Value total = SumPartsOp::create(builder, type, result, nullptr);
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
      obstacle =
          parts ? obstacle_to_split(loop, kernel, memory) : obstacle_to_spreading(loop, kernel, memory);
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
  if (!kernel.walk([](SumPartsOp) { return WalkResult::interrupt(); }).wasInterrupted()) return success();
  bool keeps_to_warps = true;
  const MemoryUse memory(kernel);
  const auto is_sum = [](Value value) { return isa_and_present<SumPartsOp>(value.getDefiningOp()); };
  kernel.walk([&](Operation* op) {
    auto write = dyn_cast<WriteOp>(op);
    auto store = dyn_cast<tile::StoreOp>(op);
    if ((write && tile::depends_on(write.getSource(), is_sum)) ||
        (store && memory.loads_from(store.getView()) + memory.stores_to(store.getView()) > 1)) {
      keeps_to_warps = false;
    }
  });
  const int owners = keeps_to_warps ? std::min(cluster_size(kernel), tile::num_warps(kernel)) : 1;
  kernel->setAttr(owners_attribute, Builder(kernel).getI32IntegerAttr(owners));
  return success();
}

}  // namespace tilewright::compiler::gpu
