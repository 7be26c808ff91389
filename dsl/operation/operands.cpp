// Checking a call's operands and options against the description. Nothing is allocated unless it fails.
#include "dsl/operation/operand_checker.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "dsl/launch/overlap.h"
#include "dsl/operation/plan.h"
#include "dsl/operation/traits.h"

namespace tilewright {
namespace detail {
namespace {

using Kind = Setting::Kind;

/// "[M, K]".
std::string in_letters(const OperandDescription& operand) {
  std::vector<std::string_view> formulas;
  formulas.reserve(operand.extents.size());
  for (const Extent& extent : operand.extents) formulas.push_back(extent.formula);
  return fmt::format("[{}]", fmt::join(formulas, ", "));
}

}  // namespace

Sizes OperationPlan::sizes_with(const Values& values) const {
  Sizes sizes;
  sizes.plan_ = this;
  sizes.values_ = values;
  return sizes;
}

DType OperationPlan::dtype_of(const PlannedOperand& operand, const Values& values) const {
  return operand.type_setting >= 0 ? static_cast<DType>(values[operand.type_setting])
                                   : description.operands[operand.type_source].types.any_of.front();
}

Shape OperationPlan::shape_of(const PlannedOperand& operand, const Values& values) const {
  if (operand.described->role == Role::scratch) return {operand.described->bytes(sizes_with(values))};
  Shape shape;
  for (const Formula& extent : operand.extents) shape.push_back(extent.evaluate(values));
  if (std::ranges::min(shape) < 0)
    fail(fmt::format("{} would be {} = {}", operand.described->name, in_letters(*operand.described),
                     shape.to_string()));
  return shape;
}

void OperationPlan::set_options(Values& values, std::span<const OptionValue> options) const {
  for (const auto& [name, value] : options) {
    const auto found = std::ranges::find_if(
        settings, [&](const Setting& each) { return each.is_option() && is_same_name(each.name, name); });
    if (found == settings.end())
      fail(fmt::format("there is no option \"{}\". It has {}.", name, names_of(description.options)));
    std::int32_t& held = values[found - settings.begin()];
    if (found->kind == Kind::number) {
      held = std::bit_cast<std::int32_t>(static_cast<float>(value));
      continue;
    }
    const double greatest = found->kind == Kind::boolean ? 1 : kernels::max_extent;
    if (value < found->least)
      fail(fmt::format("{} is {}, but must be at least {}", name, value, found->least));
    if (value > greatest || value != std::floor(value))
      fail(fmt::format("{} is {}, but must be a whole number up to {}", name, value, greatest));
    held = static_cast<std::int32_t>(value);
  }
}

/// What can be said of one operand before the symbols are all known.
void OperationPlan::take(std::size_t index, const TensorView& view, Operands& checked) const {
  const PlannedOperand& operand = operands[index];
  const OperandDescription& described = *operand.described;
  const std::string& name = described.name;
  const DType dtype = view.dtype();
  if (described.role == Role::scratch) {
    checked.views_[index].emplace(view);
    return;
  }
  if (operand.type_source != index) {
    if (const DType wanted = dtype_of(operand, checked.values_); dtype != wanted)
      fail(fmt::format("{} is {}, but must be {}, as {} is", name, name_of(dtype), name_of(wanted),
                       described.types.like));
  } else if ((operand.type_bits >> static_cast<int>(dtype) & 1) == 0) {
    std::vector<std::string_view> names(described.types.any_of.size());
    std::ranges::transform(described.types.any_of, names.begin(), name_of);
    fail(fmt::format("{} is {}, but must be {}", name, name_of(dtype), fmt::join(names, " or ")));
  } else if (operand.type_setting >= 0) {
    checked.values_[operand.type_setting] = static_cast<std::int32_t>(dtype);
  }

  const bool has_its_rank = view.rank() == std::ssize(operand.extents);
  if (!has_its_rank && !operand.merges_rows)
    fail(fmt::format("{} must be {}, but its shape is {}", name, in_letters(described),
                     view.shape().to_string()));
  const TensorView& taken = has_its_rank
                                ? checked.views_[index].emplace(view)
                                : checked.views_[index].emplace(
                                      kernels::OperandChecker(description.name).batch(name, view, {dtype}));
  if (std::ranges::max(taken.shape()) > kernels::max_extent) {
    fail(fmt::format("{} is {}, and no extent may be over {}. Split it.", name, taken.shape().to_string(),
                     kernels::max_extent));
  }
  for (const auto& [axis, symbol] : operand.symbols)
    checked.values_[symbol] = static_cast<std::int32_t>(taken.shape()[axis]);
  if (operand.layout_setting >= 0)
    checked.values_[operand.layout_setting] =
        static_cast<std::int32_t>(kernels::Trait::layout({}, taken).value);
}

void OperationPlan::require_agreement(std::size_t index, std::span<const TensorView> views,
                                      const Operands& checked) const {
  const kernels::OperandChecker checker(description.name);
  const PlannedOperand& operand = operands[index];
  const OperandDescription& described = *operand.described;
  const auto& taken = checked.views_[index];
  if (!taken) return;
  if (described.role == Role::scratch) {
    checker.require_scratch(*taken, described.bytes(checked), "Operation::scratch_bytes");
    for (std::size_t other = 0; other < index; ++other)
      checker.require_outside(*taken, {{description.operands[other].name, views[other]}});
    return;
  }
  const std::int64_t* given = taken->shape().begin();
  for (const Formula& extent : operand.extents) {
    if (*given++ == extent.evaluate(checked.values_)) continue;
    const Shape wanted = shape_of(operand, checked.values_);
    if (wanted.rank() == 2)
      checker.require_shape(described.name, *taken, in_letters(described), wanted[0], wanted[1]);
    fail(fmt::format("{} is {}, but must be {} = {}", described.name, taken->shape().to_string(),
                     in_letters(described), wanted.to_string()));
  }
  for (std::size_t other = 0; operand.merges_rows && views[index].rank() > 2 && other < index; ++other) {
    if (operands[other].merges_rows)
      checker.require_same_order(description.operands[other].name, views[other],
                                 {{described.name, views[index]}});
  }
  if (described.role == Role::input) return;
  checker.require_distinct_elements(described.name, *taken);
  // A launch checks its own arguments, but cannot know what a later one reads.
  if (!description.bind.may_launch_several() || taken->data() == nullptr) return;
  for (std::size_t other = 0; other < index; ++other) {
    if (may_overlap(*taken, views[other]))
      fail(fmt::format("{} overlaps {}. Give each memory of its own.", described.name,
                       description.operands[other].name));
  }
}

Operands OperationPlan::check(std::span<const TensorView> views, std::span<const OptionValue> options,
                              std::size_t count) const {
  if (views.size() != count) {
    fail(fmt::format("it takes {} operands ({}), but was given {}", count,
                     names_of(std::span(description.operands).first(count)), views.size()));
  }
  Operands checked(sizes_with(usual_values));
  set_options(checked.values_, options);
  for (std::size_t i = 0; i < count; ++i) take(i, views[i], checked);
  if (description.refusal) {
    if (const std::string reason = description.refusal(checked); !reason.empty()) fail(reason);
  }
  for (std::size_t i = 0; i < count; ++i) require_agreement(i, views, checked);
  return checked;
}

Operands OperationPlan::operands_with(const Values& values, std::span<const TensorView> views) const {
  Operands given(sizes_with(values));
  std::ranges::copy(views, given.views_.begin());
  return given;
}

bool OperationPlan::has_output_elements(const Operands& checked) const {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Role role = description.operands[i].role;
    const auto& view = checked.views_[i];
    if ((role == Role::in_place || role == Role::output) && view && view->shape().size() != 0) return true;
  }
  return false;
}

}  // namespace detail

