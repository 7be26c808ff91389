#include "dsl/operation/build.h"

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <iterator>
#include <sstream>

#include "runtime/cache/directory.h"
#include "runtime/support/files.h"
#include "runtime/support/hash.h"
#include "runtime/support/log.h"
#include "runtime/support/process.h"
#include "tilewright/cache.h"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

Words compiler_command() {
  const char* variable = std::getenv("CXX");
  std::istringstream text(variable != nullptr ? variable : "");
  Words words(std::istream_iterator<std::string>{text}, {});
  if (words.empty()) words.emplace_back("c++");
  // Hidden, so that two versions of a file in one process share none of their inline functions' statics.
  words.insert(words.end(), {"-std=c++20", "-O1", "-fPIC", "-fvisibility=hidden", "-isystem",
                             (library_directory().parent_path() / "include").string()});
  return words;
}

/// Returns what it printed.
std::string run_compiler(Words command, const fs::path& source, const Words& more) {
  command.push_back(source.string());
  command.insert(command.end(), more.begin(), more.end());
  ProcessResult result;
  try {
    result = run_process(command.front(), {command.begin() + 1, command.end()}, "");
  } catch (const SystemError& error) {
    throw SystemError(fmt::format("{}. Set CXX to a C++20 compiler, or give a library that is built already.",
                                  error.what()));
  }
  if (!result.succeeded)
    throw InputError(fmt::format("{} does not compile:\n{}", source.string(), result.log));
  return result.log;
}

}  // namespace

fs::path build_operations(const fs::path& source) {
  const fs::path cache = cache_directory();
  if (cache.empty())
    throw SystemError(fmt::format("there is no cache directory to build {} in. Set TILEWRIGHT_CACHE_DIR.",
                                  source.string()));
  const Words command = compiler_command();
  // With -dD the text has the compiler's own macros, and so its version.
  const auto preprocess = [&] { return run_compiler(command, source, {"-E", "-dD", "-w"}); };
  const std::string code = preprocess();
  const fs::path built = fs::absolute(cache) / "operations" /
                         fmt::format("{}.so", hash_hex(fmt::format("{}\n{}", fmt::join(command, " "), code)));
  std::error_code error;
  if (fs::exists(built, error)) return built;

  create_private_directories(built.parent_path());
  // No other process may meet it half written.
  const fs::path partial = fmt::format("{}.{}.partial", built.string(), syscall(SYS_gettid));
  const std::string remarks =
      run_compiler(command, source,
                   {"-shared", "-Wl,--no-undefined", (library_directory() / TILEWRIGHT_LIBRARY_NAME).string(),
                    "-o", partial.string()});
  if (preprocess() != code) {
    fs::remove(partial, error);
    throw InputError(fmt::format("{} changed while it was being built. Try again.", source.string()));
  }
  if (!remarks.empty()) warn(remarks);
  fs::rename(partial, built, error);
  if (error) throw SystemError(fmt::format("cannot write {}: {}", built.string(), error.message()));
  return built;
}

}  // namespace tilewright::detail
