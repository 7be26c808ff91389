#include "tilewright/operation.h"

#include <fmt/format.h>

#include "dsl/operation/plan.h"

namespace tilewright {

using detail::OperationPlan;
using detail::Role;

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
