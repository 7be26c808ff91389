// The parameters of a Python function, and those that follow from an operation's description.
#pragma once

#include <string>
#include <vector>

#include "tilewright/operation.h"

namespace tilewright::python {

struct Parameter {
  enum class Kind : std::uint8_t { operand, integer, boolean, word, number, config, stream };
  std::string name;
  std::string type = "Array";
  std::string usual = {};  ///< In Python.
  bool is_by_name = !usual.empty();
  Kind kind = Kind::operand;  ///< What it is to an operation.
  std::size_t place = 0;      ///< Among its operands, or its options.
};

inline const Parameter config_parameter{"config", "Mapping[str, int] | None", "None", true,
                                        Parameter::Kind::config};
inline const Parameter stream_parameter{"stream", "int | None", "None", true, Parameter::Kind::stream};

struct Signature {
  std::string name;
  std::vector<Parameter> parameters;
  std::string documentation = {};
};

/// The operands in their order, and then by name those optional inputs that no other input follows, the
/// options, `config` and `stream`.
Signature signature_of(const OperationDescription& description);
/// Of the function that gives the size of a scratch operand, and so launches nothing.
Signature scratch_signature_of(const OperationDescription& description, const OperandDescription& scratch);

/// "name(a, b, *, eps=1e-05)".
std::string spell(const Signature& signature, bool with_types);

}  // namespace tilewright::python
