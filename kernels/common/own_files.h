// For kernels whose config files no other program reads, and whose knobs are plain numbers.
#pragma once

#include <optional>
#include <vector>

#include "dsl/operation/knobs.h"
#include "tilewright/device.h"

namespace tilewright::kernels {

/// `Self` has a method `list()` that gives an array of its `Knob`s.
template <typename Self>
struct ListedKnobs {
  static Self from_entry(const Config& entry) {
    Self knobs;
    set_knobs_from_entry(knobs.list(), entry);
    return knobs;
  }
  Config to_config() const { return knobs_to_config(Self(static_cast<const Self&>(*this)).list()); }
  bool operator==(const ListedKnobs&) const = default;
};

/// What such a kernel's shape need not say for itself. It adds `file_name`, `model_choice` and `candidates`.
template <typename K>
struct OwnFileShape {
  using Knobs = K;

  static std::optional<Config> portable_entry(const Knobs& knobs) { return knobs.to_config(); }
  static Knobs overridden(const DeviceProperties& /*device*/, Knobs knobs, const Config& overrides) {
    set_knobs(knobs.list(), overrides);
    return knobs;
  }
  static std::vector<Knobs> neighbours(const DeviceProperties& /*device*/, std::int64_t /*m*/,
                                       const Knobs& /*leader*/) {
    return {};
  }
  auto operator<=>(const OwnFileShape&) const = default;
};

}  // namespace tilewright::kernels
