#include "runtime/config/problem.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

namespace tilewright {
namespace {

Flags known_flags(const ConfigRow& row) {
  Flags known = flags_of_operands(row);
  known.merge(recorded_flags(row));
  return known;
}

}  // namespace

Flags flags_of_operands(const ConfigRow& row) {
  static const std::map<std::string_view, const char*> type_flags = {{"a", "dtype"},
                                                                     {"x", "dtype"},
                                                                     {"q", "dtype"},
                                                                     {"out", "out-dtype"},
                                                                     {"w1", "weight-dtype"},
                                                                     {"cos_sin", "table-dtype"},
                                                                     {"experts", "index-dtype"},
                                                                     {"kv_indices", "index-dtype"},
                                                                     {"positions", "index-dtype"}};
  static const std::map<std::string_view, const char*> layout_flags = {
      {"b", "b-layout"}, {"a_scale", "scale-layout"}, {"scales", "scale-layout"}};
  Flags flags;
  std::istringstream operands{std::string(recorded(row, "operands"))};
  for (std::string operand; std::getline(operands, operand, ',');) {
    std::string name, type, layout;
    std::istringstream(operand) >> name >> type >> layout;
    if (type_flags.contains(name)) flags.emplace(type_flags.at(name), type);
    if (layout_flags.contains(name)) flags.emplace(layout_flags.at(name), layout.empty() ? "row" : "column");
    if (name == "b_scale" || name == "scales") flags.emplace("e8m0", type == "e8m0" ? "1" : "0");
    if (name == "bias" || name == "out") flags.emplace("bias", name == "bias" ? "1" : "0");
  }
  return flags;
}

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

bool was_timed_on(const ConfigRow& row, std::string_view target) {
  return recorded(row, "device").find("(" + std::string(target) + ",") != std::string_view::npos;
}

Flags recorded_flags(const ConfigRow& row) {
  Flags flags;
  std::istringstream words{std::string(recorded(row, "flags"))};
  for (std::string name, value; words >> name >> value;) {
    if (name.starts_with("--")) flags[name.substr(2)] = value;
  }
  return flags;
}

std::vector<ConfigRow> each_problem(const ConfigRow& row) {
  std::vector<ConfigRow> rows = {{row.m, row.config, row.measurement}};
  for (const ConfigRow& other : row.others) std::ranges::move(each_problem(other), std::back_inserter(rows));
  return rows;
}

bool have_same_flags(const ConfigRow& first, const ConfigRow& second) {
  const Flags theirs = known_flags(second);
  return std::ranges::all_of(known_flags(first), [&](const auto& flag) {
    return !theirs.contains(flag.first) || theirs.at(flag.first) == flag.second;
  });
}

bool is_same_problem(const ConfigRow& first, const ConfigRow& second) {
  const bool has_flags = !recorded(first, "flags").empty();
  if (has_flags == recorded(second, "flags").empty()) return false;
  return has_flags ? have_same_flags(first, second)
                   : recorded(first, "operands") == recorded(second, "operands");
}

Gain gain_of(const ConfigRow& row) {
  constexpr double least_noise = 0.01;
  if (!row.measurement || !row.measurement->default_microseconds) return Gain::clear;
  const double own = row.measurement->microseconds;
  const double by_default = *row.measurement->default_microseconds;
  if (own > by_default) return Gain::negative;
  const double noise = std::max(least_noise, row.measurement->spread.value_or(0));
  return own * (1 + noise) < by_default ? Gain::clear : Gain::within_noise;
}

Likeness likeness(const ConfigRow& row, const UnnamedFlags& problem) {
  const Flags known = known_flags(row);
  Likeness worst = known.empty() ? Likeness::unknown : Likeness::same;
  const auto compare = [&](const Flags& flags, Likeness if_other) {
    for (const auto& [name, value] : flags) {
      const auto found = known.find(name);
      if (found == known.end() || found->second != value)
        worst = std::max(worst, found == known.end() ? Likeness::unknown : if_other);
    }
  };
  compare(problem.sizes, Likeness::other_sizes);
  compare(problem.forms, Likeness::other_forms);
  return worst;
}

}  // namespace tilewright
