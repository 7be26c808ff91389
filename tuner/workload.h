// All that the tuner knows of a kernel.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "tilewright/call.h"
#include "tilewright/config.h"
#include "tilewright/operands.h"
#include "tilewright/reference.h"
#include "tuner/measure/host_matrix.h"

namespace tilewright::tuner {

/// A kernel and its flags, as they are typed.
struct Subject {
  std::string kernel;
  std::map<std::string, std::string> parameters = {};
  std::string engine = {};  ///< Whose Triton kernel for the same job is meant. Empty for our own.
};

/// The calls that make up one run of a kernel, in order. Most kernels have one.
struct Launches {
  Launches() = default;
  Launches(Call only) { calls.push_back(std::move(only)); }
  Launches(std::vector<Call> all) : calls(std::move(all)) {}

  void launch(const Stream& stream) const {
    for (const Call& call : calls) call.launch(stream);
  }

  /// The most that any of them takes, and all their remarks.
  KernelReport prepare(Device device) const {
    KernelReport most;
    for (const Call& call : calls) {
      const KernelReport report = call.prepare(device);
      for (const auto figure : {&KernelReport::threads, &KernelReport::shared_bytes, &KernelReport::registers,
                                &KernelReport::spilled_bytes})
        most.*figure = std::max(most.*figure, report.*figure);
      most.remarks.insert(most.remarks.end(), report.remarks.begin(), report.remarks.end());
    }
    return most;
  }

  std::vector<Call> calls;
};

struct ChosenConfig {
  Config config;
  std::string source;  ///< The path of a file, or "cost model".
};

/// A kernel with everything but the batch size, `m`, fixed. Configs that it returns have every knob.
class Workload {
 public:
  virtual ~Workload() = default;

  /// The inputs, then the outputs and any scratch.
  virtual std::vector<Operand> operands(std::int64_t m) const = 0;
  virtual double flops(std::int64_t m) const = 0;
  /// The least that a run must move: all of its inputs and outputs, unless it touches only some.
  virtual double bytes_moved(std::int64_t m) const;
  /// Throws `InputError` if the kernel would refuse these operands.
  virtual void validate(std::span<const TensorView> operands) const = 0;
  /// Called from several threads at once, as `reference` is.
  virtual Launches bind(const Config& config, std::span<const TensorView> operands) const = 0;
  /// Binds all that a call on `device` may launch, with no config given and with these of its options on.
  /// Throws `InputError` for an option that it does not have.
  virtual void rehearse(Device device, std::int64_t m, const std::set<std::string>& /*host_options*/) const {
    bind(chosen_config(device, m).config, placeholders(m));
  }
  /// `output` counts from the first output. `inputs` end with what the outputs updated in place held
  /// before. Plain C++ that shares no code with the kernel.
  virtual Reference reference(std::span<const HostMatrix* const> inputs, int output, const Sample& sample,
                              DeviceKind device) const = 0;

  /// The cost model's choice, with the knobs in `overrides` changed. Throws `InputError` if one is invalid.
  virtual Config default_config(const DeviceProperties& device, std::int64_t m,
                                const Config& overrides) const = 0;
  /// What the host function uses when it is given no config.
  virtual ChosenConfig chosen_config(Device device, std::int64_t m) const = 0;
  /// The keys of the entries that it chooses among, and the batch sizes at which one is cut short.
  virtual std::vector<std::int64_t> keys_in_files(Device /*device*/) const { return {}; }
  /// Up to this batch size, the choice may change anywhere.
  virtual std::int64_t last_exact_batch(Device /*device*/) const { return 0; }

  /// Where the search starts, likeliest first.
  virtual std::vector<Config> candidates(const DeviceProperties& device, std::int64_t m) const = 0;
  /// What is worth trying next to a config that did well.
  virtual std::vector<Config> neighbours(const DeviceProperties& device, std::int64_t m,
                                         const Config& leader) const = 0;

  virtual std::string file_name(const DeviceProperties& device) const = 0;
  /// The config as an entry of that file, unless other programs that read the file could not run it.
  virtual std::optional<Config> portable_entry(const Config& config) const = 0;
  /// The key in that file of the entry tuned at `m`. The companion's keys are always batch sizes.
  virtual std::int64_t portable_key(std::int64_t m) const { return m; }
  /// What an entry of that file means. Throws `InputError` if it is invalid.
  virtual Config config_from_entry(const Config& entry) const = 0;
  /// What it means on this device, for which it may have to be cut down.
  virtual Config config_on_device(const DeviceProperties& /*device*/, const Config& entry) const {
    return config_from_entry(entry);
  }

  /// Prebuilding asks for many, up to a large `m`, so a workload whose contents are slow to make skips
  /// them.
  virtual std::vector<TensorView> placeholders(std::int64_t m) const {
    std::vector<TensorView> views;
    for (const Operand& operand : operands(m)) views.push_back(operand.placeholder());
    return views;
  }

  /// All those of a library kernel, which its winners record.
  std::map<std::string, std::string> flags;
};

/// With no memory, but on the device, which the choice of variant may depend on.
inline Launches bind_placeholders(const Workload& workload, Device device, std::int64_t m,
                                  const Config& config) {
  std::vector<TensorView> views = workload.placeholders(m);
  for (TensorView& view : views) view = {device, nullptr, view.dtype(), view.shape(), view.strides()};
  return workload.bind(config, views);
}

}  // namespace tilewright::tuner
