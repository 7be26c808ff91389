// While the tensor cores are busy, every instruction of a copying warp slows them: loading scales step by
// step costs a large block FP8 matmul a tenth of its speed. So they are loaded for several steps at once.
//
//   for k:                         for k0, in batches of steps:
//     s = load([m, k / step])        write(load([m, k0 / step], a column for each step), buffer)
//     mma(..., s)                    for k in the batch:
//                                      s = read(shift(buffer, (k - k0) / step))
//                                      mma(..., s)
#include "compiler/gpu/analysis/integer_facts.h"
#include "compiler/gpu/analysis/memory_use.h"
#include "compiler/gpu/analysis/prefetch.h"
#include "compiler/gpu/passes/passes.h"
#include "compiler/tile/passes.h"

namespace tilewright::compiler::gpu {
namespace {

/// Smaller dots wait for memory, and would only start later for having a second ring.
constexpr int64_t least_dot_elements = 2048;

struct Stepping {
  tile::LoadOp load;
  int axis;  ///< Of the tile, which is one element long there and moves on by one in each step.
};

bool counts_steps(Value coordinate, scf::ForOp loop) {
  if (coordinate == loop.getInductionVar()) return isOneInteger(loop.getStep());
  auto quotient = coordinate.getDefiningOp<arith::DivSIOp>();
  return quotient && quotient.getLhs() == loop.getInductionVar() && quotient.getRhs() == loop.getStep();
}

std::optional<Stepping> stepping_of(tile::LoadOp load, scf::ForOp loop) {
  const ArrayRef<int64_t> shape = tile::shape_of(load);
  const auto coordinates = load.getCoordinates().take_back(shape.size());
  const auto counter = llvm::find_if(coordinates, [&](Value value) { return counts_steps(value, loop); });
  if (load.elements().by_offsets() || counter == coordinates.end()) return std::nullopt;
  const auto axis = static_cast<int>(counter - coordinates.begin());
  SmallVector<Value> others(load->getOperands());
  others.erase(llvm::find(others, *counter));
  const bool moves_otherwise = tile::depends_on(others, [&](Value value) {
    Operation* op = value.getDefiningOp();
    return !loop.isDefinedOutsideOfLoop(value) &&
           (op == nullptr || !isMemoryEffectFree(op) || op->getNumRegions() > 0);
  });
  if (shape[axis] != 1 || moves_otherwise) return std::nullopt;
  return Stepping{load, axis};
}

/// Nothing unless batching would leave the copying warps no work in each step.
SmallVector<Stepping> loads_to_batch(scf::ForOp loop, const IntegerFacts& facts, const MemoryUse& memory,
                                     const DenseSet<Operation*>& steering) {
  const auto is_large = [](MmaOp mma) { return mma.getType().getNumElements() >= least_dot_elements; };
  const std::optional<llvm::APInt> steps = loop.getStaticTripCount();
  if (llvm::none_of(loop.getOps<MmaOp>(), is_large) || (steps && steps->ult(batched_steps)) ||
      !getConstantIntValue(loop.getStep()) || !facts.of(loop.getLowerBound()).non_negative) {
    return {};
  }
  SmallVector<Stepping> loads;
  for (tile::LoadOp load : loop.getOps<tile::LoadOp>()) {
    if (!tile::is_tile(load) || steering.contains(load) || !can_prefetch(load, memory)) continue;
    const bool is_operand = llvm::any_of(load->getUsers(), llvm::IsaPred<WriteOp>);
    if (is_operand && access_of(load).getTma()) continue;
    const std::optional<Stepping> stepping =
        !is_operand && is_small(load) ? stepping_of(load, loop) : std::nullopt;
    if (!stepping) return {};
    loads.push_back(*stepping);
  }
  return loads;
}

/// Makes again, at the builder, what the loop computes `value` from.
Value hoisted(ImplicitLocOpBuilder& builder, Value value, scf::ForOp loop, IRMapping& copies) {
  if (!copies.contains(value) && !loop.isDefinedOutsideOfLoop(value)) {
    for (const Value operand : value.getDefiningOp()->getOperands()) hoisted(builder, operand, loop, copies);
    builder.clone(*value.getDefiningOp(), copies);
  }
  return copies.lookupOrDefault(value);
}

/// Puts the loop inside one over batches of its steps, and gives that one.
scf::ForOp cut_into_batches(scf::ForOp loop, const IntegerFacts& facts) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  const Value count = arith::ConstantIntOp::create(builder, loop.getStep().getType(), batched_steps);
  const Value stride = builder.createOrFold<arith::MulIOp>(loop.getStep(), count);
  const std::optional<llvm::APInt> steps = loop.getStaticTripCount();
  auto batches =
      scf::ForOp::create(builder, loop.getLowerBound(), loop.getUpperBound(), stride, loop.getInitArgs());
  loop.replaceAllUsesWith(batches.getResults());
  loop->moveBefore(batches.getBody(), batches.getBody()->begin());
  builder.setInsertionPoint(loop);
  const Value first = batches.getInductionVar();
  Value length = stride;
  const int64_t common =
      std::min(facts.of(loop.getLowerBound()).multiple, facts.of(loop.getUpperBound()).multiple);
  const bool has_whole_batches =
      steps ? steps->urem(batched_steps) == 0 : common % getConstantIntValue(stride).value_or(1) == 0;
  if (!has_whole_batches)
    length =
        arith::MinSIOp::create(builder, stride, arith::SubIOp::create(builder, loop.getUpperBound(), first));
  loop.setLowerBound(first);
  loop.setUpperBound(arith::AddIOp::create(builder, first, length, arith::IntegerOverflowFlags::nsw));
  if (auto unroll = loop->getAttrOfType<IntegerAttr>(tile::unroll_attribute);
      unroll && unroll.getInt() > batched_steps) {
    loop->setAttr(tile::unroll_attribute, builder.getI32IntegerAttr(batched_steps));
    batches->setAttr(tile::unroll_attribute,
                     builder.getI32IntegerAttr(static_cast<int>(unroll.getInt() / batched_steps)));
  }
  loop.getInitArgsMutable().assign(batches.getRegionIterArgs());
  builder.setInsertionPointAfter(loop);
  if (loop.getNumResults() > 0) scf::YieldOp::create(builder, loop.getResults());
  return batches;
}

}  // namespace

