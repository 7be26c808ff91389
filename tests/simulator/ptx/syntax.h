// PTX as written: statements and declarations, with no meaning given to any instruction.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tilewright::simulator::ptx {

enum class Space : std::uint8_t { generic, global, shared, local, parameter, cluster };

struct Operand {
  enum class Kind : std::uint8_t {
    name,     ///< With `value` added, if it is a variable's.
    number,   ///< A float is held as its bits.
    list,     ///< {a, b} or a|b
    address,  ///< [a+4] or [a, {b, c}]
  };
  Kind kind = Kind::name;
  std::string name;
  std::uint64_t value = 0;
  bool negated = false;
  std::vector<Operand> items;
};

struct Statement {
  int line = 0;
  int scope = 0;
  std::string source;  ///< The kernel's own file and line, if the PTX gives them.
  Operand guard;       ///< Has no name if there is none.
  std::string opcode;  ///< With its modifiers: "ld.global.v2.b32".
  std::vector<Operand> operands;
};

struct Variable {
  Space space = Space::global;
  std::size_t bytes = 0;  ///< 0 for dynamic shared memory.
  std::size_t alignment = 1;
  std::vector<std::byte> initial;
  std::string name;
  int scope = 0;
};

/// A pair of braces. Scope 0 is the module.
struct Scope {
  int parent = -1;
  std::map<std::string, int> registers;  ///< 0 for one register, else the count of "%r<count>".
  std::map<std::string, int> labels;     ///< The index of the statement that follows.
};

struct Module {
  int target = 0;  ///< 90 for sm_90a.
  bool has_target_suffix = false;
  int max_threads = 1024;
  int cluster = 0;                  ///< The blocks that it requires in each, or 0 if it does not say.
  std::vector<Variable> variables;  ///< The kernel's parameters come in order.
  std::vector<Scope> scopes{1};
  std::vector<Statement> statements;
};

/// Reads a module that defines the kernel `symbol` and no other function. Throws `Unsupported`.
Module parse(const std::string& text, const std::string& symbol);

}  // namespace tilewright::simulator::ptx
