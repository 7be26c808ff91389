// Integer arithmetic, bit manipulation and logic.
#include <algorithm>
#include <bit>

#include "tests/simulator/ptx/decoder.h"

namespace tilewright::simulator::ptx {
namespace {

__extension__ using Wide = __int128;

Bits low_ones(Bits count) { return count >= 64 ? ~Bits{0} : (Bits{1} << count) - 1; }

Wide widen(const Type& type, Bits value) {
  return type.is_signed ? Wide{static_cast<std::int64_t>(type.extend(value))} : Wide{type.extend(value)};
}

template <typename Function>
Action on_elements(Decoder& decoder, const Type& type, Function function) {
  if (type.count == 1) return lanewise<2>(decoder, function);
  decoder.require_target(90);
  return lanewise<2>(
      decoder, [=](Bits a, Bits b) { return (function(a, b) & 0xffff) | function(a >> 16, b >> 16) << 16; });
}

Action decode_add(Decoder& decoder) {
  const Type type = decoder.take_type();
  const bool subtracts = decoder.name() == "sub";
  if (decoder.take("sat")) {
    return lanewise<2>(decoder, [=](Bits a, Bits b) {
      const Wide sum = widen(type, a) + (subtracts ? -widen(type, b) : widen(type, b));
      return static_cast<Bits>(std::clamp<Wide>(sum, INT32_MIN, INT32_MAX));
    });
  }
  if (subtracts) return lanewise<2>(decoder, [](Bits a, Bits b) { return a - b; });
  return on_elements(decoder, type, [](Bits a, Bits b) { return a + b; });
}

Action decode_multiply(Decoder& decoder) {
  const bool high = decoder.take_one({"lo", "wide", "hi"}) == 2;
  const Type type = decoder.take_type();
  const auto finish = [&](auto product) {
    if (decoder.name() == "mul") return lanewise<2>(decoder, product);
    return lanewise<3>(decoder, [=](Bits a, Bits b, Bits c) { return product(a, b) + c; });
  };
  if (!high) return finish([=](Bits a, Bits b) { return type.extend(a) * type.extend(b); });
  return finish([=](Bits a, Bits b) {
    __extension__ using UnsignedWide = unsigned __int128;
    return static_cast<Bits>(static_cast<UnsignedWide>(widen(type, a)) * widen(type, b) >> type.bits);
  });
}

Action decode_divide(Decoder& decoder) {
  const Type type = decoder.take_type();
  return lanewise<2>(decoder, [=, remainder = decoder.name() == "rem"](Bits a, Bits b) {
    if (type.extend(b) == 0) return ~Bits{0};  // The ISA leaves this open; it is what the hardware gives.
    return static_cast<Bits>(remainder ? widen(type, a) % widen(type, b) : widen(type, a) / widen(type, b));
  });
}

Action decode_extreme(Decoder& decoder) {
  const Type type = decoder.take_type();
  const bool relu = decoder.take("relu");
  return on_elements(decoder, type, [=, least = decoder.name() == "min"](Bits a, Bits b) {
    const Bits chosen = (type.key(a) < type.key(b)) == least ? a : b;
    return relu && (chosen & type.sign()) != 0 ? 0 : chosen;
  });
}

Action decode_compare(Decoder& decoder) {
  // Bit 0 of an entry is the answer for "less", bit 1 for "equal" and bit 2 for "greater".
  constexpr std::array<Bits, 10> answers = {2, 5, 1, 3, 4, 6, 1, 3, 4, 6};
  const Bits answer = answers[decoder.take_one({"eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs"})];
  const Type type = decoder.take_type();
  return with_predicate_logic(decoder, 1, [=](Row& result, const Row& a, const Row& b) {
    for (int lane = 0; lane < warp_size; ++lane) {
      const Bits left = type.key(a[lane]);
      const Bits right = type.key(b[lane]);
      result[lane] = answer >> (Bits{left >= right} + Bits{left > right}) & 1;
    }
  });
}

Action decode_shift(Decoder& decoder) {
  const Type type = decoder.take_type();
  if (decoder.name() == "shl") {
    return lanewise<2>(decoder, [](Bits a, std::uint32_t count) { return count >= 64 ? 0 : a << count; });
  }
  return lanewise<2>(decoder, [=](Bits a, std::uint32_t count) {
    const Bits fill = (a & type.sign()) != 0 ? ~Bits{0} : 0;
    return count >= 64 ? fill : ((type.extend(a) ^ fill) >> count) ^ fill;
  });
}

Action decode_funnel_shift(Decoder& decoder) {
  const bool left = decoder.take_one({"l", "r"}) == 0;
  const bool clamps = decoder.take_one({"clamp", "wrap"}) == 0;
  decoder.take_one({"b32"});
  return lanewise<3>(decoder, [=](std::uint32_t low, Bits high, std::uint32_t count) {
    count = clamps ? std::min(count, 32U) : count % 32;
    return (high << 32 | low) >> (left ? 32 - count : count);
  });
}

Action decode_extract(Decoder& decoder) {
  const Type type = decoder.take_type();
  return lanewise<3>(decoder, [=](Bits a, std::uint8_t first, std::uint8_t length) {
    const int taken = std::clamp(type.bits - first, 0, int{length});
    const bool negative =
        type.is_signed && length > 0 && (a >> (std::min(first + length, type.bits) - 1) & 1) != 0;
    return (a >> (first % 64) & low_ones(taken)) | (negative ? ~low_ones(taken) : 0);
  });
}

Action decode_insert(Decoder& decoder) {
  decoder.take_type();
  return lanewise<4>(decoder, [](Bits field, Bits into, std::uint8_t first, std::uint8_t length) {
    if (first >= 64) return into;
    return (into & ~(low_ones(length) << first)) | (field & low_ones(length)) << first;
  });
}

Action decode_permute(Decoder& decoder) {
  // Each mode stands for four selectors, of which the two low bits of the operand pick one.
  static constexpr std::array<Bits, 6> selectors = {0x6543'5432'4321'3210, 0x0123'7012'6701'5670,
                                                    0x3333'2222'1111'0000, 0x3333'3222'3211'3210,
                                                    0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
  const int mode = decoder.take_any({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  decoder.take_one({"b32"});
  return lanewise<3>(decoder, [=](std::uint32_t low, Bits high, Bits selector) {
    if (mode >= 0) selector = selectors[mode] >> (16 * (selector % 4));
    Bits result = 0;
    for (int i = 0; i < 4; ++i, selector >>= 4) {
      const Bits byte = (high << 32 | low) >> (8 * (selector % 8)) & 0xff;
      result |= ((selector & 8) != 0 ? (byte >> 7) * 0xff : byte) << (8 * i);
    }
    return result;
  });
}

Action decode_table_logic(Decoder& decoder) {
  decoder.take_one({"b32"});
  return lanewise<4>(decoder, [](Bits a, Bits b, Bits c, Bits table) {
    Bits result = 0;
    for (int row = 0; row < 8; ++row) {
      const Bits matches = ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
      result |= matches & -(table >> row & 1);
    }
    return result;
  });
}

Action decode_byte_dot(Decoder& decoder) {
  const bool left_signed = decoder.take_type().is_signed;
  const Type left{8, 1, left_signed};
  const Type right{8, 1, decoder.take_type().is_signed};
  return lanewise<3>(decoder, [=](Bits a, Bits b, Bits sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += left.extend(a >> shift) * right.extend(b >> shift);
    return sum;
  });
}

Action decode_field_mask(Decoder& decoder) {
  const bool clamps = decoder.take_one({"clamp", "wrap"}) == 0;
  const Type type = decoder.take_type();
  const auto limited = [=](std::uint32_t count) { return clamps ? std::min(count, 32U) : count % 32; };
  if (decoder.name() == "bmsk") {
    return lanewise<2>(decoder,
                       [=](Bits first, Bits length) { return low_ones(limited(length)) << limited(first); });
  }
  return lanewise<2>(decoder, [=](Bits a, Bits length) {
    return limited(length) == 0 ? 0 : Type{static_cast<int>(limited(length)), 1, type.is_signed}.extend(a);
  });
}

Action decode_unary(Decoder& decoder) {
  const std::string_view name = decoder.name();
  const Type type = decoder.take_type();
  if (name == "not") return lanewise<1>(decoder, [](Bits a) { return ~a; });
  if (name == "neg") return lanewise<1>(decoder, [](Bits a) { return -a; });
  std::function<Bits(Bits)> rare;
  if (name == "abs") rare = [=](Bits a) { return (a & type.sign()) != 0 ? -a : a; };
  if (name == "cnot") rare = [=](Bits a) { return type.extend(a) == 0; };
  if (name == "popc") rare = [=](Bits a) { return std::popcount(a & type.mask()); };
  if (name == "clz") rare = [=](Bits a) { return type.bits - std::bit_width(a & type.mask()); };
  if (name == "brev") {
    rare = [=](Bits a) {
      Bits reversed = 0;
      for (int i = 0; i < type.bits; ++i) reversed = reversed << 1 | (a >> i & 1);
      return reversed;
    };
  }
  if (name == "bfind") {
    rare = [=, as_shift = decoder.take("shiftamt")](Bits a) -> Bits {
      const Bits width = std::bit_width(((a & type.sign()) != 0 ? ~a : a) & type.mask());
      return as_shift && width > 0 ? type.bits - width : width - 1;
    };
  }
  return lanewise<1>(decoder, rare);
}

Action decode_logic(Decoder& decoder) {
  decoder.take_type();
  if (decoder.name() == "and") return lanewise<2>(decoder, std::bit_and<Bits>());
  if (decoder.name() == "or") return lanewise<2>(decoder, std::bit_or<Bits>());
  return lanewise<2>(decoder, std::bit_xor<Bits>());
}

}  // namespace

Action with_predicate_logic(Decoder& decoder, int elements,
                            std::function<void(Row&, const Row&, const Row&)> compare) {
  const int logic = decoder.take_any({"and", "or", "xor"});
  const std::vector<Register> results = decoder.list(0);
  const Register a = decoder.reg(1);
  const Register b = decoder.reg(2);
  const Register other = logic < 0 ? 0 : decoder.reg({.name = decoder.operand(3).name});
  const Bits flip = logic >= 0 && decoder.operand(3).negated ? 1 : 0;
  return [=, compare = std::move(compare)](Warp& warp, Mask lanes) {
    Row outcome;
    compare(outcome, warp[a], warp[b]);
    if (logic < 0 && results.size() == 1) return warp.assign(results[0], outcome, lanes);
    for_each_lane(lanes, [&](int lane) {
      const Bits c = warp[other][lane] ^ flip;
      // The second result is the second element's answer, or else the complement of the first.
      const std::array<Bits, 2> answers = {outcome[lane],
                                           elements == 2 ? outcome[lane] >> 1 : ~outcome[lane]};
      for (std::size_t i = 0; i < results.size(); ++i) {
        const std::array<Bits, 4> combined = {answers[i], answers[i] & c, answers[i] | c, answers[i] ^ c};
        warp[results[i]][lane] = combined[logic + 1];
      }
    });
  };
}

Action decode_integer(Decoder& decoder) {
  static const std::map<std::string_view, Action (*)(Decoder&)> instructions = {
      {"add", decode_add},          {"sub", decode_add},          {"mul", decode_multiply},
      {"mad", decode_multiply},     {"div", decode_divide},       {"rem", decode_divide},
      {"min", decode_extreme},      {"max", decode_extreme},      {"setp", decode_compare},
      {"shl", decode_shift},        {"shr", decode_shift},        {"shf", decode_funnel_shift},
      {"bfe", decode_extract},      {"bfi", decode_insert},       {"prmt", decode_permute},
      {"dp4a", decode_byte_dot},    {"lop3", decode_table_logic}, {"bmsk", decode_field_mask},
      {"szext", decode_field_mask}, {"not", decode_unary},        {"neg", decode_unary},
      {"abs", decode_unary},        {"cnot", decode_unary},       {"popc", decode_unary},
      {"clz", decode_unary},        {"brev", decode_unary},       {"bfind", decode_unary},
      {"and", decode_logic},        {"or", decode_logic},         {"xor", decode_logic}};
  const auto found = instructions.find(decoder.name());
  return found == instructions.end() ? Action() : found->second(decoder);
}

}  // namespace tilewright::simulator::ptx
