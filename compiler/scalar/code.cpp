#include "compiler/scalar/code.h"

#include "compiler/scalar/convert.h"

namespace tilewright::compiler {
namespace {

unsigned bits_of(Value value) { return getElementTypeOrSelf(value).getIntOrFloatBitWidth(); }

Value constant(Code& code, Type type, TypedAttr element) {
  if (const auto vector = dyn_cast<VectorType>(type)) element = SplatElementsAttr::get(vector, element);
  return arith::ConstantOp::create(code, element);
}

/// To LLVM, dividing by 0, or the most negative number by -1, is undefined behaviour, and on x86 it traps.
Value divide_safely(Code& code, Value dividend, Value divisor, bool remainder) {
  const Value by_minus_one = code.equal(divisor, -1);
  const Value safe = code.select(code.bit_or(by_minus_one, code.equal(divisor, 0)),
                                 code.integer(divisor.getType(), 1), divisor);
  if (remainder) return code.binary<arith::RemSIOp>(dividend, safe);
  const Value quotient = code.binary<arith::DivSIOp>(dividend, safe);
  return code.select(by_minus_one, code.sub(code.integer(quotient.getType(), 0), quotient), quotient);
}

}  // namespace

Type held_type(Type element) {
  if (!element.isFloat() || element.isF32()) return element;
  return IntegerType::get(element.getContext(), element.getIntOrFloatBitWidth());
}

Type stored_type(Type element) {
  return element.isInteger(1) ? IntegerType::get(element.getContext(), 8) : held_type(element);
}

Value Code::integer(Type type, int64_t number) {
  const Type element = getElementTypeOrSelf(type);
  if (element.isFloat()) return real(type, static_cast<double>(number));
  const APInt bits(element.getIntOrFloatBitWidth(), number, /*isSigned=*/true, /*implicitTrunc=*/true);
  return constant(*this, type, getIntegerAttr(element, bits));
}

Value Code::real(Type type, double number) {
  return constant(*this, type, getFloatAttr(getElementTypeOrSelf(type), number));
}

Type Code::like(Value value, Type element) {
  auto vector = dyn_cast<VectorType>(value.getType());
  return vector ? Type(vector.clone(element)) : element;
}

Value Code::compare(arith::CmpIPredicate predicate, Value a, Term b) {
  const Value other = b.value ? b.value : integer(a.getType(), b.number);
  const unsigned bits = std::max(bits_of(a), bits_of(other));
  return createOrFold<arith::CmpIOp>(predicate, resize(a, bits), resize(other, bits));
}

Value Code::select(Value condition, Value a, Term b) {
  return createOrFold<arith::SelectOp>(condition, a, b.value ? b.value : integer(a.getType(), b.number));
}

Value Code::resize(Value value, unsigned bits) {
  if (bits == bits_of(value)) return value;
  const Type type = like(value, getIntegerType(bits));
  return bits > bits_of(value) ? createOrFold<arith::ExtSIOp>(type, value)
                               : createOrFold<arith::TruncIOp>(type, value);
}

Value Code::zero_extend(Value value, unsigned bits) {
  return bits == bits_of(value) ? value
                                : createOrFold<arith::ExtUIOp>(like(value, getIntegerType(bits)), value);
}

Value Code::bitcast(Value value, Type element) {
  const Type type = like(value, element);
  return type == value.getType() ? value : createOrFold<arith::BitcastOp>(type, value);
}

Value Code::offset(Value pointer, Type element, Value index) {
  return LLVM::GEPOp::create(*this, pointer.getType(), element, pointer, ValueRange{index});
}

Value Code::load(Type type, Value pointer, unsigned alignment) {
  return LLVM::LoadOp::create(*this, type, pointer, alignment);
}

void Code::store(Value value, Value pointer, unsigned alignment) {
  LLVM::StoreOp::create(*this, value, pointer, alignment);
}

Value Code::intrinsic(StringRef name, Type result, ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(*this, result, getStringAttr(name), operands).getResult(0);
}

Code::Values Code::loop(Value start, Value stop, Value step, ValueRange carried,
                        function_ref<Values(Value, ValueRange)> body) {
  auto op =
      scf::ForOp::create(*this, start, stop, step, carried, [](OpBuilder&, Location, Value, ValueRange) {});
  const InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  const Values yielded = body(op.getInductionVar(), op.getRegionIterArgs());
  scf::YieldOp::create(*this, yielded);
  return op.getResults();
}

Code::Values Code::while_loop(Value condition, ValueRange carried, function_ref<Values(ValueRange)> body) {
  Values initial(carried);
  initial.push_back(condition);
  auto op = scf::WhileOp::create(
      *this, carried.getTypes(), initial,
      [](OpBuilder& builder, Location location, ValueRange state) {
        scf::ConditionOp::create(builder, location, state.back(), state.drop_back());
      },
      [](OpBuilder&, Location, ValueRange) {});
  const InsertionGuard guard(*this);
  setInsertionPointToStart(op.getAfterBody());
  const Values yielded = body(op.getAfterArguments());
  scf::YieldOp::create(*this, yielded);
  return op.getResults();
}

void Code::repeat(int64_t stop, int64_t step, function_ref<void(Value)> body) {
  if (stop <= 0) return;
  if (stop <= step) {
    body(i32(0));
    return;
  }
  loop(i32(0), i32(stop), i32(step), {}, [&](Value position, ValueRange) {
    body(position);
    return Values();
  });
}

Code::Values Code::branch(Value condition, TypeRange results, function_ref<Values()> if_true,
                          function_ref<Values()> if_false) {
  auto op = scf::IfOp::create(*this, results, condition, /*addThenBlock=*/true, /*addElseBlock=*/true);
  const InsertionGuard guard(*this);
  for (const int side : {0, 1}) {
    setInsertionPointToStart(&op->getRegion(side).front());
    const Values yielded = side == 0 ? if_true() : if_false();
    scf::YieldOp::create(*this, yielded);
  }
  return op.getResults();
}

void Code::when(Value condition, function_ref<void()> if_true, function_ref<void()> if_false) {
  const auto run = [](function_ref<void()> body) {
    if (body) body();
    return Values();
  };
  if (const std::optional<int64_t> known = getConstantIntValue(condition)) {
    run(*known != 0 ? if_true : if_false);
  } else {
    branch(condition, {}, [&] { return run(if_true); }, [&] { return run(if_false); });
  }
}

Value Code::apply(Operation* op, ValueRange operands, Type result) {
  if (isa<tile::AssumeMultipleOp, tile::BitcastOp>(op))
    return bitcast(operands[0], getElementTypeOrSelf(result));
  if (isa<arith::DivSIOp, arith::RemSIOp>(op))
    return divide_safely(*this, operands[0], operands[1], isa<arith::RemSIOp>(op));
  if (isa<arith::DivUIOp, arith::RemUIOp>(op)) {
    const Value divisor = binary<arith::MaxUIOp>(operands[1], 1);  // As above. Padding may be zero too.
    return isa<arith::DivUIOp>(op) ? udiv(operands[0], divisor) : urem(operands[0], divisor);
  }
  if (isa<tile::WidenE2m1Op>(op)) return widen_e2m1(*this, operands[0]);
  if (isa<tile::AdvanceOp>(op)) return offset(operands[0], getI8Type(), operands[1]);
  if (auto number = dyn_cast<arith::ConstantOp>(op)) return constant(*this, result, number.getValue());
  Operation* applied = create(getLoc(), op->getName().getIdentifier(), operands, result, op->getAttrs());
  // What follows from a register's position alone, such as a field's shift, is then seen to be a constant.
  Values folded;
  if (!llvm::all_of(operands, [](Value operand) { return getConstantIntValue(operand).has_value(); }) ||
      failed(tryFold(applied, folded)) || folded.empty())
    return applied->getResult(0);
  applied->erase();
  return folded.front();
}

Value Code::sum(Value a, Value b) {
  return getElementTypeOrSelf(a).isFloat() ? binary<arith::AddFOp>(a, b) : add(a, b);
}

Value Code::multiply_add(Value a, Value b, Value accumulator) {
  if (getElementTypeOrSelf(a).isFloat()) return math::FmaOp::create(*this, a, b, accumulator);
  return add(accumulator, mul(a, b));
}

}  // namespace tilewright::compiler
