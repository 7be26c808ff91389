// The keys of a config that only AMD GPUs heed.
#pragma once

#include "tilewright/call.h"
#include "tilewright/config.h"

namespace tilewright::kernels {

/// As in `LaunchOptions`. A config leaves out those that are 0.
struct AmdKnobs {
  int waves_per_eu = 0;
  int matrix_instr_nonkdim = 0;
  int kpack = 0;

  /// Takes those that `config` names. Throws `InputError` for a bad value.
  void set(const Config& config);
  Config added_to(Config config) const;
  LaunchOptions added_to(LaunchOptions options) const;

  bool operator==(const AmdKnobs&) const = default;
};

/// What the entry of a file means on this device: on an AMD GPU a missing `num_stages` is 2, as it is to
/// Triton, and other devices pass over AMD's keys.
Config entry_on_device(const Config& entry, const DeviceProperties& device);

}  // namespace tilewright::kernels
