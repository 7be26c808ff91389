#include "tilewright/operation.h"

#include <fmt/format.h>

#include <algorithm>

#include "dsl/operation/shape.h"

namespace tilewright {

using detail::OperationPlan;
using detail::Role;

namespace {

struct RecentChoice {
  std::uint64_t plan_id;
  std::uint64_t generation;
  Device device;
  OperationPlan::Values values;
  Knobs knobs;
};

}  // namespace

// Not defaulted in the class, where `Calls{}` would first clear all of its room.
Calls::Calls() = default;
Calls::Calls(Call&& only) : size_(1) { calls_[0].emplace(std::move(only)); }
Calls::Calls(std::initializer_list<Call> all) {
  for (const Call& call : all) push_back(call);
}

void Calls::push_back(Call call) {
  if (size_ == calls_.size())
    throw InputError(fmt::format("an operation has at most {} launches", calls_.size()));
  calls_[size_++].emplace(std::move(call));
}

const Call& Calls::operator[](std::size_t index) const {
  const std::optional<Call>& call = calls_.at(index);
  if (!call) throw InputError(fmt::format("there is no launch {} among {}", index, size_));
  return *call;
}

void Calls::launch(const Stream& stream) const {
  for (std::size_t i = 0; i < size_; ++i) (*this)[i].launch(stream);
}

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

Types like(std::string operand) {
  Types types(std::initializer_list<DType>{});
  types.like = std::move(operand);
  return types;
}

OperandDescription OperandDescription::with_values(double least, double greatest, bool either_sign) const {
  OperandDescription copy = *this;
  std::tie(copy.smallest, copy.largest, copy.is_signed) = std::tie(least, greatest, either_sign);
  return copy;
}

OperandDescription OperandDescription::with_content(Content make) const {
  OperandDescription copy = *this;
  copy.content = std::move(make);
  return copy;
}

OperandDescription OperandDescription::with_layout_flag(std::string flag) const {
  OperandDescription copy = *this;
  copy.layout_flag = std::move(flag);
  return copy;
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

OperandDescription scratch(std::string name, OperandDescription::Bytes bytes) {
  return {
      .role = Role::scratch, .name = std::move(name), .extents = {}, .types = i8, .bytes = std::move(bytes)};
}

Operation::Operation(OperationDescription description) {
  const std::string name = description.name;
  try {
    plan_ = std::make_shared<const OperationPlan>(std::move(description));
  } catch (const InputError& error) {
    mistake_ = fmt::format("the description of \"{}\" is wrong: {}", name, error.what());
  }
}

void Operation::operator()(const Stream& stream, std::initializer_list<TensorView> operands,
                           std::initializer_list<OptionValue> options,
                           const std::optional<Config>& config) const {
  launch(stream, operands, options, config);
}

void Operation::launch(const Stream& stream, std::span<const TensorView> operands,
                       std::span<const OptionValue> options, const std::optional<Config>& config) const {
  const Operands checked = check(operands, options);
  const Knobs knobs = choose(stream.device(), checked, config);
  if (plan_->has_output_elements(checked)) plan_->description.bind.launch(stream, checked, knobs);
}

Operands Operation::check(std::span<const TensorView> operands, std::span<const OptionValue> options) const {
  const OperationPlan& plan = OperationPlan::of(*this);
  return plan.check(operands, options, plan.operands.size());
}

Knobs Operation::choose(Device device, const Operands& operands, const std::optional<Config>& config) const {
  const OperationPlan& plan = OperationPlan::of(*this);
  if (plan.description.knobs.empty() && !config) return plan.first_knobs;
  const OperationPlan::Values& values = OperationPlan::values_of(operands);
  const auto look_up = [&] {
    const detail::OperationShape shape(plan, values);
    const Knobs knobs =
        detail::choose_knobs(shape, shape, device, values[OperationPlan::batch_setting], config);
    return config ? knobs : plan.replacement_for(knobs, operands, device.properties()).value_or(knobs);
  };
  if (config) return look_up();

  // A model's layers repeat a few calls, which so skip the look-up's locks and maps.
  thread_local std::array<std::optional<RecentChoice>, 32> recent;
  std::uint64_t hash = plan.id;
  for (std::size_t i = 0; i < plan.settings.size(); ++i) hash = (hash + values[i]) * 0x9e3779b97f4a7c15;
  std::optional<RecentChoice>& held = recent[(hash >> 32) % recent.size()];
  const std::uint64_t generation = config_generation();
  if (!held || held->plan_id != plan.id || held->generation != generation || held->device != device ||
      held->values != values)
    held = RecentChoice{plan.id, generation, device, values, look_up()};
  return held->knobs;
}

std::vector<std::int64_t> Operation::scratch_bytes(std::span<const TensorView> others,
                                                   std::span<const OptionValue> options) const {
  const std::span<const OperandDescription> all = description().operands;
  const auto scratches = all.last(std::ranges::count(all, Role::scratch, &OperandDescription::role));
  const Operands checked = plan_->check(others, options, all.size() - scratches.size());
  std::vector<std::int64_t> bytes;
  for (const OperandDescription& each : scratches) bytes.push_back(each.bytes(checked));
  return bytes;
}

const OperationDescription& Operation::description() const { return OperationPlan::of(*this).description; }

}  // namespace tilewright
