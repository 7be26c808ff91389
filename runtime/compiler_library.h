// The compiler, which is opened only when something has to be compiled.
#pragma once

#include <filesystem>
#include <functional>

#include "compiler/interface.h"

namespace tilewright::detail {

using CompileFunction = void (*)(const compiler::Request*, compiler::Result*);
using Compiler = std::function<void(const compiler::Request*, compiler::Result*)>;

/// Throws `SystemError` if the library is missing, or comes from another build than this runtime.
CompileFunction open_compiler(const std::filesystem::path& library);

/// Calls libtilewright_compiler.so, which stands beside libtilewright.so.
void call_installed_compiler(const compiler::Request* request, compiler::Result* result);

}  // namespace tilewright::detail
