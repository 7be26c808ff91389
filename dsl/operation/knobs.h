// Between a `Config` and the plain struct of knobs that a kernel takes.
#pragma once

#include <span>
#include <string_view>

#include "tilewright/config.h"

namespace tilewright::kernels {

struct Knob {
  std::string_view name;
  int* value = nullptr;
  int greatest = 0;
  bool required_in_files = false;
  bool power_of_two = false;
  int least = 1;
};

inline Knob warps_knob(int& value) {
  return {.name = "num_warps", .value = &value, .greatest = 16, .power_of_two = true};
}
inline Knob stages_knob(int& value) { return {.name = "num_stages", .value = &value, .greatest = 32}; }

/// Files may carry these for Triton, whether or not the kernel has such a knob.
bool is_triton_hint(std::string_view name);

/// Sets the knobs that `config` names. Throws `InputError` for a bad value or an unknown name.
void set_knobs(std::span<const Knob> knobs, const Config& config);
/// Likewise for the entry of a file, which must name the required ones.
void set_knobs_from_entry(std::span<const Knob> knobs, const Config& entry);
Config knobs_to_config(std::span<const Knob> knobs);

}  // namespace tilewright::kernels
