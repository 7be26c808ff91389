#pragma once

#include "kernels/common/choice.h"
#include "tuner/workload.h"

namespace tilewright::kernels {

/// The half of a workload that deals in configs, which follows from the kernel's shape.
template <TunedShape T>
class ShapeWorkload : public tuner::Workload {
 public:
  using Knobs = typename T::Knobs;

  explicit ShapeWorkload(const T& shape) : shape_(shape) {}

  Config default_config(const DeviceProperties& device, std::int64_t m,
                        const Config& overrides) const override {
    const Knobs knobs = shape_.model_choice(device, tuner::standard_batch_sizes[model_batch_index(m)]);
    return shape_.overridden(device, knobs, overrides).to_config();
  }

  tuner::ChosenConfig chosen_config(Device device, std::int64_t m) const override {
    if (const auto* choice = file_choice(shape_, traits(), device, m))
      return {choice->knobs.to_config(), choice->path};
    return {model_choice(shape_, device, m).to_config(), "cost model"};
  }

  std::vector<std::int64_t> keys_in_files(Device device) const override {
    return detail::landmarks_in_files(shape_, traits(), device);
  }

  std::vector<Config> candidates(const DeviceProperties& device, std::int64_t m) const override {
    return to_configs(shape_.candidates(device, m));
  }

  std::vector<Config> neighbours(const DeviceProperties& device, std::int64_t m,
                                 const Config& leader) const override {
    return to_configs(shape_.neighbours(device, m, Knobs::from_entry(leader)));
  }

  std::string file_name(const DeviceProperties& device) const override { return shape_.file_name(device); }

  std::optional<Config> portable_entry(const Config& config) const override {
    return shape_.portable_entry(Knobs::from_entry(config));
  }

  Config config_from_entry(const Config& entry) const override {
    return Knobs::from_entry(entry).to_config();
  }

  Config config_on_device(const DeviceProperties& device, const Config& entry) const override {
    return fitted_entry(shape_, device, entry).to_config();
  }

 protected:
  /// As the host function has them.
  virtual Traits traits() const = 0;
  const T& shape() const { return shape_; }

 private:
  static std::vector<Config> to_configs(const std::vector<Knobs>& all) {
    std::vector<Config> configs(all.size());
    std::ranges::transform(all, configs.begin(), &Knobs::to_config);
    return configs;
  }

  T shape_;
};

}  // namespace tilewright::kernels
