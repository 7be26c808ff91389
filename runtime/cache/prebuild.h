// Making entries for a target, with no device.
#pragma once

#include <filesystem>
#include <string>

#include "runtime/cache/entry.h"
#include "runtime/compiler_library.h"

namespace tilewright::detail {

struct UnassembledEntry {
  Entry entry;         ///< With no code yet.
  std::string output;  ///< The compiler's.
};

UnassembledEntry compile_entry(const std::string& key, const Trace& trace, const std::string& target,
                               compiler::Stage stage, const Compiler& compiler);

/// Returns false if the directory already has the variant, intact and from the assembler that is here.
/// It heeds neither other layers nor the size limit, since the directory is to stand alone, and a failure to
/// write is an error.
bool prebuild_into(const std::filesystem::path& directory, const Trace& trace, const std::string& target,
                   const Compiler& compiler);

}  // namespace tilewright::detail
