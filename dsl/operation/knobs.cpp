// From a caller's config, or the entry of a file, to an operation's knobs.
#include <fmt/format.h>

#include <bit>

#include "dsl/operation/plan.h"
#include "tilewright/error.h"

namespace tilewright {
namespace detail {
namespace {

/// Hints to Triton and to the engines' kernels. Our compiler decides these things itself.
constexpr std::array<std::string_view, 4> foreign_hints = {"num_ctas", "maxnreg", "USE_TMA", "SWAP_AB"};

struct AmdKnob {
  std::string_view name;
  int greatest;
  int multiple;
  std::string_view allowed;
};

constexpr std::array amd_knobs = {AmdKnob{"waves_per_eu", 8, 1, "from 0 to 8"},
                                  AmdKnob{"matrix_instr_nonkdim", 32, 16, "0, 16 or 32"},
                                  AmdKnob{"kpack", 2, 1, "0, 1 or 2"}};

bool is_for_amd(std::string_view name) { return std::ranges::count(amd_knobs, name, &AmdKnob::name) > 0; }

void require_allowed(const KnobDescription& knob, std::int64_t value) {
  if (const auto* amd = std::ranges::find(amd_knobs, knob.name, &AmdKnob::name); amd != amd_knobs.end()) {
    if (value >= 0 && value <= amd->greatest && value % amd->multiple == 0) return;
    throw InputError(fmt::format("\"{}\" is {}, but must be {}", knob.name, value, amd->allowed));
  }
  const bool is_warps = knob.name == "num_warps", is_stages = knob.name == "num_stages";
  const bool is_power_of_two = knob.is_power_of_two || is_warps;
  const int least =
      is_warps || is_stages ? 1 : knob.least.value_or(std::min(1, std::ranges::min(knob.values)));
  const int greatest = is_warps ? 16 : is_stages ? 32 : knob.greatest;
  if (value < least || value > greatest ||
      (is_power_of_two && !std::has_single_bit(static_cast<std::uint64_t>(value)))) {
    throw InputError(fmt::format("\"{}\" is {}, but must be {}from {} to {}", knob.name, value,
                                 is_power_of_two ? "a power of two " : "", least, greatest));
  }
}

/// Other devices pass over AMD's keys.
Config heeded_on(const DeviceProperties& device, const Config& config) {
  Config heeded;
  for (const auto& [name, value] : config) {
    if (device.kind == DeviceKind::hip || !is_for_amd(name)) heeded.set(name, value);
  }
  return heeded;
}

/// Halves the longest side of the entry's tiles, unless all are as short as a tensor core takes.
bool halve_tile(Config& entry) {
  constexpr std::int64_t shortest = 16;
  Config::Entry longest = {"", shortest};
  for (const auto& [name, value] : entry) {
    const bool is_side = name.find("BLOCK_") != std::string::npos || name.find("block_") != std::string::npos;
    // A step along K is often as long as a scale's block, so it is the last to be cut.
    const bool is_longer =
        value > longest.second || (value == longest.second && longest.first.ends_with('K'));
    if (is_side && is_longer) longest = {name, value};
  }
  if (longest.first.empty()) return false;
  entry.set(longest.first, std::max(longest.second / 2 / shortest * shortest, shortest));
  return true;
}

}  // namespace

bool is_triton_hint(std::string_view name) {
  return std::ranges::count(foreign_hints, name) > 0 || is_for_amd(name);
}

Knobs OperationPlan::changed(Knobs knobs, const Config& config) const {
  for (const auto& [name, value] : config) {
    if (const int index = knob_names.find(name); index >= 0) {
      require_allowed(description.knobs[index], value);
      knobs.values_[index] = static_cast<int>(value);
    } else if (!is_triton_hint(name)) {
      throw InputError(fmt::format("\"{}\" is not a knob of this kernel. Its knobs are {}.", name,
                                   names_of(description.knobs)));
    }
  }
  return knobs;
}

Knobs OperationPlan::overridden(const Sizes& sizes, Knobs knobs, const Config& config,
                                const DeviceProperties& device) const {
  Config given = heeded_on(device, config);
  if (given.begin() == given.end()) return knobs;
  if (description.spelled_out) given = description.spelled_out(given);
  knobs = changed(knobs, given);
  if (!description.suit) return knobs;
  description.suit(sizes, knobs, device);
  return changed(knobs, given);
}

Knobs OperationPlan::knobs_of_entry(const Config& entry) const {
  const Knobs knobs = changed(first_knobs, description.spelled_out ? description.spelled_out(entry) : entry);
  for (const KnobDescription& knob : description.knobs) {
    // With no cost model the first value is the default, so a knob may be added after tuning.
    if (description.default_config && !knob.is_optional && !entry.find(knob.name))
      throw InputError(fmt::format("\"{}\" is missing. Every entry of a file needs it.", knob.name));
  }
  return knobs;
}

Knobs OperationPlan::fitted_entry(const Sizes& sizes, const Config& entry,
                                  const DeviceProperties& device) const {
  Config meant = heeded_on(device, entry);
  // That is what Triton takes it to be there.
  if (device.kind == DeviceKind::hip && knob_names.find("num_stages") >= 0 && !meant.find("num_stages"))
    meant.set("num_stages", 2);
  do {
    Knobs knobs = knobs_of_entry(meant);
    if (!description.fit || device.kind == DeviceKind::cpu || description.fit(sizes, knobs, device))
      return knobs;
  } while (halve_tile(meant));
  return default_knobs(sizes, device);
}

}  // namespace detail

int Knobs::operator[](Name name) const { return values_[plan_->knob_index(name)]; }

void Knobs::set(Name name, int value) { values_[plan_->knob_index(name)] = value; }

LaunchOptions Knobs::launch_options() const {
  LaunchOptions options;
  for (const auto& [index, member] : plan_->launch_option_knobs) options.*member = values_[index];
  return options;
}

Config Knobs::to_config() const {
  Config config;
  for (std::size_t i = 0; const KnobDescription& knob : plan_->description.knobs) {
    const int value = values_[i++];
    if (value != 0 || !knob.is_optional || knob.values.front() != 0) config.set(knob.name, value);
  }
  return config;
}

}  // namespace tilewright
