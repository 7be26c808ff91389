// Conversions and arithmetic that give two 16-bit floats at once, as dequantising weights needs.
#include "compiler/gpu/analysis/value_range.h"
#include "compiler/gpu/lowering/lowering.h"

namespace tilewright::compiler::gpu {
namespace {

constexpr int64_t both_halves = 0x10001;

/// The earliest value, and the place in it, from which shifts, masks and resizes took these low bits.
std::pair<Value, int64_t> source_of_bits(Value value, int64_t width) {
  for (int64_t shift = 0;;) {
    Operation* op = value.getDefiningOp();
    if (op == nullptr || op->getNumOperands() == 0) return {value, shift};
    const std::optional<int64_t> number = getConstantIntValue(op->getOperands().back());
    const bool shifts = number && isa<arith::ShRSIOp, arith::ShRUIOp>(op);
    const bool keeps =
        isa<arith::TruncIOp, arith::ExtSIOp, arith::ExtUIOp>(op) ||
        (number && isa<arith::AndIOp>(op) && llvm::countr_one<uint64_t>(*number) >= shift + width);
    const int64_t next = shift + (shifts ? *number : 0);
    if (!(shifts || keeps) || next + width > op->getOperand(0).getType().getIntOrFloatBitWidth())
      return {value, shift};
    value = op->getOperand(0);
    shift = next;
  }
}

/// Two values that lie 16 bits apart in one word: each is ((word >> shift) & mask) ^ flipped.
struct Fields {
  Value word;
  int64_t shift, mask, flipped = 0;
};

std::optional<Fields> fields_of(Value low, Value high) {
  Operation *first = low.getDefiningOp(), *second = high.getDefiningOp();
  if (!isa_and_present<arith::AndIOp, arith::XOrIOp>(first) || second == nullptr ||
      first->getName() != second->getName())
    return std::nullopt;
  const std::optional<int64_t> number = getConstantIntValue(first->getOperand(1));
  if (!number || number != getConstantIntValue(second->getOperand(1)) || !llvm::isUInt<15>(*number))
    return std::nullopt;
  const Value left = first->getOperand(0), right = second->getOperand(0);
  if (isa<arith::XOrIOp>(first)) {
    std::optional<Fields> fields = fields_of(left, right);
    if (fields) fields->flipped ^= *number;
    return fields;
  }
  const int width = llvm::bit_width<uint64_t>(*number);
  const auto [word, shift] = source_of_bits(left, width);
  const bool are_apart =
      word.getType().isInteger(32) && source_of_bits(right, width) == std::pair(word, shift + 16);
  return are_apart ? std::optional(Fields{word, shift, *number}) : std::nullopt;
}

/// `addend` plus each, in the halves of a word.
Value both(Code& code, Instructions& target, Value low, Value high, int64_t addend) {
  const std::optional<Fields> fields = fields_of(low, high);
  if (fields && ((fields->mask | fields->flipped) & addend) == 0) {
    const Value word = target.mask_and_flip(code.shr(fields->word, fields->shift), fields->mask * both_halves,
                                            (fields->flipped | addend) * both_halves);
    if (word) return word;
  }
  return code.add(code.add(code.shl(code.resize(high, 32), 16), code.resize(low, 32)), addend * both_halves);
}

std::optional<PairOperation> pair_operation_of(Operation* op) {
  if (isa<arith::AddFOp>(op)) return PairOperation::add;
  if (isa<arith::SubFOp>(op)) return PairOperation::subtract;
  if (isa<arith::MulFOp>(op)) return PairOperation::multiply;
  auto fused = dyn_cast<math::FmaOp>(op);
  if (fused && bitEnumContainsAll(fused.getFastmath(), arith::FastMathFlags::contract))
    return PairOperation::multiply_add;
  return std::nullopt;
}

}  // namespace

SmallVector<int> Lowering::in_pairs(Value value) {
  const Digits digits = tile::is_tile(value) ? layout_of(value).registers() : Digits();
  const auto run =
      llvm::find_if(digits, [](const Digit& digit) { return digit.stride == 1 && digit.size % 2 == 0; });
  if (run == digits.end() || run == digits.begin()) return llvm::to_vector(llvm::seq<int>(count_of(digits)));
  SmallVector<int> order;
  for (const auto& pair : Registers(tile::tile_type(value)).runs(run->axis, 2)) order.append(pair);
  return order;
}

/// An f32 has over twice the digits of a half, so rounding to it first changes no sum or product of two.
std::optional<Values> Lowering::compute_in_pairs(const Values& values, Type half) {
  Operation* first = values.front().getDefiningOp();
  const auto is_of_halves = [&](Value value) {
    Operation* op = value.getDefiningOp();
    return op != nullptr && op->getName() == first->getName() &&
           llvm::all_of(op->getOperands(),
                        [&](Value operand) { return widened_.lookup(operand).second == half; });
  };
  if (values.size() % 2 != 0 || first == nullptr) return std::nullopt;
  const std::optional<PairOperation> operation = pair_operation_of(first);
  if (!operation || !llvm::all_of(values, is_of_halves)) return std::nullopt;
  Values results;
  for (std::size_t i = 0; i < values.size(); i += 2) {
    Values words;
    for (unsigned side = 0; side < first->getNumOperands(); ++side) {
      const auto narrow = [&](Value value) {
        return widened_.at(value.getDefiningOp()->getOperand(side)).first;
      };
      const Values halves = {narrow(values[i]), narrow(values[i + 1])};
      // As a vector, one half twice costs nothing: the instruction itself can repeat it.
      words.push_back(halves[0] == halves[1]
                          ? LLVM::BitcastOp::create(code_, code_.getI32Type(), join_words(code_, halves))
                          : pack(code_, halves).front());
    }
    const Value word = target_->pair_arithmetic(*operation, half, words);
    if (!word) return std::nullopt;
    results.append(unpack(code_, word, half));
  }
  return results;
}

/// From 2^digits on, a half counts in ones. So adding an integer to its bits adds it to its value, and one
/// subtraction then leaves the integer. A zero point goes into what is subtracted, once for all that share
/// it.
std::optional<Values> Lowering::small_integers_in_pairs(tile::CastOp cast, const Values& values) {
  const Type from = getElementTypeOrSelf(cast.getSource()), half = getElementTypeOrSelf(cast.getType());
  if (!from.isInteger() || from.isInteger(1) || !half.isFloat(16) || values.size() % 2 != 0)
    return std::nullopt;
  const int digits = half.isF16() ? 10 : 7, bias = half.isF16() ? 15 : 127;
  const std::optional<ValueBounds> bounds = bounds_of(cast.getSource());
  const int64_t lift = bounds ? std::max<int64_t>(-bounds->least, 0) : 0;
  if (!bounds || std::max<int64_t>(bounds->greatest, 0) + lift >= 1 << digits) return std::nullopt;
  const auto fits = [&](Value integers) {
    const std::optional<ValueBounds> own = bounds_of(integers);
    return own && own->least >= 0 && own->greatest < 1 << digits;
  };
  auto difference = cast.getSource().getDefiningOp<arith::SubIOp>();
  const bool has_zero_point = difference && fits(difference.getLhs()) && fits(difference.getRhs());
  const SmallVector<int> order = in_pairs(cast);
  const Values codes = has_zero_point ? gather(threads_.held(difference.getLhs()), order) : values;
  const Values points = has_zero_point ? gather(threads_.held(difference.getRhs()), order) : Values();
  const int64_t zero = (int64_t{bias + digits} << digits) + (has_zero_point ? 0 : lift);
  Values results;
  for (std::size_t i = 0; i < values.size(); i += 2) {
    const Value lifted = both(code_, *target_, codes[i], codes[i + 1], zero);
    const Value base = has_zero_point ? both(code_, *target_, points[i], points[i + 1], zero)
                                      : code_.i32(zero * both_halves);
    const Value word = target_->pair_arithmetic(PairOperation::subtract, half, {lifted, base});
    if (!word) return std::nullopt;
    results.append(unpack(code_, word, half));
  }
  return results;
}

/// With its sign at the top and its other bits about the point, a code is its value over 2^(bias - 1).
std::optional<Values> Lowering::e2m1_in_pairs(tile::WidenE2m1Op widen, Type half, ArrayRef<int> order) {
  if (!half.isFloat(16) || order.size() % 2 != 0) return std::nullopt;
  const Values bytes = gather(threads_.held(widen.getSource()), order);
  const Value factor = code_.i32((half.isF16() ? 0x7400 : 0x7E80) * both_halves);
  Values results;
  for (std::size_t i = 0; i < bytes.size(); i += 2) {
    const Value low = code_.bit_and(bytes[i], 15), high = code_.bit_and(bytes[i + 1], 15);
    const std::optional<Fields> fields = fields_of(low, high);
    // The high half of a byte needs no shift of its own.
    const int64_t place = fields ? fields->shift & 4 : 0;
    const Value codes =
        fields ? code_.bit_and(code_.shr(fields->word, fields->shift - place), 15 * both_halves << place)
               : both(code_, *target_, low, high, 0);
    // In a bf16 the two copies do not meet, so one multiplication makes both.
    const Value copies = half.isF16()
                             ? code_.bit_or(code_.shl(codes, 12 - place), code_.shl(codes, 9 - place))
                             : code_.mul(codes, ((1 << 12) + (1 << 6)) >> place);
    const Value tiny = code_.bit_and(copies, (half.isF16() ? 0x8E00 : 0x81C0) * both_halves);
    const Value word = target_->pair_arithmetic(PairOperation::multiply, half, {tiny, factor});
    if (!word) return std::nullopt;
    results.append(unpack(code_, word, half));
  }
  return results;
}

}  // namespace tilewright::compiler::gpu
