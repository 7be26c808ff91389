// A builder for the scalar and vector code that every back end lowers tiles to.
#pragma once

#include "compiler/tile/dialect.h"

namespace tilewright::compiler {

/// The type in which an element is held: narrow floats are integers of their width.
Type held_type(Type element);
/// As `held_type`, but a bool takes a byte.
Type stored_type(Type element);

class Code : public ImplicitLocOpBuilder {
 public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  using Values = SmallVector<Value>;

  /// An operand that may be a C++ number, which takes the type of the other operand.
  struct Term {
    Term(Value value) : value(value) {}
    Term(int64_t number) : number(number) {}
    Term(int number) : number(number) {}
    Value value;
    int64_t number = 0;
  };

  /// `type` may be a vector, here and in all the arithmetic.
  Value integer(Type type, int64_t number);
  Value real(Type type, double number);
  Value i32(int64_t number) { return integer(getI32Type(), number); }
  Value truth(bool value) { return integer(getI1Type(), value ? 1 : 0); }
  /// `element`, or a vector of it if `value` is a vector.
  static Type like(Value value, Type element);

  Value add(Value a, Term b) { return binary<arith::AddIOp>(a, b); }
  Value sub(Value a, Term b) { return binary<arith::SubIOp>(a, b); }
  Value mul(Value a, Term b) { return binary<arith::MulIOp>(a, b); }
  Value udiv(Value a, Term b) { return binary<arith::DivUIOp>(a, b); }
  Value urem(Value a, Term b) { return binary<arith::RemUIOp>(a, b); }
  Value shl(Value a, Term b) { return binary<arith::ShLIOp>(a, b); }
  Value shr(Value a, Term b) { return binary<arith::ShRUIOp>(a, b); }
  Value bit_and(Value a, Term b) { return binary<arith::AndIOp>(a, b); }
  Value bit_or(Value a, Term b) { return binary<arith::OrIOp>(a, b); }
  Value bit_xor(Value a, Term b) { return binary<arith::XOrIOp>(a, b); }
  Value clamp(Value a, Term low, Term high) {
    return binary<arith::MinSIOp>(binary<arith::MaxSIOp>(a, low), high);
  }
  Value equal(Value a, Term b) { return compare(arith::CmpIPredicate::eq, a, b); }
  /// 0 <= a < b, for a `b` that is not negative. The narrower is sign-extended.
  Value below(Value a, Term b) { return compare(arith::CmpIPredicate::ult, a, b); }
  Value compare(arith::CmpIPredicate predicate, Value a, Term b);
  Value select(Value condition, Value a, Term b);

  /// Sign-extends or truncates to an integer of `bits`.
  Value resize(Value value, unsigned bits);
  Value zero_extend(Value value, unsigned bits);
  Value bitcast(Value value, Type element);

  /// `index` counts elements of `element`.
  Value offset(Value pointer, Type element, Value index);
  Value load(Type type, Value pointer, unsigned alignment);
  void store(Value value, Value pointer, unsigned alignment);
  Value intrinsic(StringRef name, Type result, ValueRange operands = {});

  Values loop(Value start, Value stop, Value step, ValueRange carried,
              function_ref<Values(Value, ValueRange)> body);
  /// `body` gives the carried values, and then whether to go on.
  Values while_loop(Value condition, ValueRange carried, function_ref<Values(ValueRange)> body);
  /// For 0, step, ... below `stop`.
  void repeat(int64_t stop, int64_t step, function_ref<void(Value)> body);
  Values branch(Value condition, TypeRange results, function_ref<Values()> if_true,
                function_ref<Values()> if_false);
  void when(Value condition, function_ref<void()> if_true, function_ref<void()> if_false = nullptr);

  /// An elementwise operation of the source program, on these operands. Not for `tile.cast`.
  Value apply(Operation* op, ValueRange operands, Type result);
  Value sum(Value a, Value b);
  /// accumulator + a * b, for floats or integers.
  Value multiply_add(Value a, Value b, Value accumulator);

  template <typename Op>
  Value binary(Value a, Term b) {
    return createOrFold<Op>(a, b.value ? b.value : integer(a.getType(), b.number));
  }
};

}  // namespace tilewright::compiler
