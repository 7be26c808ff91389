// Only a workload knows how its files are named. Rather than have each parse names too, this tries the
// name's own words as the value of each flag, until the workload gives that name.
#include "kernels/library/file_flags.h"

#include <algorithm>
#include <cctype>
#include <set>
#include <vector>

#include "kernels/quant/fp8.h"
#include "tilewright/error.h"

namespace tilewright::kernels {
namespace {

/// Last first, since a kernel may put its own name in front for some shapes only.
std::vector<std::string> words_from_end(const std::string& name) {
  std::vector<std::string> words(1);
  for (const unsigned char c : name) {
    if (std::isalnum(c) != 0) {
      words.back() += static_cast<char>(c);
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  std::ranges::reverse(words);
  return words;
}

std::vector<std::string> words_with(const LibraryKernel& kernel, Flags flags,
                                    const DeviceProperties& device) {
  for (const Parameter& parameter : kernel.parameters) flags.emplace(parameter.name, parameter.default_value);
  try {
    // Not validated, since on the way the flags need not suit one another.
    return words_from_end(kernel.create(Arguments(flags))->file_name(device));
  } catch (const InputError&) {
    return {};
  }
}

int words_alike(const std::vector<std::string>& first, const std::vector<std::string>& second) {
  int count = 0;
  for (std::size_t i = 0; i < std::min(first.size(), second.size()); ++i)
    count += first[i] == second[i] ? 1 : 0;
  return count;
}

}  // namespace

std::optional<Flags> flags_for_file(const LibraryKernel& kernel, const std::string& file_name,
                                    const DeviceProperties& device, const Flags& given) {
  const std::vector<std::string> wanted = words_from_end(file_name);
  Flags flags = kernel.flags_in_name != nullptr ? kernel.flags_in_name(file_name) : Flags();
  for (const Parameter& parameter : kernel.parameters) {
    if (given.contains(parameter.name)) flags[parameter.name] = given.at(parameter.name);
  }
  flags = with_device_format(kernel, flags, device);
  std::vector<std::string> current = words_with(kernel, flags, device);
  for (bool improved = true; improved && current != wanted;) {
    improved = false;
    for (const Parameter& parameter : kernel.parameters) {
      if (given.contains(parameter.name)) continue;
      for (const std::string& word : std::set(wanted.begin(), wanted.end())) {
        Flags changed = flags;
        changed[parameter.name] = word;
        std::vector<std::string> words = words_with(kernel, changed, device);
        if (words_alike(words, wanted) <= words_alike(current, wanted)) continue;
        flags = std::move(changed);
        current = std::move(words);
        improved = true;
      }
    }
  }
  if (current != wanted) return std::nullopt;
  return flags;
}

}  // namespace tilewright::kernels