std::int64_t Sizes::size(std::string_view name) const {
  for (std::size_t i = 0; i < plan_->settings.size(); ++i) {
    if (plan_->settings[i].is_whole_number() && detail::is_same_name(plan_->settings[i].name, name))
      return values_[i];
  }
  plan_->fail(fmt::format("\"{}\" is neither a symbol nor an integer or boolean option", name));
}

float Sizes::number(std::string_view name) const {
  for (std::size_t i = 0; i < plan_->settings.size(); ++i) {
    if (plan_->settings[i].kind == detail::Kind::number &&
        detail::is_same_name(plan_->settings[i].name, name))
      return std::bit_cast<float>(values_[i]);
  }
  plan_->fail(fmt::format("\"{}\" is not a floating-point option", name));
}

DType Sizes::dtype(std::string_view operand) const {
  return plan_->dtype_of(plan_->operands[plan_->operand_index(operand)], values_);
}

Operands::Operands(const Sizes& sizes) : Sizes(sizes) {}

const TensorView& Operands::operator[](std::string_view name) const {
  const auto& view = views_[plan_->operand_index(name)];
  if (!view) plan_->fail(fmt::format("a reference is given only the inputs, and {} is not one", name));
  return *view;
}

double Operands::at(std::string_view name, std::int64_t row, std::int64_t column) const {
  const TensorView& view = (*this)[name];
  return load_element(view.dtype(), address(name, row, column));
}

std::vector<double> Operands::row(std::string_view name, std::int64_t row) const {
  const TensorView& view = (*this)[name];
  std::vector<double> values(view.shape()[-1]);
  if (values.empty()) return values;
  const std::byte* element = address(name, row, 0);
  for (double& value : values) {
    value = load_element(view.dtype(), element);
    element += view.strides()[-1] * size_in_bytes(view.dtype());
  }
  return values;
}

const std::byte* Operands::address(std::string_view name, std::int64_t row, std::int64_t column) const {
  const TensorView& view = (*this)[name];
  const Shape& shape = view.shape();
  if (view.device() != Device::cpu() || view.data() == nullptr)
    plan_->fail(fmt::format("{} is not in the host's memory. Only a reference may read an operand.", name));
  if (column < 0 || column >= shape[-1] || row < 0 || row >= shape.size() / shape[-1])
    plan_->fail(
        fmt::format("{} is {}, and has no row {} with a column {}", name, shape.to_string(), row, column));
  std::int64_t offset = column * view.strides()[-1];
  for (int axis = view.rank() - 2; axis >= 0; row /= shape[axis--])
    offset += row % shape[axis] * view.strides()[axis];
  return static_cast<const std::byte*>(view.data()) + (offset * size_in_bytes(view.dtype()));
}

}  // namespace tilewright
