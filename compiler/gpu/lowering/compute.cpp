#include "compiler/gpu/lowering/lowering.h"
#include "compiler/scalar/convert.h"

namespace tilewright::compiler::gpu {
namespace {

/// The position in a reshape's operand of what is at `position` in its result.
Position before_reshape(const Position& position, ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  Position source(from.size());
  int64_t linear = 0;
  int64_t step = 1;
  for (int64_t axis = std::ssize(to) - 1; axis >= 0; step *= to[axis--]) {
    // An axis that is kept whole may be padded, and its padding must not carry into the next axis.
    if (const std::optional<int> kept = kept_axis(to, static_cast<int>(axis), from)) {
      source[*kept] += position[axis];
    } else {
      linear += position[axis] * step;
    }
  }
  for (int64_t axis = std::ssize(from) - 1; axis >= 0; linear /= from[axis--])
    source[axis] += linear % from[axis];
  return source;
}

}  // namespace

void Lowering::lower_elementwise(Operation* op) {
  const Value result = op->getResult(0);
  const Type type = held_type(getElementTypeOrSelf(result));
  const int64_t count = tile::is_tile(result) ? count_of(layout_of(result).registers()) : 1;
  // Broadcast operands repeat their registers, so most of a product of scales is the same product.
  std::map<std::vector<void*>, Value> known;
  Values values;
  for (int64_t index = 0; index < count; ++index) {
    const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return threads_.held(operand)[tile::is_tile(operand) ? index : 0];
    });
    std::vector<void*> key;
    for (const Value operand : operands) key.push_back(operand.getAsOpaquePointer());
    Value& value = known[key];
    if (!value) value = target_->math_function(op, operands);
    if (!value) value = code_.apply(op, operands, type);
    values.push_back(value);
  }
  threads_.bind(result, values);
}

/// A mask of many columns against a few bounds. Moving the thread's first column to the bound's side leaves
/// constants, where each column's number would take a register.
void Lowering::lower(arith::CmpIOp comparison) {
  using enum arith::CmpIPredicate;
  constexpr std::size_t least_sharers = 8;
  const Values columns = threads_.held(comparison.getLhs()), bounds = threads_.held(comparison.getRhs());
  const auto distinct = [](const Values& values) {
    return DenseSet<Value>(values.begin(), values.end()).size();
  };
  // The mask of one row is left in the form in which an access can see that its runs are whole.
  if (!tile::is_tile(comparison) || tile::shape_of(comparison).size() < 2 ||
      !llvm::is_contained({slt, sle, sgt, sge}, comparison.getPredicate()) ||
      !llvm::all_of(columns, [&](Value column) { return counted_.contains(column); }) ||
      distinct(columns) <= least_sharers * distinct(bounds))
    return lower_elementwise(comparison);
  DenseMap<std::pair<Value, Value>, Value> moved, known;
  Values truths;
  for (const auto [column, bound] : llvm::zip(columns, bounds)) {
    const auto [origin, offset] = counted_.at(column);
    Value &rest = moved[{origin, bound}], &truth = known[{column, bound}];
    // All negative bounds are alike, and the least would wrap.
    if (!rest) rest = code_.sub(code_.binary<arith::MaxSIOp>(bound, -1), origin);
    if (!truth) truth = code_.compare(comparison.getPredicate(), code_.i32(offset), rest);
    truths.push_back(truth);
  }
  threads_.bind(comparison, truths);
}

/// A running softmax corrects its sums by an exponential for each row, which is mostly 1. A thread whose
/// factors all are passes over the products.
void Lowering::lower(arith::MulFOp product) {
  constexpr std::size_t least_sharers = 16;
  const auto is_correction = [](Value tile) {
    auto spread = tile.getDefiningOp<tile::BroadcastOp>();
    return spread && isa_and_present<math::ExpOp, math::Exp2Op>(spread.getSource().getDefiningOp());
  };
  Value scaled = product.getLhs(), correction = product.getRhs();
  if (is_correction(scaled)) std::swap(scaled, correction);
  if (!is_correction(correction)) return lower_elementwise(product);
  Values sums = threads_.held(scaled);
  const Values factors = threads_.held(correction);
  const llvm::SetVector<Value> distinct(factors.begin(), factors.end());
  if (distinct.size() * least_sharers > sums.size()) return lower_elementwise(product);
  Value changes = code_.truth(false);
  for (const Value factor : distinct) {
    const Value differs =
        arith::CmpFOp::create(code_, arith::CmpFPredicate::UNE, factor, code_.real(factor.getType(), 1));
    changes = code_.bit_or(changes, differs);
  }
  const auto multiplied = [&] {
    lower_elementwise(product);
    return threads_.held(product);
  };
  threads_.bind(product,
                code_.branch(changes, ValueRange(sums).getTypes(), multiplied, [&] { return sums; }));
}

