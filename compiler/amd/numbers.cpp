#include "compiler/amd/numbers.h"

#include <numbers>

#include "compiler/gpu/lowering/placement.h"
#include "compiler/scalar/convert.h"

namespace tilewright::compiler::amd {
namespace {

using Values = Code::Values;

std::string fp8_name(Type type) { return tile::is_e5m2(type) ? "bf8" : "fp8"; }

/// The instructions work on the four FP8 of a word.
Values in_fours(Values values, function_ref<Values(ArrayRef<Value>)> convert_four) {
  const std::size_t count = values.size();
  values.resize(llvm::alignTo(count, 4), Value(values.back()));
  Values result;
  for (std::size_t i = 0; i < count; i += 4) result.append(convert_four(ArrayRef(values).slice(i, 4)));
  result.truncate(count);
  return result;
}

/// The instruction does not saturate, and the median would drop a NaN.
Value saturate(Code& code, Value x, FloatType to) {
  const double largest = APFloat::getLargest(to.getFloatSemantics()).convertToDouble();
  const Value median = code.intrinsic("llvm.amdgcn.fmed3", x.getType(),
                                      {x, code.real(x.getType(), -largest), code.real(x.getType(), largest)});
  return code.select(arith::CmpFOp::create(code, arith::CmpFPredicate::UNO, x, x), x, median);
}

Values narrow_four(Code& code, ArrayRef<Value> four, FloatType to) {
  Value word = code.i32(0);
  for (const int first : {0, 2}) {
    word = code.intrinsic(
        "llvm.amdgcn.cvt.pk." + fp8_name(to) + ".f32", word.getType(),
        {saturate(code, four[first], to), saturate(code, four[first + 1], to), word, code.truth(first != 0)});
  }
  return gpu::unpack(code, word, to);
}

/// LLVM picks the packed conversion only for a vector.
Values narrow_in_pairs(Code& code, ArrayRef<Value> values, Type to) {
  Values narrow;
  for (std::size_t first = 0; first < values.size(); first += 2) {
    const Value pair = gpu::join_words(code, values.slice(first, 2));
    const Value halves = arith::TruncFOp::create(code, VectorType::get({2}, to), pair);
    const Value word = LLVM::BitcastOp::create(code, code.getI32Type(), halves);
    narrow.append(gpu::unpack(code, word, to));
  }
  return narrow;
}

Values widen_four(Code& code, ArrayRef<Value> four, Type from) {
  const Value word = gpu::pack(code, four)[0];
  Values wide;
  for (int byte = 0; byte < 4; ++byte)
    wide.push_back(
        code.intrinsic("llvm.amdgcn.cvt.f32." + fp8_name(from), code.getF32Type(), {word, code.i32(byte)}));
  return wide;
}

Values widen_four_to_halves(Code& code, ArrayRef<Value> four, Type from) {
  const Value word = gpu::pack(code, four)[0];
  const Values even = gpu::unpack(code, widen_fp8_pair(code, code.shl(word, 8), from), code.getF16Type());
  const Values odd = gpu::unpack(code, widen_fp8_pair(code, word, from), code.getF16Type());
  return {even[0], odd[0], even[1], odd[1]};
}

}  // namespace

std::optional<Values> convert_natively(const Generation& generation, Code& code, const Values& values,
                                       Type from, Type to) {
  if (from.isF32() && generation.has_fp8(to))
    return in_fours(values,
                    [&](ArrayRef<Value> four) { return narrow_four(code, four, cast<FloatType>(to)); });
  if (generation.has_fp8(from) && to.isF32())
    return in_fours(values, [&](ArrayRef<Value> four) { return widen_four(code, four, from); });
  if (from.isFloat(8) && !isa<Float8E5M2FNUZType>(from) && to.isF16())
    return in_fours(values, [&](ArrayRef<Value> four) { return widen_four_to_halves(code, four, from); });
  if (from.isF32() && to.isFloat(16) && generation.cdna() == 4)
    return in_fours(values, [&](ArrayRef<Value> four) { return narrow_in_pairs(code, four, to); });
  return std::nullopt;
}

/// Both instructions flush subnormals, as NVIDIA's do.
Value special_function(Code& code, Operation* op, ValueRange operands) {
  const Type f32 = code.getF32Type();
  if (isa<math::RsqrtOp>(op)) return code.intrinsic("llvm.amdgcn.rsq", f32, operands);
  if (isa<math::Exp2Op>(op)) return code.intrinsic("llvm.amdgcn.exp2", f32, operands);
  if (!isa<math::ExpOp>(op)) return {};
  return code.intrinsic("llvm.amdgcn.exp2", f32,
                        code.binary<arith::MulFOp>(operands[0], code.real(f32, std::numbers::log2e)));
}

}  // namespace tilewright::compiler::amd
