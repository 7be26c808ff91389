#include "runtime/config/names.h"

#include <algorithm>
#include <map>

#include "runtime/support/files.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_matches = 3;

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  for (std::size_t j = 0; j < row.size(); ++j) row[j] = j;
  for (const char character : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (character == to[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string> fields_of(std::string_view name) {
  if (name.ends_with(".json")) name.remove_suffix(std::string_view(".json").size());
  std::vector<std::string> fields(1);
  bool in_brackets = false;
  for (const char character : name) {
    in_brackets = character == '[' || (in_brackets && character != ']');
    if (character == ',' && !in_brackets) {
      fields.emplace_back();
    } else if (character != ' ') {
      fields.back() += character;
    }
  }
  return fields;
}

std::optional<std::string> field_of_name(std::string_view name, std::string_view field) {
  const std::string prefix = std::string(field) + "=";
  for (const std::string& text : fields_of(name)) {
    if (text.starts_with(prefix)) return text.substr(prefix.size());
  }
  return std::nullopt;
}

std::string sglang_spelling(std::string name) {
  const std::size_t comma = name.find(',', name.find("block_shape=["));
  if (comma != std::string::npos && name[comma + 1] != ' ') name.insert(comma + 1, " ");
  return name;
}

std::vector<fs::path> config_files_in(const fs::path& directory) {
  std::vector<fs::path> files = detail::list_directory(directory);
  std::erase_if(files, [](const fs::path& file) { return file.extension() != ".json"; });
  std::ranges::sort(files);
  return files;
}

std::vector<fs::path> near_matches(std::string_view name, const std::vector<fs::path>& files) {
  const std::vector<std::string> sought = fields_of(name);
  // Another spelling of the device is the usual cause, so it comes before another shape.
  std::multimap<std::pair<bool, std::size_t>, fs::path> ranked;
  for (const fs::path& file : files) {
    const std::vector<std::string> fields = fields_of(file.filename().string());
    if (fields.size() != sought.size()) continue;
    const auto [ours, theirs] = std::ranges::mismatch(sought, fields);
    if (ours == sought.end() || !std::equal(ours + 1, sought.end(), theirs + 1)) continue;
    ranked.insert({{!ours->starts_with("device"), edit_distance(*ours, *theirs)}, file});
  }
  std::vector<fs::path> nearest;
  for (const auto& [rank, file] : ranked) {
    if (nearest.size() < most_matches) nearest.push_back(file);
  }
  return nearest;
}

}  // namespace tilewright
