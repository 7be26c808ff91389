#include "runtime/config_problem.h"

#include <fmt/format.h>

#include <sstream>

namespace tilewright {

std::string print_flags(const Flags& flags) {
  std::string text;
  for (const auto& [name, value] : flags)
    text += fmt::format("{}--{} {}", text.empty() ? "" : " ", name, value);
  return text;
}

std::string_view recorded(const ConfigRow& row, std::string_view item) {
  if (!row.measurement) return {};
  for (const auto& [name, text] : row.measurement->provenance) {
    if (name == item) return text;
  }
  return {};
}

Flags recorded_flags(const ConfigRow& row) {
  Flags flags;
  std::istringstream words{std::string(recorded(row, "flags"))};
  for (std::string name, value; words >> name >> value;) {
    if (name.starts_with("--")) flags[name.substr(2)] = value;
  }
  return flags;
}

}  // namespace tilewright
