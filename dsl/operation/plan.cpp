#include "dsl/operation/plan.h"

#include <fmt/format.h>

#include <atomic>
#include <set>

#include "tilewright/error.h"

namespace tilewright::detail {
namespace {

using Kind = Setting::Kind;

/// The tuner's own limit on a space.
constexpr double max_combinations = 100'000;

constexpr std::array<std::pair<std::string_view, int LaunchOptions::*>, 5> launch_knobs = {
    {{"num_warps", &LaunchOptions::num_warps},
     {"num_stages", &LaunchOptions::num_stages},
     {"waves_per_eu", &LaunchOptions::waves_per_eu},
     {"matrix_instr_nonkdim", &LaunchOptions::matrix_instr_nonkdim},
     {"kpack", &LaunchOptions::kpack}}};

std::uint64_t next_id() {
  static std::atomic<std::uint64_t> count = 0;
  return ++count;
}

std::string as_name(std::string flag) {
  std::ranges::replace(flag, '-', '_');
  return flag;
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
  std::set<std::string> operation, arguments, knobs, settings, flags;
  require_new_name(operation, plan.description.name);
  for (const auto& operand : plan.description.operands) require_new_name(arguments, operand.name);
  for (const auto& option : plan.description.options) {
    if (option.use <= Setting::Use::argument_only) require_new_name(arguments, option.name);
  }
  for (const auto& knob : plan.description.knobs) require_new_name(knobs, knob.name);
  for (const Setting& setting : plan.settings) {
    if (!setting.flag.empty() && !flags.insert(setting.flag).second)
      throw InputError(fmt::format("two things would have the flag --{}. Rename one.", setting.flag));
    require_new_name(settings, setting.name);
  }
}

}  // namespace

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
  for (const OptionDescription& option : description.options) add_setting(Setting::of(option));
  for (const OperandDescription& operand : described) add_operand(operand);
  for (int i = 0; const Setting& setting : settings) {
    const bool is_symbol = setting.kind == Kind::symbol;
    usual_values[i] = setting.usual;
    values_before_a_call[i] = is_symbol ? 0 : setting.usual;
    if (is_symbol && (setting.least > 0 || setting.greatest < max_extent)) limited_symbols.push_back(i);
    ++i;
  }
  if (!description.flops.empty()) {
    flops.emplace(description.flops, [&](const std::string& name) {
      if (const int index = find_whole_number(name); index >= 0) return index;
      throw InputError(
          fmt::format("`flops` names {}, which is neither a symbol nor an integer option", name));
    });
  }
  add_knobs();
  require_distinct_names(*this);
  file_names = FileNames(*this);
}

int OperationPlan::add_setting(Setting setting) {
  require_at_most(settings.size() + 1, max_settings, "or more symbols, options, varying types and layouts");
  setting_names.add(setting.name);
  settings.push_back(std::move(setting));
  return static_cast<int>(settings.size()) - 1;
}

int OperationPlan::find_whole_number(const std::string& name) const {
  const int index = setting_names.find(name);
  return index >= 0 && settings[index].is_whole_number() ? index : -1;
}

