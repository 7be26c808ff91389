// Turns each line of IR into instructions. A vector is a list of registers, so rearranging one costs nothing.
#pragma once

#include <bit>
#include <unordered_map>

#include "tests/simulator/amd/wave.h"

namespace tilewright::simulator::amd {

struct Value {
  Type type;
  Registers registers;

  Value element(std::size_t index) const {
    Value part{type, {registers.at(index)}};
    part.type.count = 1;
    return part;
  }
};

struct Call {
  std::string_view name;  ///< Without "@llvm.".
  Type result;
  std::vector<Value> arguments;

  /// Whatever types are appended to the name.
  bool is(std::string_view stem) const {
    return name.starts_with(stem) && (name.size() == stem.size() || name[stem.size()] == '.');
  }
  const Value& operator[](std::size_t index) const { return arguments.at(index); }
};

inline float as_float(Bits bits) { return std::bit_cast<float>(static_cast<std::uint32_t>(bits)); }
inline Bits bits_of(float value) { return std::bit_cast<std::uint32_t>(value); }

class Decoder {
 public:
  /// `symbols` has the addresses of the module's variables.
  Decoder(Code& code, const std::unordered_map<std::string_view, Bits>& symbols);

  /// Returns the number of parameters. Every value gets registers of its own.
  std::size_t decode(Module& module);

  Line& line() { return *line_; }
  /// Reads a type and a value.
  Value operand();
  Value value(const Type& type);
  Value constant(Bits bits, int width = 64);
  std::optional<Bits> constant_of(const Value& value) const;
  /// Refuses anything but a constant.
  Bits immediate(const Value& value) const;
  /// Refuses the line unless the target is in this range.
  void require(Generation first, Generation last = Generation::gfx950) const;
  Registers bitcast(const Value& value, const Type& to);

  Registers emit(Registers in, int results, Action action);
  /// Applies a function of `Bits` to each element. A scalar stands for a vector of its copies.
  template <typename Function, typename... Values>
  Registers map(Function function, const Values&... values) {
    return map_elements({&values...}, [function](Wave& wave) {
      [&]<std::size_t... index>(std::index_sequence<index...>) {
        const std::array<const Bits*, sizeof...(index)> rows = {wave.in(index).data()...};
        wave.produce(0, [rows, function](int lane) -> Bits { return function(rows[index][lane]...); });
      }(std::index_sequence_for<Values...>());
    });
  }

  Code& code;

 private:
  std::size_t parameters();
  Registers map_elements(std::initializer_list<const Value*> values, const Action& action);
  Registers instruction(std::string_view opcode);
  std::optional<Registers> rearrangement(std::string_view opcode);
  Registers call();
  Registers constant_expression();
  void terminator(std::string_view opcode);
  /// Adds what the phis of `target` take from the current block.
  void add_moves(const BasicBlock& target, Registers& from, Registers& to);
  /// Made on first use, which for a phi is on an edge into its block.
  const Registers& registers_named(std::string_view name, int count);

  const std::unordered_map<std::string_view, Bits>& symbols_;
  std::unordered_map<std::string_view, Registers> values_;
  std::unordered_map<Bits, Register> constants_;
  std::unordered_map<std::string_view, int> block_numbers_;
  const Module* module_ = nullptr;
  int block_ = 0;
  Line* line_ = nullptr;
};

/// Reads a number, `true`, `null` and the like.
Bits literal(Line& line, const Type& type);

// The families. Each gives nothing for what is not its own.
std::optional<Registers> integer_instruction(Decoder& decoder, std::string_view opcode);
std::optional<Registers> floating_instruction(Decoder& decoder, std::string_view opcode);
std::optional<Registers> memory_instruction(Decoder& decoder, std::string_view opcode);
std::optional<Registers> integer_intrinsic(Decoder& decoder, const Call& call);
std::optional<Registers> floating_intrinsic(Decoder& decoder, const Call& call);
std::optional<Registers> memory_intrinsic(Decoder& decoder, const Call& call);
std::optional<Registers> wave_intrinsic(Decoder& decoder, const Call& call);
std::optional<Registers> matrix_intrinsic(Decoder& decoder, const Call& call);

/// What the instructions call "fp8", or else "bf8".
inline const Format& eight_bit_format(Generation generation, bool is_fp8) {
  if (generation == Generation::gfx950) return is_fp8 ? e4m3_format : e5m2_format;
  return is_fp8 ? e4m3fnuz_format : e5m2fnuz_format;
}

}  // namespace tilewright::simulator::amd
