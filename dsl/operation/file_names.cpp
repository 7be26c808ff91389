#include "dsl/operation/file_names.h"

#include <fmt/format.h>

#include "dsl/operation/plan.h"
#include "runtime/config/file.h"
#include "runtime/config/names.h"
#include "tilewright/error.h"

namespace tilewright::detail {
namespace {

constexpr std::string_view extension = ".json";

/// "token_quant,K={K},device_name={device},dtype={dtype}_to_{out-dtype}.json"
std::string usual_pattern(const OperationPlan& plan) {
  std::string name = plan.description.name, types;
  for (const Setting& setting : plan.settings) {
    if (setting.kind <= Setting::Kind::number && setting.bears_on_config && !setting.flag.empty())
      name += fmt::format(",{}={{{}}}", setting.name, setting.flag);
  }
  bool has_output_type = false;
  for (std::size_t i = 0; i < plan.operands.size(); ++i) {
    const PlannedOperand& operand = plan.operands[i];
    if (operand.type_source != i || operand.type_setting < 0) continue;
    const std::string& flag = plan.settings[operand.type_setting].flag;
    if (flag.empty()) continue;
    const bool is_first_output =
        operand.described->role == Role::output && !std::exchange(has_output_type, true);
    types += fmt::format("{}{{{}}}", types.empty() ? ",dtype=" : (is_first_output ? "_to_" : "_"), flag);
  }
  return fmt::format("{},device_name={{device}}{}{}", name, types, extension);
}

/// Text and flags in turn. It begins and ends with text, which may be empty.
std::vector<std::string> pieces_of(std::string_view pattern) {
  std::vector<std::string> pieces(1);
  for (const char letter : pattern) {
    if (letter == (pieces.size() % 2 == 1 ? '{' : '}')) {
      pieces.emplace_back();
    } else {
      pieces.back() += letter;
    }
  }
  return pieces;
}

/// A suffix after the pattern's last text is passed over, but for a field that is only a name.
std::optional<Flags> read_field(const std::string& pattern, std::string_view field) {
  if (pattern.find('=') == std::string::npos && pattern.find('{') == std::string::npos && pattern != field)
    return std::nullopt;
  const std::vector<std::string> pieces = pieces_of(pattern);
  if (!field.starts_with(pieces.front())) return std::nullopt;
  field.remove_prefix(pieces.front().size());
  Flags flags;
  for (std::size_t i = 1; i + 1 < pieces.size(); i += 2) {
    const std::string& next = pieces[i + 1];
    const std::size_t end = next.empty() ? field.size() : field.find(next);
    if (end == std::string_view::npos) return std::nullopt;
    if (pieces[i] != "device") flags[pieces[i]] = field.substr(0, end);
    field.remove_prefix(end + next.size());
  }
  return flags;
}

}  // namespace

FileNames::FileNames(const OperationPlan& plan) : plan_(&plan), patterns_(plan.description.file_names) {
  if (patterns_.empty()) patterns_.push_back({usual_pattern(plan)});
  for (const auto& [pattern, flags, applies] : patterns_) {
    const std::vector<std::string> pieces = pieces_of(pattern);
    if (pieces.size() % 2 == 0 || !pattern.ends_with(extension) || pattern.find('/') != std::string::npos) {
      throw InputError(
          fmt::format("the file name \"{}\" must end in .json, close its braces and hold no slash", pattern));
    }
    const Sizes usual = plan.sizes_with(plan.usual_values);
    for (std::size_t i = 1; i < pieces.size(); i += 2) {
      if (pieces[i] != "device") spelled(pieces[i], usual);
    }
    for (const auto& [flag, value] : flags) spelled(flag, usual);
  }
}

std::string FileNames::spelled(const std::string& flag, const Sizes& sizes) const {
  const auto found = std::ranges::find(plan_->settings, flag, &Setting::flag);
  if (flag.empty() || found == plan_->settings.end() || !found->bears_on_config)
    throw InputError(fmt::format("a file name has \"{}\", which is no flag that bears on the config", flag));
  return found->spell(OperationPlan::values_of(sizes)[found - plan_->settings.begin()]);
}

const FileName& FileNames::pattern_for(const Sizes& sizes) const {
  for (const FileName& each : patterns_) {
    const auto holds = [&](const auto& flag) { return spelled(flag.first, sizes) == flag.second; };
    if (std::ranges::all_of(each.flags, holds) && (!each.applies || each.applies(sizes))) return each;
  }
  plan_->fail("none of its `file_names` applies. Let the last one have no condition.");
}

std::string FileNames::name_for(const Sizes& sizes, std::string_view device_name) const {
  std::string name;
  for (bool is_flag = false; const std::string& piece : pieces_of(pattern_for(sizes).pattern)) {
    name += !is_flag ? piece : piece == "device" ? device_name_in_files(device_name) : spelled(piece, sizes);
    is_flag = !is_flag;
  }
  return name;
}

bool FileNames::is_in_names(const std::string& flag) const {
  return std::ranges::any_of(patterns_, [&](const FileName& each) {
    return each.pattern.find("{" + flag + "}") != std::string::npos;
  });
}

UnnamedFlags FileNames::unnamed_flags(const Sizes& sizes) const {
  UnnamedFlags flags;
  const FileName& chosen = pattern_for(sizes);
  for (const Setting& setting : plan_->settings) {
    const std::string& flag = setting.flag;
    if (!flag.empty() && setting.bears_on_config && !is_in_names(flag) && !chosen.flags.contains(flag))
      (setting.kind == Setting::Kind::symbol ? flags.sizes : flags.forms)[flag] = spelled(flag, sizes);
  }
  return flags;
}

NameMatch FileNames::read(const std::string& name) const {
  const std::vector<std::string> fields = fields_of(name);
  NameMatch best;
  for (const FileName& each : patterns_) {
    const std::vector<std::string> wanted = fields_of(each.pattern);
    if (!read_field(wanted.front(), fields.front())) continue;
    NameMatch match{0, each.flags};
    for (const std::string& pattern : wanted) {
      std::optional<Flags> flags;
      for (auto field = fields.begin(); field != fields.end() && !flags; ++field)
        flags = read_field(pattern, *field);
      match.score += flags ? 2 : -1;
      if (flags) match.flags.merge(*flags);
    }
    match.score = std::max(match.score, 1);
    if (match.score > best.score) best = std::move(match);
  }
  return best;
}

}  // namespace tilewright::detail