LogicalResult batch_small_loads(func::FuncOp kernel) {
  if (failed(require_accesses(kernel))) return failure();
  if (!architecture_of(kernel).has_tma()) return success();
  SmallVector<std::pair<scf::ForOp, SmallVector<Stepping>>> work;
  const IntegerFacts facts(kernel);
  const MemoryUse memory(kernel);
  const DenseSet<Operation*> steering = find_steering(kernel);
  kernel.walk([&](scf::ForOp loop) {
    if (SmallVector<Stepping> loads = loads_to_batch(loop, facts, memory, steering); !loads.empty())
      work.emplace_back(loop, std::move(loads));
  });
  if (work.empty()) return success();

  SmallVector<std::pair<tile::LoadOp, tile::LoadOp>> batched;
  for (auto& [loop, loads] : work) {
    IRMapping copies;
    copies.map(loop.getInductionVar(), cut_into_batches(loop, facts).getInductionVar());
    ImplicitLocOpBuilder builder(loop.getLoc(), loop);
    for (auto [load, axis] : loads) {
      auto wide = hoisted(builder, load, loop, copies).getDefiningOp<tile::LoadOp>();
      SmallVector<int64_t> shape(tile::shape_of(load));
      shape[axis] = batched_steps;
      wide.getResult().setType(tile::tile_type(load).clone(shape));
      batched.emplace_back(load, wide);
    }
  }
  // How a buffer should lie depends on how the wider load meets memory.
  if (failed(classify_accesses(kernel))) return failure();
  for (auto [load, wide] : batched) {
    auto loop = cast<scf::ForOp>(load->getParentOp());
    ImplicitLocOpBuilder builder(load.getLoc(), loop);
    const Value buffer =
        AllocOp::create(builder, BufferType::plain(tile::tile_type(wide), access_of(wide).getMinor()));
    WriteOp::create(builder, wide, buffer);
    builder.setInsertionPoint(load);
    const Value step = arith::DivUIOp::create(
        builder, arith::SubIOp::create(builder, loop.getInductionVar(), loop.getLowerBound()),
        loop.getStep());
    const ArrayRef<int64_t> shape = tile::shape_of(load);
    const auto axis = llvm::mismatch(shape, tile::shape_of(wide)).first - shape.begin();
    const Value column = ShiftOp::create(builder, buffer.getType(), buffer, step, static_cast<int>(axis));
    load.replaceAllUsesWith(ReadOp::create(builder, load.getType(), column, nullptr).getResult());
    load.erase();
  }
  return success();
}

}  // namespace tilewright::compiler::gpu
