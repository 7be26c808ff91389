// What the instruction families use to turn a statement into an action.
#pragma once

#include <initializer_list>
#include <map>
#include <string_view>
#include <unordered_map>

#include "tests/simulator/numbers.h"
#include "tests/simulator/ptx/code.h"
#include "tests/simulator/ptx/warp.h"

namespace tilewright::simulator::ptx {

struct Type {
  int bits = 0;   ///< Of one element.
  int count = 1;  ///< 2 for a packed type.
  bool is_signed = false;
  bool is_float = false;
  const Format* format = nullptr;  ///< Of a float other than f64.

  Bits mask() const { return ~Bits{0} >> (64 - bits); }
  Bits sign() const { return is_signed ? Bits{1} << (bits - 1) : 0; }
  /// The first element, extended to 64 bits.
  Bits extend(Bits value) const { return ((value & mask()) ^ sign()) - sign(); }
  /// A number whose unsigned order is the order of the integer `value`.
  Bits key(Bits value) const { return (value & mask()) ^ sign(); }
  double to_real(Bits value) const;
  Bits from_real(double value) const;
};

struct Address {
  Space space;
  Register base;
  Bits offset;

  Bits of(Warp& warp, int lane) const { return warp[base][lane] + offset; }
};

struct Symbol {
  Space space;
  Bits address;
};

/// The names of a module, and the registers that they have been given so far.
struct Names {
  const Module& module;
  Code& code;
  std::map<std::pair<int, std::string>, Symbol> symbols;  ///< By scope and name.
  std::vector<std::unordered_map<std::string, Register>> registers;
  std::unordered_map<Bits, Register> constants;
};

class Decoder {
 public:
  Decoder(Names& names, const Statement& statement);
  /// Throws `Unsupported` unless some family knows the instruction and every modifier of it.
  Instruction decode();

  std::string_view name() const { return name_; }
  Instruction& instruction() { return instruction_; }
  [[noreturn]] void reject(std::string_view why) const;
  void require_target(int oldest) const;
  /// For the instructions that only sm_90a has.
  void require_hopper() const;

  // Modifiers are used up as they are taken.
  bool take(std::string_view modifier);
  /// The index of the choice that is present, or -1.
  int take_any(std::initializer_list<std::string_view> choices);
  int take_one(std::initializer_list<std::string_view> choices);
  /// The first modifier that starts so, or nothing.
  std::string take_prefixed(std::string_view prefix);
  Type take_type();
  bool has_float_type() const;
  Space take_space();
  /// Memory is sequentially consistent here. Says whether the access is one that threads synchronise with.
  bool take_ordering();
  std::optional<Rounding> take_rounding();

  std::size_t operand_count() const { return statement_.operands.size(); }
  const Operand& operand(std::size_t index) const;
  Register reg(std::size_t index) { return reg(operand(index)); }
  Register reg(const Operand& operand);
  /// The members of a list, or a lone register.
  std::vector<Register> list(std::size_t index) { return list(operand(index)); }
  std::vector<Register> list(const Operand& operand);
  std::vector<Register> list(std::size_t index, std::size_t expected);
  Register constant(Bits value);
  /// Where a result that nobody wants goes.
  Register sink();
  Bits number(std::size_t index) const;
  Address address(std::size_t index, Space space);
  std::optional<Symbol> symbol(const std::string& name) const;
  int label(std::size_t index) const;
  /// The instruction waits for every lane of the warp that has not exited.
  void require_whole_warp() { instruction_.members = constant(all_lanes); }

 private:
  Register named_register(const std::string& name);

  Names& names_;
  const Statement& statement_;
  std::string_view name_;
  std::vector<std::string_view> modifiers_;
  Instruction instruction_;
};

// Each family returns nothing for an instruction that is not its own.
Action decode_integer(Decoder& decoder);
Action decode_floating(Decoder& decoder);
Action decode_move(Decoder& decoder);
Action decode_memory(Decoder& decoder);
Action decode_cluster(Decoder& decoder);
Action decode_control(Decoder& decoder);
Action decode_mbarrier(Decoder& decoder);
Action decode_copy(Decoder& decoder);
Action decode_device_map(Decoder& decoder);
Action decode_matrix(Decoder& decoder);
Action decode_wgmma(Decoder& decoder);

/// Finishes a `setp` whose comparison `compare` leaves in its first argument, one bit for each element.
Action with_predicate_logic(Decoder& decoder, int elements,
                            std::function<void(Row&, const Row&, const Row&)> compare);

/// Operand 0 becomes `function` of the operands after it. It is called for idle lanes too, so it must be
/// total.
template <int Arity, typename Function>
Action lanewise(Decoder& decoder, Function function) {
  if (decoder.operand_count() != Arity + 1) decoder.reject("wrong number of operands");
  std::array<Register, Arity + 1> registers;
  for (int i = 0; i <= Arity; ++i) registers[i] = decoder.reg(i);
  return [=](Warp& warp, Mask lanes) {
    Row result;
    [&]<std::size_t... Index>(std::index_sequence<Index...>) {
      const std::array<const Bits*, Arity> inputs{warp[registers[Index + 1]].data()...};
      for (int lane = 0; lane < warp_size; ++lane) result[lane] = function(inputs[Index][lane]...);
    }(std::make_index_sequence<Arity>());
    warp.assign(registers[0], result, lanes);
  };
}

inline Action no_effect() {
  return [](Warp&, Mask) {};
}

}  // namespace tilewright::simulator::ptx
