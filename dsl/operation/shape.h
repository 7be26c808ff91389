// An operation's sizes as the choice of configs wants them.
#pragma once

#include <cstring>

#include "dsl/operation/amd_knobs.h"
#include "dsl/operation/choice.h"
#include "dsl/operation/plan.h"

namespace tilewright::detail {

/// Both the `TunedShape` and its traits. The batch, and what has no bearing on the config, are left out, so
/// that they may change from call to call at no cost.
class OperationShape {
 public:
  using Knobs = tilewright::Knobs;
  struct Key {
    auto operator<=>(const Key&) const = default;
  };

  OperationShape(const OperationPlan& plan, const OperationPlan::Values& values)
      : plan_(&plan), plan_id_(plan.id), values_(values) {
    for (std::size_t i = 0; i < plan.settings.size(); ++i) {
      if (i == OperationPlan::batch_setting || !plan.settings[i].bears_on_config)
        values_[i] = plan.usual_values[i];
    }
  }

  std::string file_name(const DeviceProperties& device) const { return plan_->file_name(at(1), device); }
  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const {
    return plan_->default_knobs(at(m), device);
  }
  Knobs overridden(const DeviceProperties& /*device*/, const Knobs& knobs, const Config& config) const {
    return plan_->changed(knobs, config);
  }
  friend Knobs knobs_of_entry(const OperationShape& shape, const DeviceProperties& device,
                              const Config& entry, bool has_run) {
    const OperationPlan& plan = *shape.plan_;
    const bool is_taken_as_is = has_run || !plan.first_knobs.to_config().find("num_stages");
    return plan.changed(plan.first_knobs, is_taken_as_is ? entry : kernels::entry_on_device(entry, device),
                        true);
  }

  /// The layouts are among the values, and so in the key already.
  static Key key() { return {}; }
  UnnamedFlags flags() const {
    UnnamedFlags flags;
    for (std::size_t i = OperationPlan::batch_setting + 1; i < plan_->settings.size(); ++i) {
      const Setting& setting = plan_->settings[i];
      // A name of another's making may leave anything out.
      const bool may_be_unnamed = plan_->description.file_name && setting.bears_on_config;
      if (setting.kind == Setting::Kind::layout || may_be_unnamed)
        (setting.kind == Setting::Kind::symbol ? flags.sizes : flags.forms)[setting.flag] =
            setting.spell(values_[i]);
    }
    return flags;
  }

  std::strong_ordering operator<=>(const OperationShape& other) const {
    if (plan_id_ != other.plan_id_) return plan_id_ <=> other.plan_id_;
    return std::memcmp(values_.data(), other.values_.data(), sizeof(values_)) <=> 0;
  }
  bool operator==(const OperationShape& other) const { return std::is_eq(*this <=> other); }

 private:
  Sizes at(std::int64_t m) const {
    OperationPlan::Values values = values_;
    values[OperationPlan::batch_setting] = static_cast<std::int32_t>(m);
    return plan_->sizes_with(values);
  }

  const OperationPlan* plan_;  ///< A memo's copy may outlive it, but is only compared.
  std::uint64_t plan_id_;
  OperationPlan::Values values_;
};

}  // namespace tilewright::detail
