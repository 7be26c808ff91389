// Floating-point instructions and intrinsics, and conversions.
#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "tests/simulator/amd/decoder.h"

namespace tilewright::simulator::amd {
namespace {

/// Types other than f32 are worked in double, which holds their sums and products without a second rounding.
template <typename Function, typename... Rest>
Registers compute(Decoder& decoder, Function function, const Value& first, const Rest&... rest) {
  if (first.type.is_f32())
    return decoder.map([function](auto... x) { return bits_of(function(as_float(x)...)); }, first, rest...);
  return decoder.map(
      [function, type = first.type](auto... x) { return type.encode(function(type.decode(x)...)); }, first,
      rest...);
}

/// Passes over a NaN, and takes -0 to be below +0.
template <typename T>
T smaller(T a, T b) {
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
}

template <typename T>
T larger(T a, T b) {
  return -smaller(-a, -b);
}

Registers compare(Decoder& decoder) {
  // The place of a predicate has a bit for each outcome that satisfies it: equal, greater, less, unordered.
  constexpr std::array<std::string_view, 16> predicates = {"false", "oeq", "ogt", "oge", "olt", "ole",
                                                           "one",   "ord", "uno", "ueq", "ugt", "uge",
                                                           "ult",   "ule", "une", "true"};
  const auto* found = predicates.end();
  while (found == predicates.end()) found = std::ranges::find(predicates, decoder.line().take());
  const auto holds = [outcomes = static_cast<Bits>(found - predicates.begin())](auto x, auto y) -> Bits {
    return outcomes >> (x == y ? 0 : x > y ? 1 : x < y ? 2 : 3) & 1;
  };
  const Value a = decoder.operand(), b = decoder.value(a.type);
  if (a.type.is_f32())
    return decoder.map([holds](Bits x, Bits y) { return holds(as_float(x), as_float(y)); }, a, b);
  return decoder.map([holds, type = a.type](Bits x, Bits y) { return holds(type.decode(x), type.decode(y)); },
                     a, b);
}

/// What does not fit is poison, unless it saturates.
Registers to_integer(Decoder& decoder, const Value& from, int bits, bool is_signed, bool saturates) {
  const double end = std::ldexp(1.0, is_signed ? bits - 1 : bits);
  const Bits most = low_bits(is_signed ? bits - 1 : bits);
  return decoder.map(
      [=, type = from.type](Bits x) -> Bits {
        const double whole = std::trunc(type.decode(x));
        if (whole >= (is_signed ? -end : 0) && whole < end)
          return (whole < 0 ? -static_cast<Bits>(-whole) : static_cast<Bits>(whole)) & low_bits(bits);
        if (!saturates) return low_bits(bits);
        return std::isnan(whole) ? 0 : whole > 0 ? most : ~most & low_bits(bits);
      },
      from);
}

Registers from_integer(Decoder& decoder, const Value& from, const Type& to, bool is_signed) {
  return decoder.map(
      [=, bits = from.type.bits](Bits x) {
        const bool negative = is_signed && sign_extended(x, bits) < 0;
        Bits size = negative ? -x & low_bits(bits) : x;
        // What a double cannot hold is folded into one bit, so that there is only one rounding.
        if (to.format != nullptr && size >> 53 != 0 && (size & 0x7ff) != 0)
          size = (size & ~Bits{0x7ff}) | 0x800;
        return to.encode(negative ? -static_cast<double>(size) : static_cast<double>(size));
      },
      from);
}

Registers classify(Decoder& decoder, const Value& value, Bits classes) {
  const Type type = value.type;
  const double smallest_normal = type.format != nullptr ? type.format->smallest_normal() : 0x1p-1022;
  const int quiet_bit = (type.format != nullptr ? type.format->fraction_bits : 52) - 1;
  return decoder.map(
      [=](Bits bits) {
        const double x = type.decode(bits);
        if (std::isnan(x)) return classes >> (bits >> quiet_bit & 1) & 1;
        const int size = std::isinf(x) ? 3 : std::abs(x) >= smallest_normal ? 2 : x != 0 ? 1 : 0;
        return classes >> (std::signbit(x) ? 5 - size : 6 + size) & 1;
      },
      value);
}

std::optional<Registers> function_of_one(Decoder& decoder, const Call& call) {
  static const std::map<std::string_view, double (*)(double)> functions = {
      {"floor", [](double x) { return std::floor(x); }},
      {"ceil", [](double x) { return std::ceil(x); }},
      {"trunc", [](double x) { return std::trunc(x); }},
      {"round", [](double x) { return std::round(x); }},
      {"rint", [](double x) { return std::nearbyint(x); }},
      {"nearbyint", [](double x) { return std::nearbyint(x); }},
      {"roundeven", [](double x) { return std::nearbyint(x); }},
      {"canonicalize", [](double x) { return x; }},
      {"sqrt", [](double x) { return std::sqrt(x); }},
      {"exp", [](double x) { return std::exp(x); }},
      {"exp2", [](double x) { return std::exp2(x); }},
      {"log", [](double x) { return std::log(x); }},
      {"log2", [](double x) { return std::log2(x); }},
      {"amdgcn.exp2", [](double x) { return std::exp2(x); }},
      {"amdgcn.log", [](double x) { return std::log2(x); }},
      {"amdgcn.rcp", [](double x) { return 1 / x; }},
      {"amdgcn.rsq", [](double x) { return 1 / std::sqrt(x); }},
      {"amdgcn.sqrt", [](double x) { return std::sqrt(x); }},
      {"amdgcn.sin", [](double x) { return std::sin(2 * std::numbers::pi * (x - std::trunc(x))); }},
      {"amdgcn.cos", [](double x) { return std::cos(2 * std::numbers::pi * (x - std::trunc(x))); }},
  };
  const auto found = functions.find(call.name.substr(0, call.name.rfind('.')));
  if (found == functions.end()) return std::nullopt;
  // The bare f32 instructions of the transcendental unit take and give no subnormal numbers.
  const double least = call.is("amdgcn") && call.result.is_f32() ? f32_format.smallest_normal() : 0;
  const auto flushed = [least](double x) { return std::abs(x) < least ? std::copysign(0.0, x) : x; };
  return decoder.map([=, function = found->second, type = call.result](
                         Bits x) { return type.encode(flushed(function(flushed(type.decode(x))))); },
                     call[0]);
}

std::optional<Registers> convert_eight_bits(Decoder& decoder, const Call& call) {
  constexpr std::string_view prefix = "amdgcn.cvt.";
  if (!call.name.starts_with(prefix)) return std::nullopt;
  const std::string_view name = call.name.substr(prefix.size());
  const bool is_fp8 = name.find("fp8") != std::string_view::npos;
  const std::string kind = is_fp8 ? "fp8" : "bf8";
  const Format* format = &eight_bit_format(decoder.code.generation, is_fp8);
  const auto widen = [&](Bits byte) {
    decoder.require(Generation::gfx942);
    return decoder.map(
        [byte, table = format->table()](Bits x) { return bits_of(table[x >> (8 * byte) & 0xff]); },
        call[0])[0];
  };
  if (name == "f32." + kind) return Registers{widen(decoder.immediate(call[1]))};
  if (name == "pk.f32." + kind)
    return Registers{widen(2 * decoder.immediate(call[1])), widen((2 * decoder.immediate(call[1])) + 1)};
  if (name != "pk." + kind + ".f32") return std::nullopt;
  decoder.require(Generation::gfx942);
  // It does not saturate: that takes a mode bit, which kernels start without.
  return decoder.map(
      [format, shift = 16 * decoder.immediate(call[3])](Bits a, Bits b, Bits old) {
        const Bits pair = format->encode(as_float(a)) | (format->encode(as_float(b)) << 8);
        return (old & ~(Bits{0xffff} << shift)) | (pair << shift);
      },
      call[0], call[1], call[2]);
}

}  // namespace

std::optional<Registers> floating_instruction(Decoder& decoder, std::string_view opcode) {
  const auto binary = [&](auto function) {
    const Value a = decoder.operand(), b = decoder.value(a.type);
    return compute(decoder, function, a, b);
  };
  if (opcode == "fadd") return binary([](auto a, auto b) { return a + b; });
  if (opcode == "fsub") return binary([](auto a, auto b) { return a - b; });
  if (opcode == "fmul") return binary([](auto a, auto b) { return a * b; });
  if (opcode == "fdiv") return binary([](auto a, auto b) { return a / b; });
  if (opcode == "frem") return binary([](auto a, auto b) { return std::fmod(a, b); });
  if (opcode == "fcmp") return compare(decoder);
  if (opcode == "fneg") {
    const Value a = decoder.operand();
    return decoder.map([sign = Bits{1} << (a.type.bits - 1)](Bits x) { return x ^ sign; }, a);
  }
  if (!opcode.starts_with("fp") && !opcode.ends_with("tofp")) return std::nullopt;
  const Value from = decoder.operand();
  const Type to = decoder.line().type();
  if (!from.type.is_floating) return from_integer(decoder, from, to, opcode == "sitofp");
  if (!to.is_floating) return to_integer(decoder, from, to.bits, opcode == "fptosi", false);
  return decoder.map([to, type = from.type](Bits x) { return to.encode(type.decode(x)); }, from);
}

std::optional<Registers> floating_intrinsic(Decoder& decoder, const Call& call) {
  if (call.is("fma") || call.is("fmuladd"))
    return compute(
        decoder, [](auto a, auto b, auto c) { return std::fma(a, b, c); }, call[0], call[1], call[2]);
  if (call.is("minnum") || call.is("minimumnum"))
    return compute(decoder, [](auto a, auto b) { return smaller(a, b); }, call[0], call[1]);
  if (call.is("maxnum") || call.is("maximumnum"))
    return compute(decoder, [](auto a, auto b) { return larger(a, b); }, call[0], call[1]);
  if (call.is("minimum") || call.is("maximum")) {
    const auto extreme = [is_max = call.is("maximum")](auto a, auto b) {
      return std::isunordered(a, b) ? a + b : is_max ? larger(a, b) : smaller(a, b);
    };
    return compute(decoder, extreme, call[0], call[1]);
  }
  if (call.is("amdgcn.fmed3")) {
    const auto median = [](auto a, auto b, auto c) {
      if (std::isunordered(a, b) || std::isnan(c)) return smaller(smaller(a, b), c);
      return larger(smaller(a, b), smaller(larger(a, b), c));
    };
    return compute(decoder, median, call[0], call[1], call[2]);
  }
  if (call.is("fabs") || call.is("copysign")) {
    return decoder.map(
        [size = low_bits(call.result.bits - 1)](Bits x, Bits sign) { return (x & size) | (sign & ~size); },
        call[0], call.is("fabs") ? decoder.constant(0) : call[1]);
  }
  if (call.is("ldexp")) {
    return decoder.map(
        [type = call.result, bits = call[1].type.bits](Bits x, Bits power) {
          return type.encode(std::ldexp(type.decode(x), static_cast<int>(sign_extended(power, bits))));
        },
        call[0], call[1]);
  }
  if (call.is("fptosi.sat") || call.is("fptoui.sat"))
    return to_integer(decoder, call[0], call.result.bits, call.is("fptosi"), true);
  if (call.is("is.fpclass") || call.is("amdgcn.class"))
    return classify(decoder, call[0], decoder.immediate(call[1]));
  if (std::optional<Registers> converted = convert_eight_bits(decoder, call)) return converted;
  return function_of_one(decoder, call);
}

}  // namespace tilewright::simulator::amd
