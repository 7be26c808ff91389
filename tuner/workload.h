// All that the tuner knows of a kernel. It follows from the operation's description.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "dsl/operation/plan.h"
#include "tuner/measure/cpu_reference.h"
#include "tuner/measure/host_matrix.h"

namespace tilewright::tuner {

/// A kernel and its flags, as they are typed.
struct Subject {
  std::string kernel;
  Flags parameters = {};
  std::string engine = {};  ///< Whose Triton kernel for the same job is meant. Empty for our own.
};

struct ChosenConfig {
  Config config;
  std::string source;  ///< The path of a file, or "cost model".
};

/// What `--host-options` may name for it.
std::set<std::string> host_options_of(const Operation& operation);

/// A kernel with everything but the batch size, `m`, fixed. Configs that it returns have every knob.
/// An engine's kernel for the same job has the same operands, and overrides what concerns configs.
class Workload {
 public:
  /// Takes a value for each of the operation's flags.
  Workload(const Operation& operation, Flags all_flags);
  virtual ~Workload() = default;

  const Flags& flags() const { return flags_; }
  /// The inputs, then the outputs and any scratch.
  std::vector<Operand> operands(std::int64_t m) const;
  /// The same without their contents, which are slow to make for a large `m`.
  std::vector<TensorView> placeholders(std::int64_t m) const;
  double flops(std::int64_t m) const;
  /// The least that a run must move: all of its inputs and outputs, unless it touches only some.
  double bytes_moved(std::int64_t m) const;
  /// Throws `InputError` if the kernel would refuse the operands of this batch size.
  void validate(std::int64_t m) const;
  /// Called from several threads at once, as `reference` is.
  Calls bind(const Config& config, std::int64_t m, std::span<const TensorView> matrices) const;
  /// With no memory, but on the device, which the choice of variant may depend on.
  Calls bind_placeholders(Device device, std::int64_t m, const Config& config) const;
  /// Binds all that a call on `device` may launch, with no config given and with these of its options on.
  /// Throws `InputError` for an option that it does not have.
  void rehearse(Device device, std::int64_t m, const std::set<std::string>& host_options) const;
  /// `output` counts from the first output. `inputs` end with what the outputs updated in place held
  /// before. Plain C++ that shares no code with the kernel.
  Reference reference(std::int64_t m, std::span<const HostMatrix* const> inputs, int output,
                      const Sample& sample, DeviceKind device) const;

  /// The cost model's choice, with the knobs in `overrides` changed. Throws `InputError` if one is invalid.
  virtual Config default_config(const DeviceProperties& device, std::int64_t m,
                                const Config& overrides) const;
  /// What the host function uses when it is given no config.
  virtual ChosenConfig chosen_config(Device device, std::int64_t m) const;
  /// The keys of the entries that it chooses among, and the batch sizes at which one is cut short.
  std::vector<std::int64_t> keys_in_files(Device device) const;
  /// Up to this batch size, the choice may change anywhere.
  std::int64_t last_exact_batch(Device device) const;

  /// Where the search starts, likeliest first.
  virtual std::vector<Config> candidates(const DeviceProperties& device, std::int64_t m) const;
  /// What is worth trying next to a config that did well.
  virtual std::vector<Config> neighbours(const DeviceProperties& device, std::int64_t m,
                                         const Config& leader) const;

  virtual std::string file_name(const DeviceProperties& device) const;
  /// The config as an entry of that file, unless other programs that read the file could not run it.
  virtual std::optional<Config> portable_entry(const Config& config) const;
  /// The key in that file of the entry tuned at `m`. The companion's keys are always batch sizes.
  std::int64_t portable_key(std::int64_t m) const;
  /// What an entry of that file means. Throws `InputError` if it is invalid.
  virtual Config config_from_entry(const Config& entry) const;
  /// What it means on this device, for which it may have to be cut down.
  virtual Config config_on_device(const DeviceProperties& device, const Config& entry) const;

 private:
  /// One of the tuner's operands.
  struct Slot {
    const detail::PlannedOperand* planned;
    std::optional<int> run;  ///< None if all runs share it.
  };

  Sizes sizes(std::int64_t m, int run = 0) const;
  Sizes chosen_sizes(std::int64_t m) const { return plan_.sizes_to_choose_for(sizes(m)); }
  Operand outline(const Slot& slot, const Sizes& sizes) const;
  /// The tuner's matrices of one run with their described axes. There may be only the inputs.
  std::vector<std::optional<TensorView>> arrays(std::span<const TensorView> matrices,
                                                const Sizes& sizes) const;
  Operands check(std::span<const TensorView> matrices, const Sizes& sizes, Device device) const;
  /// With each value that prebuilding covers, of each option from this setting on that has no flag.
  void rehearse_from(std::size_t setting, Sizes sizes, Device device) const;
  void rehearse_without(std::size_t first, std::vector<std::optional<TensorView>> views, const Sizes& sizes,
                        Device device) const;

  Operation operation_;
  const detail::OperationPlan& plan_;
  Flags flags_;
  detail::OperationPlan::Values values_;
  int runs_ = 1;
  std::vector<Slot> slots_;
  mutable CpuReference on_cpu_;
};

}  // namespace tilewright::tuner
