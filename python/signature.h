// The parameters of an operation's Python function.
#pragma once

#include <string>
#include <vector>

#include "tilewright/operation.h"

namespace tilewright::python {

struct Parameter {
  enum class Kind : std::uint8_t { operand, option, config, stream };
  Kind kind;
  std::string name;
  std::string type;
  std::string usual = {};  ///< In Python. Those that have one are given by name, and only those.
  std::size_t place = 0;   ///< Among the operands.
};

/// The operands in their order, and then by name those optional inputs that no other input follows, the
/// options, `config` and `stream`.
std::vector<Parameter> parameters_of(const OperationDescription& description);
/// Those of a function that gives a scratch operand's size, and so launches nothing.
std::vector<Parameter> scratch_parameters_of(const OperationDescription& description);

/// "a, b, *, eps=1e-05".
std::string spell(const std::vector<Parameter>& parameters, bool with_types);
/// The summary, and each operand's shape.
std::string documentation_of(const OperationDescription& description);

}  // namespace tilewright::python
