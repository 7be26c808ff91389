// Floating-point arithmetic. The approximate instructions are computed as well as the host can.
#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <tuple>

#include "tests/simulator/ptx/decoder.h"

namespace tilewright::simulator::ptx {
namespace {

float as_float(Bits value) { return std::bit_cast<float>(static_cast<std::uint32_t>(value)); }
Bits bits_of(float value) { return std::isnan(value) ? 0x7fffffff : std::bit_cast<std::uint32_t>(value); }

/// An instruction's type, with the modifiers that apply to its inputs and its result.
struct Arithmetic {
  explicit Arithmetic(Decoder& decoder)
      : type(decoder.take_type()),
        rounding(decoder.take_rounding().value_or(Rounding::nearest_even)),
        flushes(decoder.take("ftz")),
        saturates(decoder.take("sat")),
        rectifies(decoder.take("relu")) {
    decoder.take_any({"approx", "full"});
    if (type.bits == 32 && type.count == 2) decoder.require_target(100);
  }

  bool is_plain_f32() const { return type.bits == 32 && type.count == 1 && !flushes && !saturates; }

  double flushed(double value) const {
    const bool tiny = flushes && type.format != nullptr && std::abs(value) < type.format->smallest_normal();
    return tiny ? std::copysign(0.0, value) : value;
  }

  double input(Bits value, int element) const {
    return flushed(type.to_real(value >> (element * type.bits)));
  }

  Bits output(double value, int element) const {
    if (saturates) value = value > 0 ? std::min(value, 1.0) : 0;
    if (rectifies && value < 0) value = 0;
    value = flushed(value);
    return (type.bits == 32 ? bits_of(static_cast<float>(value)) : type.from_real(value))
           << (element * type.bits);
  }