/// The batch, then those that are described, and then the other lone extents.
void OperationPlan::add_symbols() {
  const auto batch = std::ranges::find(description.symbols, description.batch, &SymbolDescription::name);
  if (batch != description.symbols.end() && batch->least > 0)
    throw InputError(
        fmt::format("the batch, {}, must have no `least`, since every size is tuned from 1", batch->name));
  add_setting({.name = description.batch,
               .usual = 1,
               .greatest = batch != description.symbols.end() ? batch->greatest : max_extent});
  std::string all_extents;
  for (const SymbolDescription& symbol : description.symbols) {
    if (symbol.name != description.batch) add_setting(Setting::of(symbol));
  }
  bool has_batch = false;
  for (const OperandDescription& operand : description.operands) {
    for (std::size_t axis = 0; axis < operand.extents.size() && !operand.shape; ++axis) {
      const std::string& name = operand.extents[axis].formula;
      all_extents += name + " ";
      has_batch |= name == description.batch && operand.role <= Role::in_place;
      if (!is_identifier(name) || std::ranges::count(description.options, name, &OptionDescription::name) > 0)
        continue;
      const int found = find_whole_number(name);
      Setting& setting = settings[found >= 0 ? found : add_setting(Setting::of(SymbolDescription{name}))];
      if (setting.help.empty()) setting.help = fmt::format("axis {} of {}", axis, operand.name);
    }
  }
  if (!has_batch) {
    throw InputError(fmt::format(
        "no input has the extent \"{}\". Set `batch` to the symbol that varies from call to call.",
        description.batch));
  }
  for (const SymbolDescription& symbol : description.symbols) {
    if (!description.infer && all_extents.find(symbol.name) == std::string::npos)
      throw InputError(fmt::format("`symbols` names {}, which is in no operand's extents", symbol.name));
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
  for (std::size_t axis = 0; axis < described.extents.size() && !described.shape; ++axis) {
    const int symbol = operand.extents.emplace_back(described.extents[axis].formula, index_of).lone_name();
    if (symbol >= 0 && settings[symbol].kind == Kind::symbol) operand.symbols.emplace_back(axis, symbol);
  }
  const bool is_matrix = operand.extents.size() == 2;
  operand.merges_rows = (is_matrix || described.may_be_column) && !operand.extents.empty() &&
                        operand.extents.front().lone_name() == batch_setting;
  add_type(operand);
  if (!described.layout_flag.empty()) {
    if (!is_matrix || !described.layout_flag.ends_with("-layout"))
      throw InputError(
          fmt::format("{} must be a matrix, and its layout flag end in -layout", described.name));
    operand.layout_setting = add_setting({.kind = Kind::layout,
                                          .name = as_name(described.layout_flag),
                                          .flag = described.layout_flag,
                                          .help = fmt::format("of {}: row or column", described.name),
                                          .usual = described.is_by_columns ? 1 : 0,
                                          .words = {"row", "column"},
                                          .prebuilt = {0, 1}});
  }
  if (!described.replaced.empty()) operand.replaced = static_cast<int>(operand_index(described.replaced));
  operand_names.add(described.name);
  operands.push_back(std::move(operand));
}

void OperationPlan::add_type(PlannedOperand& operand) {
  const OperandDescription& described = *operand.described;
  const auto& [any_of, like] = described.types;
  operand.type_source = operands.size();
  for (const DType dtype : any_of) operand.type_bits |= 1U << static_cast<int>(dtype);
  if (!like.empty()) {
    const int source = operand_names.find(like);
    if (source < 0)
      throw InputError(
          fmt::format("{} is like \"{}\", which is not an operand before it", described.name, like));
    operand.type_source = operands[source].type_source;
    operand.type_setting = operands[source].type_setting;
    if (operand.type_setting >= 0) {
      std::string& help = settings[operand.type_setting].help;
      help.insert(help.find(':'), ", " + described.name);
    }
  } else if (any_of.empty()) {
    throw InputError(fmt::format("{} has no type", described.name));
  } else if (any_of.size() > 1) {
    std::string flag = described.role == Role::output ? "out-dtype" : "dtype";
    if (std::ranges::count(settings, flag, &Setting::flag) > 0) flag = as_flag(described.name) + "-dtype";
    flag = described.type_flag.value_or(flag);
    // A caller's indices are of whichever width its framework made them.
    const bool is_index = std::ranges::is_permutation(any_of, std::array{i32, i64});
    operand.type_setting =
        add_setting({.kind = Kind::type,
                     .name = flag.empty() ? described.name + "_own_dtype" : as_name(flag),
                     .flag = flag,
                     .help = fmt::format("of {}: {}", described.name, names_of(any_of)),
                     .usual = static_cast<std::int32_t>(any_of.front()),
                     .bears_on_config = !flag.empty(),
                     .types = any_of,
                     .prebuilt = is_index ? std::vector{static_cast<int>(i32), static_cast<int>(i64)}
                                          : std::vector<int>()});
  }
}

void OperationPlan::add_knobs() {
  require_at_most(description.knobs.size(), max_knobs, "knobs");
  first_knobs.plan_ = this;
  first_knobs.plan_id_ = id;
  double combination_count = 1;
  for (std::size_t i = 0; KnobDescription& knob : description.knobs) {
    if (knob.values.empty()) throw InputError(fmt::format("the knob {} has no values", knob.name));
    knob_names.add(knob.name);
    first_knobs.values_[i] = knob.values.front();
    combination_count *= static_cast<double>(knob.values.size());
    for (const auto& [option, member] : launch_knobs) {
      if (option != knob.name) continue;
      launch_option_knobs.emplace_back(i, member);
      knob.is_optional = true;
    }
    for (const int value : knob.values) {
      if (value != 0 || !knob.is_optional) changed(first_knobs, {{knob.name, value}});
    }
    ++i;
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

}  // namespace tilewright::detail
