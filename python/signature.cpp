#include "signature.h"

#include <algorithm>
#include <cmath>

#include "object.h"
#include "tilewright/error.h"

namespace tilewright::python {
namespace {

using Kind = Parameter::Kind;
using Role = OperandDescription::Role;

Parameter parameter_of(const OptionDescription& option, std::size_t place) {
  const auto typed = [&](Kind kind, std::string type, std::string usual) {
    return Parameter{option.name, std::move(type), std::move(usual), true, kind, place};
  };
  if (const auto* is_on = std::get_if<bool>(&option.usual))
    return typed(Kind::boolean, "bool", repr_of(*is_on));
  if (const auto* number = std::get_if<double>(&option.usual))
    // Python has no literal for infinity, but reads one that is too large as that.
    return typed(Kind::number, "float",
                 std::isinf(*number) ? (*number > 0 ? "1e999" : "-1e999") : repr_of(*number));
  const auto* integer = std::get_if<int>(&option.usual);
  if (integer == nullptr) return typed(Kind::number, "float | None", "None");
  return option.words.empty() ? typed(Kind::integer, "int", repr_of(*integer))
                              : typed(Kind::word, "str", repr_of(option.words.at(*integer)));
}

/// The summary, and each operand's shape.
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

}  // namespace

Signature signature_of(const OperationDescription& description) {
  const std::vector<OperandDescription>& operands = description.operands;
  const auto is_required_input = [](const auto& each) {
    return each.role == Role::input && !each.is_optional;
  };
  std::vector<Parameter> all, by_name;
  for (auto each = operands.begin(); each != operands.end(); ++each) {
    const bool is_by_name =
        each->role == Role::input ? std::none_of(each, operands.end(), is_required_input) : each->is_optional;
    (is_by_name ? by_name : all)
        .push_back({.name = each->name,
                    .type = each->is_optional ? "Array | None" : "Array",
                    .usual = is_by_name ? "None" : "",
                    .place = static_cast<std::size_t>(each - operands.begin())});
  }
  all.insert(all.end(), by_name.begin(), by_name.end());
  for (std::size_t place = 0; place < description.options.size(); ++place) {
    const OptionDescription& option = description.options[place];
    if (option.use <= OptionUse::argument_only) all.push_back(parameter_of(option, place));
  }
  for (const Parameter& own : {config_parameter, stream_parameter}) {
    if (std::ranges::count(all, own.name, &Parameter::name) > 0)
      throw InputError(description.name + ": Python's functions take a \"" + own.name + "\". Rename yours.");
    all.push_back(own);
  }
  return {description.name, all, documentation_of(description)};
}

Signature scratch_signature_of(const OperationDescription& description, const OperandDescription& scratch) {
  Signature signature = signature_of(description);
  signature.name += "_" + scratch.name + "_bytes";
  std::erase_if(signature.parameters, [&](const Parameter& each) {
    return each.kind == Kind::operand ? description.operands[each.place].role == Role::scratch
                                      : each.kind == Kind::config || each.kind == Kind::stream;
  });
  return signature;
}

std::string spell(const Signature& signature, bool with_types) {
  std::string text;
  bool is_by_name = false;
  for (const Parameter& each : signature.parameters) {
    if (!text.empty()) text += ", ";
    if (each.is_by_name && !std::exchange(is_by_name, true)) text += "*, ";
    text += each.name + (with_types ? ": " + each.type : "");
    if (!each.usual.empty()) text += (with_types ? " = " : "=") + each.usual;
  }
  return signature.name + "(" + text + ")";
}

}  // namespace tilewright::python