  Type type;
  Rounding rounding;
  bool flushes;
  bool saturates;
  bool rectifies;
};

Action with_rounding(Rounding rounding, Action action) {
  if (rounding == Rounding::nearest_even) return action;
  const int mode =
      std::array{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD}.at(static_cast<int>(rounding));
  return [mode, action = std::move(action)](Warp& warp, Mask lanes) {
    std::fesetround(mode);
    action(warp, lanes);
    std::fesetround(FE_TONEAREST);
  };
}

/// `function` takes floats or doubles. Narrower types go through double, which rounds them as if only once.
template <int Arity, typename Function>
Action compute(Decoder& decoder, Function function) {
  const Arithmetic how(decoder);
  if (how.is_plain_f32() && decoder.has_float_type()) {
    // Mixed precision: all inputs but the last have a second, narrow type.
    decoder.require_target(100);
    const Type narrow = decoder.take_type();
    return with_rounding(how.rounding, lanewise<Arity>(decoder, [=](auto... inputs) {
                           std::array<float, Arity> values{static_cast<float>(narrow.to_real(inputs))...};
                           values.back() = as_float(std::array{inputs...}.back());
                           return bits_of(std::apply(function, values));
                         }));
  }
  if (how.is_plain_f32()) {
    return with_rounding(how.rounding, lanewise<Arity>(decoder, [=](auto... inputs) {
                           return bits_of(function(as_float(inputs)...));
                         }));
  }
  const auto general = [=](auto... inputs) __attribute__((noinline)) {
    Bits result = 0;
    for (int i = 0; i < how.type.count; ++i) {
      result |= how.output(how.type.bits == 32 ? function(static_cast<float>(how.input(inputs, i))...)
                                               : function(how.input(inputs, i)...),
                           i);
    }
    return result;
  };
  return with_rounding(how.rounding, lanewise<Arity>(decoder, general));
}

Action decode_extreme(Decoder& decoder) {
  const bool spreads_nan = decoder.take("NaN");
  const auto extreme = [=, least = decoder.name() == "min"](auto a, auto b) {
    if (std::isunordered(a, b)) return std::isnan(a) == spreads_nan ? a : b;
    const bool less = a < b || (a == b && std::signbit(a));
    return less == least ? a : b;
  };
  if (decoder.operand_count() == 3) return compute<2>(decoder, extreme);
  decoder.require_target(100);
  return compute<3>(decoder, [=](auto a, auto b, auto c) { return extreme(extreme(a, b), c); });
}

Action decode_compare(Decoder& decoder) {
  // The bits of an entry are the answers for "less", "equal", "greater" and "unordered".
  constexpr std::array<Bits, 14> answers = {2, 5, 1, 3, 4, 6, 10, 13, 9, 11, 12, 14, 7, 8};
  const Bits answer = answers[decoder.take_one(
      {"eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu", "leu", "gtu", "geu", "num", "nan"})];
  const Arithmetic how(decoder);
  const auto compare = [=](auto a, auto b) {
    return answer >> (std::isunordered(a, b) ? 3 : Bits{a >= b} + Bits{a > b}) & 1;
  };
  return with_predicate_logic(decoder, how.type.count, [=](Row& result, const Row& a, const Row& b) {
    if (how.is_plain_f32()) {
      for (int lane = 0; lane < warp_size; ++lane)
        result[lane] = compare(as_float(a[lane]), as_float(b[lane]));
      return;
    }
    result.fill(0);
    for (int i = 0; i < how.type.count; ++i) {
      for (int lane = 0; lane < warp_size; ++lane) {
        result[lane] |= compare(how.input(a[lane], i), how.input(b[lane], i)) << i;
      }
    }
  });
}

Action decode_classify(Decoder& decoder) {
  const int test = decoder.take_one({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Type type = decoder.take_type();
  return lanewise<1>(decoder, [=](Bits a) {
    const int kind = type.bits == 32 ? std::fpclassify(as_float(a)) : std::fpclassify(type.to_real(a));
    const std::array answers = {
        kind != FP_INFINITE && kind != FP_NAN, kind == FP_INFINITE, kind != FP_NAN, kind == FP_NAN,
        kind == FP_NORMAL || kind == FP_ZERO,  kind == FP_SUBNORMAL};
    return Bits{answers[test]};
  });
}

Action decode_function(Decoder& decoder) {
  static const std::map<std::string_view, double (*)(double)> functions = {
      {"rcp", [](double x) { return 1 / x; }},         {"rsqrt", [](double x) { return 1 / std::sqrt(x); }},
      {"sqrt", [](double x) { return std::sqrt(x); }}, {"ex2", [](double x) { return std::exp2(x); }},
      {"lg2", [](double x) { return std::log2(x); }},  {"sin", [](double x) { return std::sin(x); }},
      {"cos", [](double x) { return std::cos(x); }},   {"tanh", [](double x) { return std::tanh(x); }}};
  const auto found = functions.find(decoder.name());
  if (found == functions.end()) return {};
  return compute<1>(decoder,
                    [function = found->second](auto x) { return static_cast<decltype(x)>(function(x)); });
}

}  // namespace

Action decode_floating(Decoder& decoder) {
  if (!decoder.has_float_type()) return {};
  const std::string_view name = decoder.name();
  if (name == "add") return compute<2>(decoder, std::plus());
  if (name == "sub") return compute<2>(decoder, std::minus());
  if (name == "mul") return compute<2>(decoder, std::multiplies());
  if (name == "div") return compute<2>(decoder, std::divides());
  if (name == "fma" || name == "mad") {
    return compute<3>(decoder, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
  }
  if (name == "neg") return compute<1>(decoder, std::negate());
  if (name == "abs") return compute<1>(decoder, [](auto a) { return std::abs(a); });
  if (name == "copysign") {
    const Bits sign = Bits{1} << (decoder.take_type().bits - 1);
    return lanewise<2>(decoder,
                       [=](Bits signed_like, Bits size) { return (signed_like & sign) | (size & ~sign); });
  }
  if (name == "min" || name == "max") return decode_extreme(decoder);
  if (name == "setp") return decode_compare(decoder);
  if (name == "testp") return decode_classify(decoder);
  return decode_function(decoder);
}

}  // namespace tilewright::simulator::ptx
