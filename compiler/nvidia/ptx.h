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
/// Wraps an instruction so that one lane of the warp runs it, always the same one.
std::string by_one_lane(StringRef instruction);

}  // namespace tilewright::compiler::nvidia
