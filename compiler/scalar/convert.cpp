#include "compiler/scalar/convert.h"

#include <cmath>

namespace tilewright::compiler {
namespace {

using arith::CmpFPredicate;

Value compare(Code& code, CmpFPredicate predicate, Value x, double number) {
  return arith::CmpFOp::create(code, predicate, x, code.real(x.getType(), number));
}

Value is_nan(Code& code, Value x) { return arith::CmpFOp::create(code, CmpFPredicate::UNO, x, x); }

Value widen_half(Code& code, Value bits) {
  return arith::ExtFOp::create(code, Code::like(bits, code.getF32Type()),
                               code.bitcast(bits, code.getF16Type()));
}

/// `half` has the FP8 in its high byte.
Value widen_fnuz(Code& code, Value half, Type from) {
  const Type f32 = Code::like(half, code.getF32Type());
  Value shifted = code.bit_or(code.bit_and(half, 0x8000), code.shr(code.bit_and(half, 0x7F00), 1));
  Value factor = code.real(f32, 128);
  if (tile::is_e5m2(from)) {
    // As an f16 it is twice its value, but for the top binade, which would be infinite.
    const Value top = code.equal(code.bit_and(half, 0x7C00), 0x7C00);
    shifted = code.select(top, code.sub(half, 0x400), half);
    factor = code.select(top, code.real(f32, 1), code.real(f32, 0.5));
  }
  const Value patched = code.select(code.equal(half, 0x8000), code.integer(half.getType(), 0x7E00), shifted);
  return code.binary<arith::MulFOp>(widen_half(code, patched), factor);
}

Value widen(Code& code, Value bits, Type from) {
  if (from.isF32()) return bits;
  if (from.isF16()) return widen_half(code, bits);
  if (from.isBF16()) return code.bitcast(code.shl(code.zero_extend(bits, 32), 16), code.getF32Type());
  const Value half = code.shl(code.zero_extend(bits, 16), 8);
  if (isa<Float8E5M2Type>(from)) return widen_half(code, half);
  if (tile::is_fnuz(from)) return widen_fnuz(code, half, from);
  // E4M3 shifted into an f16 is 2^-8 of its value, subnormals included. Its one NaN has all seven bits set.
  const Value magnitude = code.shr(code.bit_and(half, 0x7F00), 1);
  const Value shifted = code.bit_or(code.bit_and(half, 0x8000), magnitude);
  const Value patched =
      code.select(code.equal(magnitude, 0x3F80), code.integer(half.getType(), 0x7E00), shifted);
  return code.binary<arith::MulFOp>(widen_half(code, patched), 256);
}

/// Drops the low `count` bits, rounding to nearest even.
Value round_bits(Code& code, Value bits, int count) {
  const Value odd = code.bit_and(code.shr(bits, count), 1);
  return code.shr(code.add(code.add(bits, odd), (1 << (count - 1)) - 1), count);
}

Value narrow_to_fp8(Code& code, Value x, FloatType to) {
  const llvm::fltSemantics& format = to.getFloatSemantics();
  const int mantissa = static_cast<int>(APFloat::semanticsPrecision(format)) - 1;
  const int min_exponent = APFloat::semanticsMinExponent(format);
  const Value largest = code.real(x.getType(), APFloat::getLargest(format).convertToDouble());
  const Value magnitude = code.binary<arith::MinNumFOp>(math::AbsFOp::create(code, x), largest);
  const auto bits_of = [&](Value value) { return code.bitcast(value, code.getI32Type()); };

  const Value normal =
      code.sub(round_bits(code, bits_of(magnitude), 23 - mantissa), (126 + min_exponent) << mantissa);
  // Adding a number whose last place is the smallest subnormal lets the adder do the rounding.
  const Value anchor = code.real(x.getType(), std::ldexp(1.0, 23 + min_exponent - mantissa));
  const Value subnormal = code.sub(bits_of(code.binary<arith::AddFOp>(magnitude, anchor)), bits_of(anchor));
  const Value tiny = compare(code, CmpFPredicate::OLT, magnitude, std::ldexp(1.0, min_exponent));
  Value bits =
      code.bit_or(code.select(tiny, subnormal, normal), code.bit_and(code.shr(bits_of(x), 24), 0x80));
  const Value nan = code.integer(bits.getType(), tile::is_fnuz(to) ? 0x80 : 0x7F);
  if (tile::is_fnuz(to)) bits = code.select(code.equal(bits, nan), code.integer(bits.getType(), 0), bits);
  return code.resize(code.select(is_nan(code, x), nan, bits), 8);
}

Value narrow(Code& code, Value x, Type to) {
  if (to.isF32()) return x;
  if (to.isF16()) return code.bitcast(arith::TruncFOp::create(code, Code::like(x, to), x), code.getI16Type());
  if (!to.isBF16()) return narrow_to_fp8(code, x, cast<FloatType>(to));
  const Value bits = round_bits(code, code.bitcast(x, code.getI32Type()), 16);
  return code.resize(code.select(is_nan(code, x), code.integer(bits.getType(), 0x7FFF), bits), 16);
}

Value saturate_to_integer(Code& code, Value x, unsigned bits) {
  const Type type = Code::like(x, code.getIntegerType(std::max(bits, 32U)));
  const double limit = std::ldexp(1.0, static_cast<int>(bits) - 1);
  Value result =
      arith::FPToSIOp::create(code, type, code.binary<arith::MaxNumFOp>(x, code.real(x.getType(), -limit)));
  result = code.select(compare(code, CmpFPredicate::OGE, x, limit), code.integer(type, llvm::maxIntN(bits)),
                       result);
  return code.resize(code.select(is_nan(code, x), code.integer(type, 0), result), bits);
}

}  // namespace

Value convert(Code& code, Value value, Type from, Type to) {
  if (from == to) return value;
  if (from.isFloat()) {
    const Value x = widen(code, value, from);
    if (to.isInteger(1)) return compare(code, CmpFPredicate::UNE, x, 0);
    return to.isFloat() ? narrow(code, x, to) : saturate_to_integer(code, x, to.getIntOrFloatBitWidth());
  }
  if (to.isInteger(1)) return code.compare(arith::CmpIPredicate::ne, value, 0);
  if (from.isInteger(1)) value = code.zero_extend(value, 8);
  if (!to.isFloat()) return code.resize(value, to.getIntOrFloatBitWidth());
  return narrow(code, code.createOrFold<arith::SIToFPOp>(Code::like(value, code.getF32Type()), value), to);
}

/// Shifted into an f16 it is 2^-14 of its value, subnormals included.
Value widen_e2m1(Code& code, Value byte) {
  const Value top = code.shl(code.zero_extend(byte, 16), 12);
  const Value half = code.bit_and(code.bit_or(top, code.shr(top, 3)), 0x8E00);
  return code.binary<arith::MulFOp>(widen_half(code, half), 1 << 14);
}

Value widen_fp8_pair(Code& code, Value word, Type from) {
  if (isa<Float8E5M2Type>(from)) return code.bit_and(word, int64_t{0xFF00FF00});
  // As in `widen`. Adding 1 to a NaN's seven bits carries into the exponent's top bit, and makes it NaN
  // again.
  const Value magnitude = code.shr(code.bit_and(word, 0x7F007F00), 1);
  const Value sign = code.bit_and(word, int64_t{0x80008000});
  Value nan = code.bit_and(code.add(magnitude, 0x00800080), 0x40004000);
  if (tile::is_fnuz(from)) {
    // Here NaN is the sign with a magnitude of 0, the only one whose subtraction borrows nothing.
    const Value flag = code.bit_and(code.sub(code.i32(0x40004000), magnitude), code.shr(sign, 1));
    nan = code.sub(code.shl(flag, 1), code.shr(flag, 5));
  }
  const Value bits = code.bit_or(code.bit_or(sign, magnitude), nan);
  const Value halves = LLVM::BitcastOp::create(code, VectorType::get({2}, code.getF16Type()), bits);
  return LLVM::BitcastOp::create(code, code.getI32Type(),
                                 code.binary<arith::MulFOp>(halves, tile::is_fnuz(from) ? 128 : 256));
}

Value to_stored(Code& code, Value value) {
  return getElementTypeOrSelf(value).isInteger(1) ? code.zero_extend(value, 8) : value;
}

Value from_stored(Code& code, Value value, Type element) {
  return element.isInteger(1) ? code.compare(arith::CmpIPredicate::ne, value, 0) : value;
}

}  // namespace tilewright::compiler
