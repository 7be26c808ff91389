#include "tilewright/operation.h"

#include <fmt/format.h>

#include "dsl/operation/plan.h"
#include "dsl/operation/shape_record.h"
#include "runtime/config/search.h"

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

Operation::Operation(OperationDescription description) {
  const std::string name = description.name;
  try {
    plan_ = std::make_shared<const OperationPlan>(std::move(description));
  } catch (const InputError& error) {
    mistake_ = fmt::format("the description of \"{}\" is wrong: {}", name, error.what());
  }
}

void Operation::operator()(const Stream& stream, std::initializer_list<OperandArgument> operands,
                           std::initializer_list<OptionValue> options,
                           const std::optional<Config>& config) const {
  launch(stream, operands, options, config);
}

void Operation::launch(const Stream& stream, std::span<const OperandArgument> operands,
                       std::span<const OptionValue> options, const std::optional<Config>& config) const {
  const OperationPlan& plan = OperationPlan::of(*this);
  const Operands checked = plan.check(stream.device(), operands, options, plan.operands.size());
  const Knobs knobs = choose(checked, config);
  if (plan.has_work(checked)) plan.description.bind.launch(stream, checked, knobs);
}

Operands Operation::check(Device device, std::initializer_list<OperandArgument> operands,
                          std::initializer_list<OptionValue> options) const {
  const OperationPlan& plan = OperationPlan::of(*this);
  return plan.check(device, operands, options, plan.operands.size());
}

Knobs Operation::choose(const Operands& operands, const std::optional<Config>& config) const {
  const OperationPlan& plan = OperationPlan::of(*this);
  if (!plan.has_checked(operands))
    plan.fail("these operands are another operation's. Pass them through its own `check`.");
  const Device device = operands.device();
  if (config) return plan.choose(operands, device, config).knobs;

  // A model's layers repeat a few calls, which so skip the look-up's locks and maps.
  thread_local std::array<std::optional<RecentChoice>, 64> recent;
  const OperationPlan::Values& values = OperationPlan::values_of(operands);
  std::uint64_t hash = plan.id;
  for (std::size_t i = 0; i < values.size(); ++i)
    hash += static_cast<std::uint32_t>(values[i]) * (2 * i * i + 3);
  std::optional<RecentChoice>& held = recent[(hash * 0x9e3779b97f4a7c15) >> 58];
  const std::uint64_t generation = config_generation();
  if (!held || held->plan_id != plan.id || held->generation != generation || held->device != device ||
      held->values != values) {
    detail::record_shape(plan, operands);
    held =
        RecentChoice{plan.id, generation, device, values, plan.choose(operands, device, std::nullopt).knobs};
  }
  return held->knobs;
}

std::vector<std::int64_t> Operation::scratch_bytes(std::span<const OperandArgument> others,
                                                   std::span<const OptionValue> options) const {
  const std::span<const OperandDescription> all = description().operands;
  const auto scratches = all.last(std::ranges::count(all, Role::scratch, &OperandDescription::role));
  const Operands checked = plan_->check(Device::cpu(), others, options, all.size() - scratches.size());
  std::vector<std::int64_t> bytes;
  for (const OperandDescription& each : scratches) bytes.push_back(each.bytes(checked));
  return bytes;
}

const OperationDescription& Operation::description() const { return OperationPlan::of(*this).description; }

}  // namespace tilewright
