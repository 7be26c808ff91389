// Integer instructions and intrinsics. Where LLVM says "poison", every bit is set.
#include <algorithm>

#include "tests/simulator/amd/decoder.h"

namespace tilewright::simulator::amd {
namespace {

constexpr Bits poison_bits = ~Bits{0};
__extension__ using Wide = __int128;

/// Cuts the results down to `bits`.
template <typename Function, typename... Values>
Registers wrapping(Decoder& decoder, int bits, Function function, const Values&... values) {
  return decoder.map(
      [function, mask = low_bits(bits)](auto... x) { return static_cast<Bits>(function(x...)) & mask; },
      values...);
}

std::optional<Registers> binary(Decoder& decoder, std::string_view opcode) {
  const auto apply = [&](auto function) {
    const Value a = decoder.operand(), b = decoder.value(a.type);
    const int bits = a.type.bits;
    return wrapping(decoder, bits, [function, bits](Bits x, Bits y) { return function(x, y, bits); }, a, b);
  };
  if (opcode == "add") return apply([](Bits a, Bits b, int) { return a + b; });
  if (opcode == "sub") return apply([](Bits a, Bits b, int) { return a - b; });
  if (opcode == "mul") return apply([](Bits a, Bits b, int) { return a * b; });
  if (opcode == "and") return apply([](Bits a, Bits b, int) { return a & b; });
  if (opcode == "or") return apply([](Bits a, Bits b, int) { return a | b; });
  if (opcode == "xor") return apply([](Bits a, Bits b, int) { return a ^ b; });
  if (opcode == "shl")
    return apply([](Bits a, Bits b, Bits bits) { return b < bits ? a << b : poison_bits; });
  if (opcode == "lshr")
    return apply([](Bits a, Bits b, Bits bits) { return b < bits ? a >> b : poison_bits; });
  if (opcode == "ashr")
    return apply([](Bits a, Bits b, Bits bits) { return b < bits ? sign_extended(a, bits) >> b : -1; });
  if (opcode == "udiv") return apply([](Bits a, Bits b, int) { return b == 0 ? poison_bits : a / b; });
  if (opcode == "urem") return apply([](Bits a, Bits b, int) { return b == 0 ? poison_bits : a % b; });
  if (opcode != "sdiv" && opcode != "srem") return std::nullopt;
  return apply([divides = opcode == "sdiv"](Bits a, Bits b, int bits) -> Bits {
    if (b == 0) return poison_bits;
    if (b == low_bits(bits)) return divides ? -a : 0;
    const std::int64_t x = sign_extended(a, bits), y = sign_extended(b, bits);
    return divides ? x / y : x % y;
  });
}

/// Flipping this bit turns the signed order into the unsigned one.
Bits order_bias(bool is_signed, int bits) { return is_signed ? Bits{1} << (bits - 1) : 0; }

Registers compare(Decoder& decoder) {
  decoder.line().accept("samesign");
  const std::string_view predicate = decoder.line().take();
  Value a = decoder.operand(), b = decoder.value(a.type);
  if (predicate == "eq" || predicate == "ne")
    return decoder.map([negate = Bits{predicate == "ne"}](Bits x, Bits y) { return Bits{x == y} ^ negate; },
                       a, b);
  if (predicate.ends_with("gt") || predicate.ends_with("le")) std::swap(a, b);
  return decoder.map(
      [bias = order_bias(predicate[0] == 's', a.type.bits), negate = Bits{predicate.ends_with('e')}](
          Bits x, Bits y) { return Bits{(x ^ bias) < (y ^ bias)} ^ negate; },
      a, b);
}

Registers extreme(Decoder& decoder, std::string_view name, const Value& a, const Value& b) {
  return decoder.map([bias = order_bias(name[0] == 's', a.type.bits), is_max = name.substr(1, 3) == "max"](
                         Bits x, Bits y) { return ((x ^ bias) < (y ^ bias)) == is_max ? y : x; },
                     a, b);
}

/// The intrinsics that need the exact result: `sadd.sat`, `umul.with.overflow` and the like.
Registers exact(Decoder& decoder, const Call& call) {
  const int bits = call[0].type.bits;
  const bool is_signed = call.name[0] == 's';
  const Wide least = -static_cast<Wide>(order_bias(is_signed, bits));
  const Wide most = least + low_bits(bits);
  const auto result = [=, operation = call.name[1]](Bits a, Bits b) {
    const Wide x = is_signed ? Wide{sign_extended(a, bits)} : Wide{a};
    const Wide y = is_signed ? Wide{sign_extended(b, bits)} : Wide{b};
    Wide product = 0;
    if (operation == 'm' && __builtin_mul_overflow(x, y, &product)) return most + 1 + (a * b);
    return operation == 'm' ? product : operation == 'a' ? x + y : x - y;
  };
  if (call.name.substr(4).starts_with(".sat"))
    return wrapping(
        decoder, bits, [=](Bits a, Bits b) { return std::clamp(result(a, b), least, most); }, call[0],
        call[1]);
  const auto overflows = [=](Bits a, Bits b) { return result(a, b) < least || result(a, b) > most; };
  return {wrapping(decoder, bits, result, call[0], call[1])[0], decoder.map(overflows, call[0], call[1])[0]};
}

/// `v_perm_b32`: each byte of the selector picks one of eight bytes, a sign, or a constant.
Bits permute_bytes(Bits high, Bits low, Bits selector) {
  const Bits bytes = (high << 32) | low;
  Bits result = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    const Bits choice = selector >> shift & 0xff;
    Bits byte = choice == 12 ? 0 : 0xff;
    if (choice < 8) byte = bytes >> (8 * choice) & 0xff;
    if (choice >= 8 && choice < 12) byte = (bytes >> ((16 * (choice - 8)) + 15) & 1) * 0xff;
    result |= byte << shift;
  }
  return result;
}

Bits reversed(Bits value, int bits, int unit) {
  Bits result = 0;
  for (int at = 0; at < bits; at += unit) result = (result << unit) | (value >> at & low_bits(unit));
  return result;
}

}  // namespace

