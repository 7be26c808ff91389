#include "tilewright/description.h"

#include "runtime/config/table.h"

namespace tilewright {

using Role = OperandDescription::Role;

Types like(std::string operand) {
  Types types(std::initializer_list<DType>{});
  types.like = std::move(operand);
  return types;
}

OperandDescription OperandDescription::optional(Rule<bool> is_given) && {
  is_optional = true;
  this->is_given = std::move(is_given);
  return std::move(*this);
}

OperandDescription OperandDescription::with_shape(Rule<Shape> rule) && {
  shape = std::move(rule);
  return std::move(*this);
}

OperandDescription OperandDescription::or_column() && {
  may_be_column = true;
  return std::move(*this);
}

OperandDescription OperandDescription::may_replace(std::string input) && {
  replaced = std::move(input);
  return std::move(*this);
}

OperandDescription OperandDescription::updated_if(Rule<bool> rule) && {
  is_updated = std::move(rule);
  return std::move(*this);
}

OperandDescription OperandDescription::with_type_flag(std::string flag) && {
  type_flag = std::move(flag);
  return std::move(*this);
}

OperandDescription OperandDescription::with_layout_flag(std::string flag, bool usually_by_columns) && {
  layout_flag = std::move(flag);
  is_by_columns = usually_by_columns;
  return std::move(*this);
}

OperandDescription OperandDescription::with_values(double least, double greatest, bool either_sign) && {
  values = [=](const Sizes& /*sizes*/) { return RandomValues{least, greatest, either_sign}; };
  return std::move(*this);
}

OperandDescription OperandDescription::with_values(Rule<RandomValues> rule) && {
  values = std::move(rule);
  return std::move(*this);
}

OperandDescription OperandDescription::with_content(Rule<std::vector<double>> rule) && {
  content = std::move(rule);
  return std::move(*this);
}

OperandDescription OperandDescription::judged_by_rows() && {
  is_judged_by_rows = true;
  return std::move(*this);
}

OperandDescription input(std::string name, std::vector<Extent> extents, Types types) {
  return {Role::input, std::move(name), std::move(extents), std::move(types)};
}

OperandDescription in_place(std::string name, std::vector<Extent> extents, Types types) {
  return {Role::in_place, std::move(name), std::move(extents), std::move(types)};
}

OperandDescription output(std::string name, std::vector<Extent> extents, Types types) {
  return {Role::output, std::move(name), std::move(extents), std::move(types)};
}

OperandDescription scratch(std::string name, OperandDescription::Rule<std::int64_t> bytes) {
  return {
      .role = Role::scratch, .name = std::move(name), .extents = {}, .types = i8, .bytes = std::move(bytes)};
}

SymbolDescription flagless(std::string name, int greatest) {
  return {
      .name = std::move(name), .usual = 0, .greatest = greatest, .bears_on_config = false, .has_flag = false};
}

OptionDescription host_option(std::string name) {
  return {.name = std::move(name), .usual = false, .use = OptionUse::argument_only};
}

bool FileEntry::is_near(std::int64_t size) const { return tilewright::is_near(key, size); }

Calls BindFunction::operator()(const Operands& operands, const Knobs& knobs) const {
  return one_ ? Calls(one_(operands, knobs)) : several_(operands, knobs);
}

void BindFunction::launch(const Stream& stream, const Operands& operands, const Knobs& knobs) const {
  if (one_) {
    one_(operands, knobs).launch(stream);
  } else {
    several_(operands, knobs).launch(stream);
  }
}

}  // namespace tilewright
