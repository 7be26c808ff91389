// Checking a call's operands and options against the description. Nothing is allocated unless it fails.
#include <fmt/format.h>

#include "dsl/launch/overlap.h"
#include "dsl/operation/plan.h"
#include "tilewright/error.h"
#include "tilewright/operand_checker.h"

namespace tilewright::detail {
namespace {

/// "[M, K]".
std::string in_letters(const OperandDescription& operand) {
  std::vector<std::string_view> formulas;
  formulas.reserve(operand.extents.size());
  for (const Extent& extent : operand.extents) formulas.push_back(extent.formula);
  return fmt::format("[{}]", fmt::join(formulas, ", "));
}

/// Leading dimensions are merged, so [batch, time, ...] would otherwise pass for [time, batch, ...].
bool are_in_other_orders(const TensorView& first, const TensorView& second) {
  const auto leading = [](const TensorView& operand) {
    Shape extents;
    for (int axis = 0; axis + 1 < operand.rank(); ++axis) {
      if (operand.shape()[axis] != 1) extents.push_back(operand.shape()[axis]);
    }
    return extents;
  };
  const Shape a = leading(first), b = leading(second);
  return a != b && std::ranges::is_permutation(a, b);
}

/// With the described number of axes, where it has another and may.
TensorView reshaped(const OperationPlan& plan, const PlannedOperand& operand, const TensorView& view) {
  const OperandDescription& described = *operand.described;
  if (described.may_be_column && view.rank() == 0) return {view.device(), view.data(), view.dtype(), {1}};
  if (described.may_be_column ? view.rank() < 2 || view.shape()[-1] != 1 : !operand.merges_rows)
    plan.fail("{} must be {}, but its shape is {}", described.name, in_letters(described),
              view.shape().to_string());
  const TensorView matrix = OperandChecker(plan.description.name).merge_rows(described.name, view);
  if (!described.may_be_column) return matrix;
  return {matrix.device(), matrix.data(), matrix.dtype(), {matrix.shape()[0]}, {matrix.strides()[0]}};
}

void require_scratch(const OperationPlan& plan, const std::string& name, const TensorView& scratch,
                     std::int64_t bytes) {
  if (scratch.dtype() != i8 || scratch.rank() != 1 || scratch.shape()[0] < bytes) {
    plan.fail("{0} is {1} of {2}, but must be a vector of at least {3} i8, as {4}_{0}_bytes says", name,
              scratch.shape().to_string(), name_of(scratch.dtype()), bytes, plan.description.name);
  }
  if (bytes > 0 && (scratch.strides()[0] != 1 || reinterpret_cast<std::uintptr_t>(scratch.data()) % 16 != 0))
    plan.fail(name +
              " must be contiguous, and start on a multiple of 16 bytes. Give it an allocation of its own.");
}

[[noreturn]] void refuse_shape(const OperationPlan& plan, std::size_t index, const Shape& given,
                               const Sizes& sizes) {
  const PlannedOperand& operand = plan.operands[index];
  Shape wanted = plan.shape_of(operand, sizes);
  // A symbol that was read from this very operand says nothing against its transpose.
  Shape if_transposed = wanted;
  for (const auto& own : operand.symbols) {
    const auto has_it = [&](const PlannedOperand& earlier) {
      return std::ranges::count(earlier.symbols, own.second, &std::pair<int, int>::second) > 0;
    };
    if (given.rank() == 2 && std::ranges::none_of(std::span(plan.operands).first(index), has_it))
      if_transposed[own.first] = given[1 - own.first];
  }
  const bool is_transposed = wanted.rank() == 2 && given == Shape{if_transposed[1], if_transposed[0]};
  if (is_transposed) wanted = if_transposed;
  plan.fail("{} is {}, but must be {} = {}{}", operand.described->name, given.to_string(),
            in_letters(*operand.described), wanted.to_string(),
            is_transposed ? ". If it is stored transposed, pass its t()." : "");
}

/// A whole number within its limits, as nearly every option is.
bool is_plain(const OptionValue& given, const Setting& setting) {
  return given.value && setting.is_whole_number() && *given.value >= setting.least &&
         *given.value <= setting.greatest && *given.value == static_cast<std::int32_t>(*given.value);
}

bool has_shape(const PlannedOperand& operand, const Shape& given, const Sizes& sizes) {
  if (operand.extents.empty()) return given == operand.described->shape(sizes);
  for (const std::int64_t* extent = given.begin(); const Formula& formula : operand.extents) {
    if (*extent++ != formula.evaluate(OperationPlan::values_of(sizes))) return false;
  }
  return true;
}

}  // namespace

/// The first that is given, of those that are alike, fixes their type.
[[gnu::always_inline]] inline void OperationPlan::take_type(std::size_t index, DType dtype,
                                                            Operands& checked) const {
  const PlannedOperand& operand = operands[index];
  const PlannedOperand& source = operands[operand.type_source];
  const std::string& name = operand.described->name;
  for (std::size_t other = operand.type_source; other < index; ++other) {
    const std::optional<TensorView>& earlier = checked.views_[other];
    if (!earlier || operands[other].type_source != operand.type_source) continue;
    if (earlier->dtype() == dtype) return;
    fail("{} is {}, but must be {} as {} is", name, name_of(dtype), name_of(earlier->dtype()),
         operands[other].described->name);
  }
  if ((source.type_bits >> static_cast<int>(dtype) & 1) == 0 && source.described->role != Role::scratch)
    fail("{} is {}, but must be {}", name, name_of(dtype), names_of(source.described->types.any_of));
  if (operand.type_setting >= 0) checked.values_[operand.type_setting] = static_cast<std::int32_t>(dtype);
}

/// What can be said of each operand before the symbols are all known.
void OperationPlan::take_all(std::span<const OperandArgument> views, Operands& checked) const {
  std::uint32_t known = 0;
  for (std::size_t i = 0; i < views.size(); ++i) {
    const PlannedOperand& operand = operands[i];
    if (views[i].view == nullptr) {
      if (!operand.described->is_optional) fail(operand.described->name + " is missing");
      continue;
    }
    const TensorView& view = *views[i].view;
    take_type(i, view.dtype(), checked);
    const bool is_as_described = view.rank() == std::ssize(operand.extents) || operand.extents.empty();
    const TensorView& taken = is_as_described ? checked.views_[i].emplace(view)
                                              : checked.views_[i].emplace(reshaped(*this, operand, view));
    const Shape& shape = taken.shape();
    if (operand.layout_setting >= 0)
      checked.values_[operand.layout_setting] = taken.strides()[0] == 1 && shape[1] > 1 ? 1 : 0;
    for (const auto& [axis, symbol] : operand.symbols) {
      if ((known >> symbol & 1) != 0) continue;
      known |= 1U << symbol;
      const std::int64_t extent = shape.begin()[axis];
      if (extent > max_extent) {
        fail("{} is {}, and no extent may be over {}. Split it.", operand.described->name, shape.to_string(),
             max_extent);
      }
      checked.values_[symbol] = static_cast<std::int32_t>(extent);
    }
  }
}

/// A launch checks its own arguments, but cannot know what another reads or writes.
void OperationPlan::require_own_memory(const Operands& checked) const {
  std::array<Footprint, max_operands> reached;
  for (int i = 0; i < std::ssize(operands); ++i) {
    const std::optional<TensorView>& view = checked.views_[i];
    reached[i] = view && view->data() != nullptr ? footprint(*view) : Footprint{0, 0};
    if (!view || description.operands[i].role == Role::input) continue;
    for (int other = 0; other < i; ++other) {
      const std::optional<TensorView>& earlier = checked.views_[other];
      if (reached[i].meets(reached[other]) && other != operands[i].replaced && earlier)
        OperandChecker(description.name)
            .require_apart(description.operands[other].name, *earlier, description.operands[i].name, *view);
    }
  }
}

void OperationPlan::require_agreement(std::span<const OperandArgument> views, const Operands& checked) const {
  for (const int symbol : limited_symbols) {
    const Setting& setting = settings[symbol];
    OperandChecker(description.name)
        .require_within(setting.name, checked.values_[symbol], setting.least, setting.greatest);
  }
  if (description.refusal) {
    if (const std::string reason = description.refusal(checked); !reason.empty()) fail(reason);
  }
  std::optional<std::size_t> first_merged;
  for (std::size_t i = 0; i < views.size(); ++i) {
    const std::optional<TensorView>& view = checked.views_[i];
    const OperandDescription& described = *operands[i].described;
    if (!view && described.role == Role::scratch && described.bytes(checked) > 0)
      fail("this call needs a {0}, of {1}_{0}_bytes", described.name, description.name);
    if (!view) continue;
    if (described.role == Role::scratch) {
      require_scratch(*this, described.name, *view, described.bytes(checked));
      continue;
    }
    if (!has_shape(operands[i], view->shape(), checked)) refuse_shape(*this, i, view->shape(), checked);
    if (described.role != Role::input)
      OperandChecker(description.name).require_distinct_elements(described.name, *view);
    if (!operands[i].merges_rows || views[i].view->rank() < 3) continue;
    if (!first_merged) first_merged = i;
    if (const TensorView& first = *views[*first_merged].view; are_in_other_orders(first, *views[i].view)) {
      fail("{} is {} and {} is {}, with the leading dimensions in another order. Transpose one.",
           description.operands[*first_merged].name, first.shape().to_string(), described.name,
           views[i].view->shape().to_string());
    }
  }
  if (description.bind.may_launch_several()) require_own_memory(checked);
}

Operands OperationPlan::check(Device device, std::span<const OperandArgument> views,
                              std::span<const OptionValue> options, std::size_t count) const {
  if (views.size() != count) {
    fail("it takes {} operands ({}), but was given {}", count,
         names_of(std::span(description.operands).first(count)), views.size());
  }
  Operands checked(sizes_with(values_before_a_call), device);
  for (const OptionValue& option : options) {
    const int index = setting_names.find(option.name);
    if (index < 0 || settings[index].use > Setting::Use::argument_only)
      fail("there is no option \"{}\". It has {}.", option.name.text(), names_of(description.options));
    try {
      checked.values_[index] = is_plain(option, settings[index])
                                   ? static_cast<std::int32_t>(option.value.value_or(0))
                                   : settings[index].read_argument(option);
    } catch (const InputError& error) {
      fail(error.what());
    }
  }
  take_all(views, checked);
  if (description.infer) description.infer(checked);
  require_agreement(views, checked);
  return checked;
}

Operands OperationPlan::check(Device device, std::span<const OperandArgument> views,
                              const Sizes& sizes) const {
  Operands checked(sizes, device);
  take_all(views, checked);
  require_agreement(views, checked);
  return checked;
}

bool OperationPlan::has_work(const Operands& checked) const {
  bool has_outputs = false;
  // Inputs come first.
  for (auto i = std::ssize(operands) - 1; i >= 0 && description.operands[i].role != Role::input; --i) {
    const std::optional<TensorView>& view = checked.views_[i];
    if (!view || description.operands[i].role == Role::scratch) continue;
    if (std::ranges::find(view->shape(), 0) == view->shape().end()) return true;
    has_outputs = true;
  }
  return !has_outputs;
}

}  // namespace tilewright::detail