std::optional<Registers> integer_instruction(Decoder& decoder, std::string_view opcode) {
  if (opcode == "icmp") return compare(decoder);
  if (opcode == "select") {
    const Value condition = decoder.operand(), a = decoder.operand(), b = decoder.operand();
    return decoder.map([](Bits chooses, Bits x, Bits y) { return chooses != 0 ? x : y; }, condition, a, b);
  }
  if (opcode != "trunc" && opcode != "zext" && opcode != "sext" && opcode != "ptrtoint" &&
      opcode != "inttoptr")
    return binary(decoder, opcode);
  const Value from = decoder.operand();
  const int bits = decoder.line().type().bits;
  if (opcode == "sext")
    return wrapping(
        decoder, bits, [width = from.type.bits](Bits x) { return sign_extended(x, width); }, from);
  return bits >= from.type.bits ? from.registers : wrapping(decoder, bits, [](Bits x) { return x; }, from);
}

std::optional<Registers> integer_intrinsic(Decoder& decoder, const Call& call) {
  if (call.arguments.empty()) return std::nullopt;
  const int bits = call[0].type.bits;
  const auto unary = [&](Bits (*function)(Bits, int)) {
    return wrapping(decoder, bits, [=](Bits x) { return function(x, bits); }, call[0]);
  };
  for (const std::string_view name : {"smin", "smax", "umin", "umax"}) {
    if (call.is(name)) return extreme(decoder, name, call[0], call[1]);
  }
  for (const char* name : {"sadd", "uadd", "ssub", "usub", "smul.with", "umul.with"}) {
    if (call.is(name)) return exact(decoder, call);
  }
  if (call.is("abs")) return unary([](Bits x, int width) { return sign_extended(x, width) < 0 ? -x : x; });
  if (call.is("ctpop")) return unary([](Bits x, int) -> Bits { return std::popcount(x); });
  if (call.is("ctlz")) return unary([](Bits x, int width) -> Bits { return width - std::bit_width(x); });
  if (call.is("cttz"))
    return unary([](Bits x, int width) -> Bits { return std::min(std::countr_zero(x), width); });
  if (call.is("bswap")) return unary([](Bits x, int width) { return reversed(x, width, 8); });
  if (call.is("bitreverse")) return unary([](Bits x, int width) { return reversed(x, width, 1); });
  if (call.is("amdgcn.perm")) return decoder.map(permute_bytes, call[0], call[1], call[2]);
  if (call.is("scmp") || call.is("ucmp")) {
    const auto order = [bias = order_bias(call.is("scmp"), bits)](Bits x, Bits y) {
      return Bits{(x ^ bias) > (y ^ bias)} - Bits{(x ^ bias) < (y ^ bias)};
    };
    return wrapping(decoder, call.result.bits, order, call[0], call[1]);
  }
  if (!call.is("fshl") && !call.is("fshr")) return std::nullopt;
  const auto funnel = [bits, left = call.is("fshl")](Bits high, Bits low, Bits amount) {
    if (amount % bits == 0) return left ? high : low;
    const Bits up = left ? amount % bits : bits - (amount % bits);
    return (high << up) | (low >> (bits - up));
  };
  return wrapping(decoder, bits, funnel, call[0], call[1], call[2]);
}

}  // namespace tilewright::simulator::amd
