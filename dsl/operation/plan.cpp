#include "dsl/operation/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <set>

#include "tilewright/error.h"

namespace tilewright::detail {
namespace {

using Kind = Setting::Kind;

/// The tuner's own limit on a space.
constexpr double max_combinations = 100'000;

std::uint64_t next_id() {
  static std::atomic<std::uint64_t> count = 0;
  return ++count;
}

std::string as_flag(std::string name) {
  std::ranges::replace(name, '_', '-');
  return name;
}

void require_at_most(std::size_t count, std::size_t most, std::string_view what) {
  if (count > most) throw InputError(fmt::format("it has {} {}, and the limit is {}", count, what, most));
}

void require_new_name(std::set<std::string>& taken, const std::string& name) {
  if (!is_identifier(name))
    throw InputError(fmt::format("\"{}\" must be a letter, and then letters, digits and underscores", name));
  if (!taken.insert(name).second) throw InputError(fmt::format("the name \"{}\" is used twice", name));
}

void require_distinct_names(const OperationPlan& plan) {
  std::set<std::string> operation, arguments, knobs, flags;
  require_new_name(operation, plan.description.name);
  for (const auto& operand : plan.description.operands) require_new_name(arguments, operand.name);
  for (const auto& option : plan.description.options) require_new_name(arguments, option.name);
  for (const auto& knob : plan.description.knobs) require_new_name(knobs, knob.name);
  for (const Setting& setting : plan.settings) {
    if (!flags.insert(setting.flag).second)
      throw InputError(fmt::format("two things would have the flag --{}. Rename one.", setting.flag));
  }
}

}  // namespace

std::string Setting::spell(std::int32_t value) const {
  if (kind == Kind::number) return fmt::format("{}", std::bit_cast<float>(value));
  if (kind == Kind::type) return std::string(name_of(static_cast<DType>(value)));
  if (kind == Kind::layout) return value != 0 ? "column" : "row";
  return std::to_string(value);
}

OperationPlan::OperationPlan(OperationDescription given) : description(std::move(given)), id(next_id()) {
  const std::vector<OperandDescription>& described = description.operands;
  if (!description.bind) throw InputError("it has no `bind`");
  require_at_most(described.size(), max_operands, "operands");
  if (!std::ranges::is_sorted(described, {}, &OperandDescription::role))
    throw InputError("list its inputs, then those updated in place, then its outputs, then its scratch");
  if (std::ranges::none_of(described, [](const auto& each) {
        return each.role == Role::in_place || each.role == Role::output;
      }))
    throw InputError("it has no output");
  add_symbols();
  add_options();
  for (const OperandDescription& operand : described) add_operand(operand);
  require_at_most(settings.size(), max_settings, "symbols, options, varying types and layout flags");
  std::ranges::transform(settings, usual_values.begin(), &Setting::usual);
  if (!description.flops.empty()) {
    flops.emplace(description.flops, [&](const std::string& name) {
      if (const int index = find_whole_number(name); index >= 0) return index;
      throw InputError(
          fmt::format("`flops` names {}, which is neither a symbol nor an integer option", name));
    });
  }
  add_knobs();
  require_distinct_names(*this);
}

int OperationPlan::find_whole_number(std::string_view name) const {
  const auto found = std::ranges::find_if(
      settings, [&](const Setting& each) { return each.is_whole_number() && each.name == name; });
  return found == settings.end() ? -1 : static_cast<int>(found - settings.begin());
}

void OperationPlan::add_symbols() {
  settings.push_back({.name = description.batch, .flag = as_flag(description.batch), .usual = 1});
  bool has_batch = false;
  for (const OperandDescription& operand : description.operands) {
    for (std::size_t axis = 0; axis < operand.extents.size(); ++axis) {
      const std::string& name = operand.extents[axis].formula;
      has_batch |= name == description.batch && operand.role <= Role::in_place;
      if (!is_identifier(name) || find_whole_number(name) >= 0 ||
          std::ranges::count(description.options, name, &OptionDescription::name) > 0)
        continue;
      settings.push_back({Kind::symbol, name, as_flag(name), fmt::format("axis {} of {}", axis, operand.name),
                          SymbolDescription{}.usual});
    }
  }
  if (!has_batch) {
    throw InputError(fmt::format(
        "no input has the extent \"{}\". Set `batch` to the symbol that varies from call to call.",
        description.batch));
  }
  for (const auto& [name, usual, help, is_in_file_name] : description.symbols) {
    const int index = find_whole_number(name);
    if (index <= batch_setting)
      throw InputError(fmt::format("`symbols` names {}, which is the batch, or no operand's extent", name));
    settings[index].usual = usual;
    settings[index].bears_on_config = is_in_file_name;
    if (!help.empty()) settings[index].help = help;
  }
}

void OperationPlan::add_options() {
  for (const auto& [name, usual, help, least] : description.options) {
    Setting& setting = settings.emplace_back(Kind::integer, name, as_flag(name), help);
    if (const auto* number = std::get_if<double>(&usual)) {
      setting.kind = Kind::number;
      setting.bears_on_config = false;
      setting.usual = std::bit_cast<std::int32_t>(static_cast<float>(*number));
    } else if (const auto* is_on = std::get_if<bool>(&usual)) {
      setting.kind = Kind::boolean;
      setting.usual = *is_on ? 1 : 0;
    } else {
      setting.usual = std::get<int>(usual);
      setting.least = least;
      if (setting.usual < least)
        throw InputError(
            fmt::format("the option {} is usually {}, but its `least` is {}", name, setting.usual, least));
    }
  }
}

void OperationPlan::add_operand(const OperandDescription& described) {
  PlannedOperand operand{&described};
  const auto index_of = [&](const std::string& name) {
    if (const int index = find_whole_number(name); index >= 0) return index;
    throw InputError(
        fmt::format("an extent of {} names {}, which is no integer option, and nowhere a whole extent",
                    described.name, name));
  };
  if (described.role == Role::scratch ? !described.bytes : described.extents.empty())
    throw InputError(fmt::format("{} has no size", described.name));
  require_at_most(described.extents.size(), Shape::max_rank, "axes in " + described.name);
  std::set<int> known;
  for (const PlannedOperand& earlier : operands) {
    for (const auto& [axis, symbol] : earlier.symbols) known.insert(symbol);
  }
  for (const Extent& extent : described.extents) {
    const int symbol = operand.extents.emplace_back(extent.formula, index_of).lone_name();
    if (symbol >= 0 && settings[symbol].kind == Kind::symbol && known.insert(symbol).second)
      operand.symbols.emplace_back(operand.extents.size() - 1, symbol);
  }
  const bool is_matrix = operand.extents.size() == 2;
  operand.merges_rows = is_matrix && operand.extents.front().lone_name() == batch_setting;
  add_type(operand);
  if (!described.layout_flag.empty()) {
    if (!is_matrix || !described.layout_flag.ends_with("-layout"))
      throw InputError(
          fmt::format("{} must be a matrix, and its layout flag end in -layout", described.name));
    operand.layout_setting = static_cast<int>(settings.size());
    settings.push_back({Kind::layout, described.name, described.layout_flag,
                        fmt::format("of {}: row or column", described.name)});
  }
  operands.push_back(std::move(operand));
}

void OperationPlan::add_type(PlannedOperand& operand) {
  const OperandDescription& described = *operand.described;
  const auto& [any_of, like] = described.types;
  operand.type_source = operands.size();
  for (const DType dtype : any_of) operand.type_bits |= 1U << static_cast<int>(dtype);
  if (!like.empty()) {
    const auto source =
        std::ranges::find(operands, like, [](const auto& each) { return each.described->name; });
    if (source == operands.end())
      throw InputError(
          fmt::format("{} is like \"{}\", which is not an operand before it", described.name, like));
    operand.type_source = source->type_source;
    operand.type_setting = source->type_setting;
  } else if (any_of.empty()) {
    throw InputError(fmt::format("{} has no type", described.name));
  } else if (any_of.size() > 1) {
    const bool is_output = described.role == Role::output;
    std::string flag = is_output ? "out-dtype" : "dtype";
    if (std::ranges::count(settings, flag, &Setting::flag) > 0) flag = as_flag(described.name) + "-dtype";
    operand.type_setting = static_cast<int>(settings.size());
    settings.push_back({Kind::type, described.name, flag, "type of " + described.name,
                        static_cast<std::int32_t>(any_of.front()), 0, is_output});
  }
}

void OperationPlan::add_knobs() {
  require_at_most(description.knobs.size(), max_knobs, "knobs");
  first_knobs.plan_ = this;
  first_knobs.plan_id_ = id;
  double combination_count = 1;
  for (std::size_t i = 0; i < description.knobs.size(); ++i) {
    const auto& [name, values, greatest] = description.knobs[i];
    if (values.empty()) throw InputError(fmt::format("the knob {} has no values", name));
    first_knobs.values_[i] = values.front();
    combination_count *= static_cast<double>(values.size());
    for (const auto& [option, member] : launch_knobs) {
      if (option == name) launch_option_knobs.emplace_back(i, member);
    }
  }
  for (const KnobDescription& knob : description.knobs) {
    for (const int value : knob.values) changed(first_knobs, {{knob.name, value}});
  }
  if (combination_count > max_combinations) {
    throw InputError(fmt::format("its knobs have {} combinations, and the limit is {}. List fewer values.",
                                 combination_count, max_combinations));
  }
}

const OperationPlan& OperationPlan::of(const tilewright::Operation& operation) {
  if (!operation.plan_) throw InputError(operation.mistake_);
  return *operation.plan_;
}

void OperationPlan::fail(std::string_view message) const {
  throw InputError(fmt::format("{}: {}", description.name, message));
}

std::size_t OperationPlan::operand_index(std::string_view name) const {
  for (std::size_t i = 0; const OperandDescription& operand : description.operands) {
    if (is_same_name(operand.name, name)) return i;
    ++i;
  }
  fail(fmt::format("there is no operand \"{}\". It has {}.", name, names_of(description.operands)));
}

}  // namespace tilewright::detail
