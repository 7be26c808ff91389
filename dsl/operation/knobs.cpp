#include "dsl/operation/knobs.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "tilewright/error.h"

namespace tilewright::kernels {
namespace {

/// Hints to Triton and to the engines' kernels that files may carry. Our compiler decides these things
/// itself.
constexpr std::array<std::string_view, 7> ignored_names = {
    "waves_per_eu", "kpack", "matrix_instr_nonkdim", "num_ctas", "maxnreg", "USE_TMA", "SWAP_AB"};

[[noreturn]] void reject_name(std::span<const Knob> knobs, std::string_view name) {
  std::vector<std::string_view> names(knobs.size());
  std::ranges::transform(knobs, names.begin(), &Knob::name);
  throw InputError(
      fmt::format("\"{}\" is not a knob of this kernel. Its knobs are {}.", name, fmt::join(names, ", ")));
}

}  // namespace

bool is_triton_hint(std::string_view name) { return std::ranges::count(ignored_names, name) > 0; }

void set_knobs(std::span<const Knob> knobs, const Config& config) {
  for (const auto& [name, value] : config) {
    auto knob = std::ranges::find(knobs, name, &Knob::name);
    if (knob == knobs.end()) {
      if (!is_triton_hint(name)) reject_name(knobs, name);
      continue;
    }
    if (value < knob->least || value > knob->greatest ||
        (knob->power_of_two && !std::has_single_bit(static_cast<std::uint64_t>(value)))) {
      throw InputError(fmt::format("\"{}\" is {}, but must be {}from {} to {}", name, value,
                                   knob->power_of_two ? "a power of two " : "", knob->least, knob->greatest));
    }
    *knob->value = static_cast<int>(value);
  }
}

void set_knobs_from_entry(std::span<const Knob> knobs, const Config& entry) {
  set_knobs(knobs, entry);
  for (const Knob& knob : knobs) {
    if (knob.required_in_files && !entry.find(knob.name)) {
      throw InputError(fmt::format("\"{}\" is missing. Every entry of a file needs it.", knob.name));
    }
  }
}

Config knobs_to_config(std::span<const Knob> knobs) {
  Config config;
  for (const Knob& knob : knobs) config.set(knob.name, *knob.value);
  return config;
}

}  // namespace tilewright::kernels
