#include "tools/cli/library.h"

#include "tilewright/operation.h"
#include "tools/cli/common.h"

namespace tilewright::cli {

Options load_library(const std::vector<std::string_view>& words) {
  constexpr std::string_view joined = "--library=";
  std::vector<std::string_view> files;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i].starts_with(joined)) files.push_back(words[i].substr(joined.size()));
    if (words[i] == "--library" && i + 1 < words.size()) files.push_back(words[++i]);
  }
  if (files.empty()) return {};
  if (files.size() > 1) throw UsageError("--library is given twice. One library may export many operations.");
  return from_flags([&] {
    const OperationLibrary library = load_operations(files.front());
    for (const Operation& operation : library.operations) tuner::add_library_kernel(operation);
    return Options{.kernel = library.operations.front().description().name,
                   .library = std::filesystem::absolute(files.front()),
                   .built_library = library.path,
                   .library_hash = library.hash};
  });
}

}  // namespace tilewright::cli
