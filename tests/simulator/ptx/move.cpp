// Moves, selections and conversions.
#include <algorithm>
#include <bit>
#include <cmath>

#include "tests/simulator/ptx/decoder.h"

namespace tilewright::simulator::ptx {
namespace {

Action decode_mov(Decoder& decoder) {
  const int bits = decoder.take_type().bits;
  const std::vector<Register> to = decoder.list(0);
  if (decoder.operand(1).name == "%clock") {
    // Time is not modelled, so any pause has ended by the next reading.
    return [to = to[0]](Warp& warp, Mask lanes) {
      thread_local std::uint32_t cycles = 0;
      cycles += 1U << 20;
      for_each_lane(lanes, [&](int lane) { warp[to][lane] = cycles; });
    };
  }
  const std::vector<Register> from = decoder.list(1);
  if (to.size() == 1 && from.size() == 1) {
    Instruction& instruction = decoder.instruction();
    if (!instruction.guard) instruction.copies_register = instruction.registers.size() == 2;
    return [to = to[0], from = from[0]](Warp& warp, Mask lanes) { warp.assign(to, warp[from], lanes); };
  }
  const Type part{bits / static_cast<int>(std::max(to.size(), from.size()))};
  return [=](Warp& warp, Mask lanes) {
    Row whole{};
    for (std::size_t i = 0; i < from.size(); ++i) {
      const Bits mask = from.size() == 1 ? ~Bits{0} : part.mask();
      for (int lane = 0; lane < warp_size; ++lane)
        whole[lane] |= (warp[from[i]][lane] & mask) << (i * part.bits);
    }
    for (const Register reg : to) {
      warp.assign(reg, whole, lanes);
      for (Bits& value : whole) value >>= part.bits;
    }
  };
}

/// An integer as a double that any narrower format rounds as it would the integer: lost bits set the last.
double sticky_double(const Type& type, Bits value) {
  const bool negative = (value & type.sign()) != 0;
  Bits size = negative ? -type.extend(value) : type.extend(value);
  if (size >> 53 != 0 && (size & 0x7ff) != 0) size = (size & ~Bits{0x7ff}) | 0x800;
  return negative ? -static_cast<double>(size) : static_cast<double>(size);
}

Bits saturated_integer(const Type& type, double whole) {
  if (std::isnan(whole)) return type.bits == 64 ? Bits{1} << 63 : 0;
  const Bits largest = type.is_signed ? type.sign() - 1 : type.mask();
  if (whole >= static_cast<double>(largest)) return largest;
  if (whole <= -static_cast<double>(type.sign())) return -type.sign();
  return whole < 0 ? -static_cast<Bits>(-whole) : static_cast<Bits>(whole);
}

/// A `cvt` with a float on at least one side.
class Conversion {
 public:
  Conversion(Decoder& decoder, const Type& to, const Type& from)
      : to_(to),
        from_(from),
        rounding_(decoder.take_rounding().value_or(Rounding::nearest_even)),
        integer_rounding_(decoder.take_any({"rni", "rzi", "rmi", "rpi"})),
        flushes_(decoder.take("ftz")),
        saturates_(decoder.take("sat")),
        stays_finite_(decoder.take("satfinite")),
        rectifies_(decoder.take("relu")) {
    if (!to.is_float && integer_rounding_ < 0) decoder.reject("it needs a rounding to integers");
    if ((to.is_float && to.bits == 8) || (from.is_float && from.bits == 8)) decoder.require_target(89);
  }

  [[gnu::noinline]] Bits operator()(Bits input) const {
    double value = from_.is_float ? from_.to_real(input) : sticky_double(from_, input);
    if (from_.format == &f32_format) value = flushed(value);
    if (integer_rounding_ >= 0) value = round_to_integer(value, static_cast<Rounding>(integer_rounding_));
    if (!to_.is_float) return saturated_integer(to_, value);
    if (saturates_) value = value > 0 ? std::min(value, 1.0) : 0;
    if (rectifies_ && value < 0) value = 0;
    if (to_.format == nullptr) return to_.from_real(value);
    if (to_.format == &f32_format) value = flushed(value);
    return Bits{to_.format->encode(value, rounding_, stays_finite_)} << (to_.bits - to_.format->bits());
  }

 private:
  double flushed(double value) const {
    return flushes_ && std::abs(value) < f32_format.smallest_normal() ? std::copysign(0.0, value) : value;
  }

  Type to_;
  Type from_;
  Rounding rounding_;
  int integer_rounding_;
  bool flushes_;
  bool saturates_;
  bool stays_finite_;
  bool rectifies_;
};

Action decode_convert(Decoder& decoder) {
  const Type to = decoder.take_type();
  const Type from = decoder.take_type();
  if (!to.is_float && !from.is_float) {
    if (!decoder.take("sat")) return lanewise<1>(decoder, [=](Bits a) { return to.extend(from.extend(a)); });
    return lanewise<1>(decoder, [=](Bits a) {
      const Bits value = from.extend(a);
      const bool negative = (a & from.sign()) != 0;
      if (to.extend(value) == value && ((value & to.sign()) != 0) == negative) return value;
      return saturated_integer(to, negative ? -INFINITY : INFINITY);
    });
  }
  const Conversion convert(decoder, to, from);
  if (to.count == 1) return lanewise<1>(decoder, convert);
  if (from.count == 1) {
    return lanewise<2>(decoder, [=](Bits high, Bits low) { return convert(high) << to.bits | convert(low); });
  }
  return lanewise<1>(decoder,
                     [=](Bits pair) { return convert(pair >> from.bits) << to.bits | convert(pair); });
}

Action decode_convert_address(Decoder& decoder) {
  const bool to_space = decoder.take("to");
  const Bits window = window_of(decoder.take_space());
  const Bits mask = decoder.take_type().mask();
  return lanewise<1>(decoder,
                     [=](Bits address) { return to_space ? address - window : (address & mask) + window; });
}

}  // namespace

Action decode_move(Decoder& decoder) {
  if (decoder.name() == "mov") return decode_mov(decoder);
  if (decoder.name() == "cvt") return decode_convert(decoder);
  if (decoder.name() == "cvta") return decode_convert_address(decoder);
  if (decoder.name() != "selp") return {};
  decoder.take_type();
  return lanewise<3>(decoder, [](Bits a, Bits b, Bits condition) { return (condition & 1) != 0 ? a : b; });
}

}  // namespace tilewright::simulator::ptx
