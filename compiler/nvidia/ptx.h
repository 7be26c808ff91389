#pragma once

#include "compiler/scalar/code.h"

namespace tilewright::compiler::nvidia {

/// Inline PTX. `$n` numbers the results first and then the inputs; each register class follows from its type.
struct Ptx {
  std::string text;
  SmallVector<Value> inputs;
  SmallVector<Type> results;
  /// What the results hold before the instruction, for one that may keep or add to it. Sets their types too.
  SmallVector<Value> initial;
  /// Whether it can be moved, merged and dropped like arithmetic.
  bool pure = false;

  Code::Values emit(Code& code) const;
};

/// "$first, $first+1, ..."
std::string operand_list(std::size_t first, std::size_t count);
/// PTX's name for the type of a matrix operand or of its sums. An f32 operand is a tf32.
StringRef matrix_type(Type type, bool operand);

}  // namespace tilewright::compiler::nvidia
