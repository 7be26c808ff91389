#include "runtime/compiler_library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "runtime/support/files.h"
#include "runtime/support/fork.h"
#include "tilewright/error.h"

namespace tilewright::detail {

CompileFunction open_compiler(const std::filesystem::path& library) {
  // Local, so that its LLVM never meets the host's. It is never closed, since LLVM has global state.
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    throw SystemError(fmt::format(
        "the compiler cannot be loaded: {}. Put {} beside libtilewright.so, or use a prebuilt cache.",
        dlerror(), library.filename().native()));
  }
  const auto identity = reinterpret_cast<const char* (*)()>(dlsym(handle, "tilewright_compiler_identity"));
  const auto compile = reinterpret_cast<CompileFunction>(dlsym(handle, "tilewright_compile"));
  const std::string found = identity != nullptr && compile != nullptr ? identity() : "none";
  if (found != compiler::identity()) {
    dlclose(handle);
    throw SystemError(fmt::format(
        "{} has the identity {}, but this runtime was built for {}. Install both libraries from one build.",
        library.native(), found, compiler::identity()));
  }
  return compile;
}

void call_installed_compiler(const compiler::Request* request, compiler::Result* result) {
  const ForkDelay delay;  // LLVM and LLD have locks of their own.
  static const CompileFunction compile = open_compiler(library_directory() / "libtilewright_compiler.so");
  compile(request, result);
}

}  // namespace tilewright::detail
