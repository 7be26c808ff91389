#include "compiler/nvidia/numbers.h"

#include <numbers>

#include "compiler/gpu/lowering/placement.h"
#include "compiler/nvidia/ptx.h"
#include "compiler/scalar/convert.h"

namespace tilewright::compiler::nvidia {
namespace {

Value compute(Code& code, std::string text, SmallVector<Value> inputs, Type result) {
  return Ptx{.text = std::move(text), .inputs = std::move(inputs), .results = {result}, .pure = true}.emit(
      code)[0];
}

std::string pair_type(Type type) {
  if (type.isFloat(8)) return isa<Float8E4M3FNType>(type) ? "e4m3x2" : "e5m2x2";
  return type.isF16() ? "f16x2" : "bf16x2";
}

Code::Values narrow_pair(Code& code, Value low, Value high, Type to) {
  const std::string text =
      (to.isFloat(8) ? "cvt.rn.satfinite." : "cvt.rn.") + pair_type(to) + ".f32 $0, $1, $2;";
  return gpu::unpack(
      code, compute(code, text, {high, low}, code.getIntegerType(2 * to.getIntOrFloatBitWidth())), to);
}

Code::Values widen_pair(Code& code, Value low, Value high, Type from, Type to) {
  const Value halves = fp8_pair_as_halves(code, gpu::pack(code, {low, high}).front(), from);
  Code::Values pair = gpu::unpack(code, halves, code.getF16Type());
  for (Value& value : pair) value = convert(code, value, code.getF16Type(), to);
  return pair;
}

/// Whether this is an i64 whose upper half is plainly zero.
bool is_widened_word(Value number) {
  auto masked = number.getDefiningOp<arith::AndIOp>();
  const std::optional<int64_t> bound = getConstantIntValue(masked ? masked.getRhs() : number);
  return number.getType().isInteger(64) && bound && llvm::isUInt<32>(*bound);
}

}  // namespace

Value fp8_pair_as_halves(Code& code, Value pair, Type from) {
  return compute(code, "cvt.rn.f16x2." + pair_type(from) + " $0, $1;", {pair}, code.getI32Type());
}

std::optional<Code::Values> convert_in_pairs(Code& code, const Code::Values& values, Type from, Type to) {
  const bool narrows = from.isF32() && to.isFloat() && !to.isF32();
  if (!narrows && !(from.isFloat(8) && (to.isF32() || to.isF16()))) return std::nullopt;
  Code::Values result;
  for (std::size_t i = 0; i < values.size(); i += 2) {
    const Value high = values[std::min(i + 1, values.size() - 1)];
    result.append(narrows ? narrow_pair(code, values[i], high, to)
                          : widen_pair(code, values[i], high, from, to));
  }
  result.truncate(values.size());
  return result;
}

/// Before Hopper, bf16 has only the fused form.
Value pair_arithmetic(Code& code, gpu::PairOperation operation, Type half, const Code::Values& words) {
  using enum gpu::PairOperation;
  constexpr int64_t both = 0x10001, sign = 0x8000;
  const int64_t one = (half.isF16() ? 0x3C00 : 0x3F80) | (operation == subtract ? sign : 0);
  Code::Values operands = words;
  if (operation == multiply) operands.push_back(code.i32(sign * both));
  if (operation == add || operation == subtract) operands = {words[1], code.i32(one * both), words[0]};
  return compute(code, "fma.rn." + pair_type(half) + " $0, $1, $2, $3;", operands, code.getI32Type());
}

/// ptxas joins the two only if at most one of the numbers is a constant.
Value mask_and_flip(Code& code, Value word, int64_t mask, int64_t bits) {
  return compute(code, "lop3.b32 $0, $1, $2, $3, 0x6A;", {word, code.i32(mask), code.i32(bits)},
                 code.getI32Type());
}

Value special_function(Code& code, Operation* op, ValueRange operands) {
  const auto approximate = [&](const std::string& name, Value x) {
    // Keeping subnormals would cost three more instructions.
    return compute(code, name + (name == "tanh" ? ".approx.f32" : ".approx.ftz.f32") + " $0, $1;", {x},
                   code.getF32Type());
  };
  if (isa<math::Exp2Op>(op)) return approximate("ex2", operands[0]);
  if (isa<math::ExpOp>(op)) {
    return approximate(
        "ex2", code.binary<arith::MulFOp>(operands[0], code.real(code.getF32Type(), std::numbers::log2e)));
  }
  if (isa<math::RsqrtOp>(op)) return approximate("rsqrt", operands[0]);
  auto quotient = dyn_cast<arith::DivFOp>(op);
  if (quotient && bitEnumContainsAll(quotient.getFastmath(), arith::FastMathFlags::arcp))
    return code.binary<arith::MulFOp>(operands[0], approximate("rcp", operands[1]));
  auto tanh = dyn_cast<math::TanhOp>(op);
  if (tanh && bitEnumContainsAll(tanh.getFastmath(), arith::FastMathFlags::afn))
    return approximate("tanh", operands[0]);
  // LLVM would go on in 64 bits with the halves of such a product, which takes an addition more for each.
  if (isa<arith::MulIOp>(op) && llvm::all_of(operands, is_widened_word) &&
      llvm::any_of(op->getUsers(), llvm::IsaPred<arith::ShRUIOp>)) {
    return compute(code, "mul.wide.u32 $0, $1, $2;",
                   {code.resize(operands[0], 32), code.resize(operands[1], 32)}, code.getI64Type());
  }
  return {};
}

Value warp_reduction(Code& code, Operation* op, Value value) {
  const StringRef kind = llvm::TypeSwitch<Operation*, StringRef>(op)
                             .Case([](arith::AddIOp) { return "add"; })
                             .Case([](arith::AndIOp) { return "and"; })
                             .Case([](arith::OrIOp) { return "or"; })
                             .Case([](arith::XOrIOp) { return "xor"; })
                             .Case([](arith::MaxUIOp) { return "umax"; })
                             .Case([](arith::MinUIOp) { return "umin"; })
                             .Case<arith::MaxSIOp, arith::MaxNumFOp>([](auto) { return "max"; })
                             .Case<arith::MinSIOp, arith::MinNumFOp>([](auto) { return "min"; })
                             .Default(StringRef());
  if (kind.empty() || value.getType().getIntOrFloatBitWidth() != 32) return {};
  const auto reduce = [&](Value word) {
    return code.intrinsic(("llvm.nvvm.redux.sync." + kind).str(), code.getI32Type(), {word, code.i32(-1)});
  };
  if (!value.getType().isF32()) return reduce(value);
  // Floats sort as integers once the negative ones are flipped. A NaN becomes the one that loses to all.
  const auto flip = [&](Value bits) {
    return code.bit_xor(bits, code.bit_and(code.binary<arith::ShRSIOp>(bits, 31), INT32_MAX));
  };
  const Value is_nan = arith::CmpFOp::create(code, arith::CmpFPredicate::UNO, value, value);
  const Value key = code.select(is_nan, code.i32(kind == "max" ? INT32_MIN : INT32_MAX),
                                flip(code.bitcast(value, code.getI32Type())));
  return code.bitcast(flip(reduce(key)), value.getType());
}

}  // namespace tilewright::compiler::nvidia
