// Loading the operations that a user's library exports.
#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "dsl/operation/build.h"
#include "runtime/support/files.h"
#include "runtime/support/fork.h"
#include "runtime/support/hash.h"
#include "tilewright/error.h"
#include "tilewright/operation.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view release_mark = TILEWRIGHT_RELEASE_MARK;
constexpr std::string_view release = TILEWRIGHT_VERSION;
constexpr std::string_view mark_start = release_mark.substr(0, release_mark.rfind(' ') + 1);
static_assert(release_mark.substr(mark_start.size()) == release, "Put the new version in operation.h.");

constexpr std::size_t max_library_bytes = std::size_t{1} << 30;

struct Exports {
  detail::ForkSafeMutex mutex;
  std::map<const void*, std::vector<Operation>> by_library;  ///< By the dynamic linker's record of it.
  std::map<const void*, std::string> hashes;                 ///< Of each file when it was first loaded.
};

Exports& exports() {
  static Exports all;
  return all;
}

/// Inline code shares layouts with this library, so even loading another release's could crash.
void require_this_release(const fs::path& path, const std::string& bytes) {
  const std::size_t mark = bytes.find(mark_start);
  if (mark == std::string::npos) {
    throw InputError(fmt::format(
        "{} exports no operation. Give a C++ source, or a shared library, with TILEWRIGHT_EXPORT in it.",
        path.string()));
  }
  const std::string_view its_release = bytes.c_str() + mark + mark_start.size();
  if (its_release != release) {
    throw InputError(fmt::format("{} was built for Tilewright {}, and this is {}. Build it again.",
                                 path.string(), its_release, release));
  }
}

}  // namespace

bool detail::export_operation(const tilewright::Operation& operation, const char* release) {
  Dl_info symbol{};
  void* library = nullptr;
  dladdr1(release, &symbol, &library, RTLD_DL_LINKMAP);  // The text lies in the caller's library.
  const std::scoped_lock lock(exports().mutex);
  exports().by_library[library].push_back(operation);
  return true;
}

OperationLibrary load_operations(const fs::path& file) {
  if (file.empty()) throw InputError("the name of the library is empty");
  OperationLibrary loaded{fs::absolute(file)};
  std::string bytes = detail::read_file(file, max_library_bytes);
  constexpr std::array<std::string_view, 3> source_extensions = {".cpp", ".cc", ".cxx"};
  if (std::ranges::count(source_extensions, file.extension().string()) > 0) {
    loaded.path = detail::build_operations(loaded.path);
    bytes = detail::read_file(loaded.path, max_library_bytes);
  }
  require_this_release(file, bytes);
  loaded.hash = detail::hash_hex(bytes);

  void* handle = dlopen(loaded.path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* library = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&library)) != 0)
    throw InputError(fmt::format("cannot load {}: {}", file.string(), dlerror()));
  const std::scoped_lock lock(exports().mutex);
  if (exports().hashes.emplace(library, loaded.hash).first->second != loaded.hash) {
    throw InputError(fmt::format(
        "{} has changed since this process loaded it. Start again, or give it a new name.", file.string()));
  }
  loaded.operations = exports().by_library[library];
  if (loaded.operations.empty()) throw InputError(fmt::format("{} exports no operation", file.string()));
  std::set<std::string> names;
  for (const Operation& operation : loaded.operations) {
    const std::string& name = operation.description().name;  // Throws its mistake.
    if (!names.insert(name).second)
      throw InputError(fmt::format("{} exports two operations named {}. Rename one.", file.string(), name));
  }
  return loaded;
}

}  // namespace tilewright
