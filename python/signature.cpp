#include "signature.h"

#include <nanobind/nanobind.h>

#include <algorithm>
#include <cmath>

#include "tilewright/error.h"

namespace tilewright::python {
namespace {

using Kind = Parameter::Kind;
using Role = OperandDescription::Role;

Parameter parameter_of(const OptionDescription& option) {
  const auto typed = [&](std::string type, std::string usual) {
    return Parameter{Kind::option, option.name, std::move(type), std::move(usual)};
  };
  const auto quoted = [](const std::string& word) { return nanobind::repr(nanobind::str(word.c_str())); };
  if (const auto* is_on = std::get_if<bool>(&option.usual)) return typed("bool", *is_on ? "True" : "False");
  if (const auto* number = std::get_if<double>(&option.usual))
    // Python has no literal for infinity, but reads one that is too large as that.
    return typed("float", std::isinf(*number) ? (*number > 0 ? "1e999" : "-1e999")
                                              : nanobind::repr(nanobind::float_(*number)).c_str());
  const auto* integer = std::get_if<int>(&option.usual);
  if (integer == nullptr) return typed("float | None", "None");
  return option.words.empty() ? typed("int", std::to_string(*integer))
                              : typed("str", quoted(option.words.at(*integer)).c_str());
}

}  // namespace

std::vector<Parameter> parameters_of(const OperationDescription& description) {
  const std::vector<OperandDescription>& operands = description.operands;
  const auto is_required_input = [](const auto& each) {
    return each.role == Role::input && !each.is_optional;
  };
  std::vector<Parameter> all, by_name;
  for (auto each = operands.begin(); each != operands.end(); ++each) {
    const bool is_by_name =
        each->role == Role::input ? std::none_of(each, operands.end(), is_required_input) : each->is_optional;
    (is_by_name ? by_name : all)
        .push_back({Kind::operand, each->name, each->is_optional ? "Array | None" : "Array",
                    is_by_name ? "None" : "", static_cast<std::size_t>(each - operands.begin())});
  }
  all.insert(all.end(), by_name.begin(), by_name.end());
  for (const OptionDescription& option : description.options) {
    if (option.use <= OptionUse::argument_only) all.push_back(parameter_of(option));
  }
  for (const Parameter& own : {Parameter{Kind::config, "config", "Mapping[str, int] | None", "None"},
                               Parameter{Kind::stream, "stream", "int | None", "None"}}) {
    if (std::ranges::count(all, own.name, &Parameter::name) > 0)
      throw InputError(description.name + ": Python's functions take a \"" + own.name + "\". Rename yours.");
    all.push_back(own);
  }
  return all;
}

std::vector<Parameter> scratch_parameters_of(const OperationDescription& description) {
  std::vector<Parameter> all = parameters_of(description);
  std::erase_if(all, [&](const Parameter& each) {
    return each.kind == Kind::operand ? description.operands[each.place].role == Role::scratch
                                      : each.kind != Kind::option;
  });
  return all;
}

std::string spell(const std::vector<Parameter>& parameters, bool with_types) {
  std::string text;
  bool is_by_name = false;
  for (const Parameter& each : parameters) {
    if (!text.empty()) text += ", ";
    if (!each.usual.empty() && !std::exchange(is_by_name, true)) text += "*, ";
    text += each.name + (with_types ? ": " + each.type : "");
    if (is_by_name) text += (with_types ? " = " : "=") + each.usual;
  }
  return text;
}

std::string documentation_of(const OperationDescription& description) {
  std::string text = description.summary + "\n";
  for (const OperandDescription& operand : description.operands) {
    text += "\n" + operand.name + (operand.role == Role::scratch ? "[bytes" : "");
    for (const char* before = "["; const Extent& extent : operand.extents)
      text += std::exchange(before, ", ") + extent.formula;
    text += operand.role == Role::input ? "]" : "], written";
  }
  return text;
}

}  // namespace tilewright::python