void Lowering::lower(tile::CastOp cast) {
  const Type from = getElementTypeOrSelf(cast.getSource());
  const Type to = getElementTypeOrSelf(cast.getType());
  const auto convert_all = [&](const Values& values, Type source, Type result) {
    if (const std::optional<Values> converted = target_->convert(values, source, result)) return *converted;
    return Values(
        llvm::map_range(values, [&](Value value) { return convert(code_, value, source, result); }));
  };
  const SmallVector<int> order = in_pairs(cast);
  const Values values = gather(threads_.held(cast.getSource()), order);
  auto widen = cast.getSource().getDefiningOp<tile::WidenE2m1Op>();
  std::optional<Values> result = widen          ? e2m1_in_pairs(widen, to, order)
                                 : from.isF32() ? compute_in_pairs(values, to)
                                                : small_integers_in_pairs(cast, values);
  if (!result) result = target_->convert(values, from, to);
  const Type f32 = code_.getF32Type();
  if (!result) {
    result = from.isFloat() || to.isFloat() ? convert_all(convert_all(values, from, f32), f32, to)
                                            : convert_all(values, from, to);
  }
  if (from.isFloat(16) && to.isF32()) {
    for (const auto [wide, half] : llvm::zip(*result, values)) widened_[wide] = {half, from};
  }
  Values converted(order.size());
  scatter(*result, order, converted);
  threads_.bind(cast, converted);
}

void Lowering::lower_rearrangement(Operation* op) {
  const RankedTensorType from = tile::tile_type(op->getOperand(0));
  const RankedTensorType to = tile::tile_type(op->getResult(0));
  const Registers sources(from);
  const Registers results(to);
  Values values;
  for (int index = 0; index < results.count(); ++index) {
    Position position = results.position(index);
    if (auto transpose = dyn_cast<tile::TransposeOp>(op)) {
      std::swap(position[transpose.getAxes()[0]], position[transpose.getAxes()[1]]);
    } else if (auto slice = dyn_cast<tile::SliceOp>(op)) {
      position[slice.getAxis()] += static_cast<int64_t>(slice.getBegin());
    } else if (isa<tile::ReshapeOp>(op)) {
      position = before_reshape(position, from.getShape(), to.getShape());
    } else {
      for (int axis = 0; axis < from.getRank(); ++axis) {
        if (from.getDimSize(axis) != to.getDimSize(axis)) position[axis] = 0;
      }
    }
    values.push_back(threads_.held(op->getOperand(0))[sources.at(position)]);
  }
  threads_.bind(op->getResult(0), values);
}

void Lowering::lower(tile::IotaOp iota) {
  const Placement placement(threads_, iota.getType());
  Values values;
  for (int index = 0; index < placement.registers().count(); ++index) {
    const int64_t offset = placement.registers().position(index)[0];
    values.push_back(code_.add(placement.origin(0), offset));
    counted_[values.back()] = {placement.origin(0), offset};
  }
  threads_.bind(iota, values);
}

void Lowering::lower(tile::ConcatenateOp concatenate) {
  const unsigned axis = concatenate.getAxis();
  const Registers results(concatenate.getType());
  // A register that no part fills is all padding, and may hold anything.
  Values values(results.count(), threads_.scalar(concatenate.getParts().front()));
  int64_t begin = 0;
  for (const Value part : concatenate.getParts()) {
    const Registers sources(tile::tile_type(part));
    for (int index = 0; index < sources.count(); ++index) {
      Position position = sources.position(index);
      position[axis] += begin;
      values[results.at(position)] = threads_.held(part)[index];
    }
    begin += tile::shape_of(part)[axis];
  }
  threads_.bind(concatenate, values);
}

/// Four lanes hold a 4 x 4 matrix of words, which two rounds of exchanges transpose.
void Lowering::lower(RegroupOp regroup) {
  const unsigned axis = regroup.getAxis();
  const Registers sources(regroup.getSource().getType()), results(regroup.getType());
  Values values(results.count());
  for (const auto& run : results.runs(static_cast<int>(axis), 8)) {
    Values pairs;
    for (int i = 0; i < 8; ++i) {
      Position position = results.position(run.front());
      position[axis] += (i / 2 * 8) + (i % 2);
      pairs.push_back(threads_.held(regroup.getSource())[sources.at(position)]);
    }
    Values words = pack(code_, pairs);
    for (const int bit : {1, 2}) {
      const Value is_low = code_.equal(code_.bit_and(threads_.partition.lane, bit), 0);
      for (const int low : {0, 3 - bit}) {
        const Value got = target_->shuffle_xor(code_.select(is_low, words[low + bit], words[low]), bit);
        words[low] = code_.select(is_low, words[low], got);
        words[low + bit] = code_.select(is_low, got, words[low + bit]);
      }
    }
    scatter(unpack(code_, words, regroup.getType().getElementType()), run, values);
  }
  threads_.bind(regroup, values);
}

}  // namespace tilewright::compiler::gpu
