// The workload that follows from an operation's description.
#pragma once

#include "dsl/operation/plan.h"
#include "tuner/measure/cpu_reference.h"
#include "tuner/workload.h"

namespace tilewright::tuner {

class OperationWorkload : public Workload {
 public:
  /// Takes a value for each of the operation's flags.
  OperationWorkload(const Operation& operation, const Flags& all_flags);

  std::vector<Operand> operands(std::int64_t m) const override;
  std::vector<TensorView> placeholders(std::int64_t m) const override;
  double flops(std::int64_t m) const override;
  double bytes_moved(std::int64_t m) const override;
  void validate(std::span<const TensorView> matrices) const override;
  Launches bind(const Config& config, std::span<const TensorView> matrices) const override;
  void rehearse(Device device, std::int64_t m, const std::set<std::string>& host_options) const override;
  Reference reference(std::span<const HostMatrix* const> inputs, int output, const Sample& sample,
                      DeviceKind device) const override;

  Config default_config(const DeviceProperties& device, std::int64_t m,
                        const Config& overrides) const override;
  ChosenConfig chosen_config(Device device, std::int64_t m) const override;
  std::vector<std::int64_t> keys_in_files(Device device) const override;
  std::int64_t last_exact_batch(Device device) const override {
    return plan_.last_exact_batch(sizes(1), device.properties());
  }
  std::vector<Config> candidates(const DeviceProperties& device, std::int64_t m) const override;
  std::vector<Config> neighbours(const DeviceProperties& device, std::int64_t m,
                                 const Config& leader) const override;

  std::string file_name(const DeviceProperties& device) const override;
  std::optional<Config> portable_entry(const Config& config) const override;
  std::int64_t portable_key(std::int64_t m) const override;
  Config config_from_entry(const Config& entry) const override;
  Config config_on_device(const DeviceProperties& device, const Config& entry) const override;

 private:
  /// One of the tuner's operands.
  struct Slot {
    const detail::PlannedOperand* planned;
    std::optional<int> run;  ///< None if all runs share it.
  };

  Sizes sizes(std::int64_t m, int run = 0) const;
  Sizes chosen_sizes(std::int64_t m) const { return plan_.sizes_to_choose_for(sizes(m)); }
  Operand outline(const Slot& slot, const Sizes& sizes) const;
  std::int64_t batch_of(std::span<const TensorView> matrices) const;
  /// The tuner's matrices of one run with their described axes. There may be only the inputs.
  std::vector<std::optional<TensorView>> arrays(std::span<const TensorView> matrices,
                                                const Sizes& sizes) const;
  Operands check(std::span<const TensorView> matrices, const Sizes& sizes, Device device) const;
  /// With each value that prebuilding covers, of each option from this setting on that has no flag.
  void rehearse_without(std::size_t first, std::vector<std::optional<TensorView>> views, const Sizes& sizes,
                        Device device) const;
  void rehearse_from(std::size_t setting, Sizes sizes, Device device) const;

  Operation operation_;
  const detail::OperationPlan& plan_;
  detail::OperationPlan::Values values_;
  int runs_ = 1;
  std::vector<Slot> slots_;
  mutable CpuReference on_cpu_;
};

}  // namespace tilewright::tuner
