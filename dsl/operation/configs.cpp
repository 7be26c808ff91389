// An operation's knobs: their limits, the default, the search space, and the name of the file that holds
// them.
#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <random>

#include "dsl/operation/knobs.h"
#include "dsl/operation/plan.h"
#include "runtime/config/file.h"

namespace tilewright {
namespace detail {

Knobs OperationPlan::changed(Knobs knobs, const Config& config, bool is_entry) const {
  std::array<kernels::Knob, max_knobs> all;
  for (std::size_t i = 0; i < description.knobs.size(); ++i) {
    const auto& [name, values, greatest] = description.knobs[i];
    int& value = knobs.values_[i];
    const bool is_required =
        std::ranges::count(launch_option_knobs, i, [](auto each) { return each.first; }) == 0;
    all[i] = name == "num_warps" ? kernels::warps_knob(value)
             : name == "num_stages"
                 ? kernels::stages_knob(value)
                 : kernels::Knob{name,        &value, greatest,
                                 is_required, false,  std::min(1, std::ranges::min(values))};
  }
  (is_entry ? kernels::set_knobs_from_entry : kernels::set_knobs)(
      std::span(all).first(description.knobs.size()), config);
  return knobs;
}

bool OperationPlan::allows(const Sizes& sizes, const Knobs& knobs, const DeviceProperties& device) const {
  return !description.allows || description.allows(sizes, knobs, device);
}

std::vector<Knobs> OperationPlan::combinations(const Sizes& sizes, const DeviceProperties& device,
                                               std::size_t most) const {
  std::vector<Knobs> found;
  for (std::size_t number = 0; found.size() < most; ++number) {
    Knobs knobs = first_knobs;
    std::size_t digits = number;
    for (std::size_t i = description.knobs.size(); i-- > 0;) {
      const std::vector<int>& values = description.knobs[i].values;
      knobs.values_[i] = values[digits % values.size()];
      digits /= values.size();
    }
    if (digits != 0) break;
    if (allows(sizes, knobs, device)) found.push_back(knobs);
  }
  if (found.empty()) {
    fail(fmt::format("`allows` refuses every config at {} = {} on {}. Allow one.", description.batch,
                     sizes.values_[batch_setting], device.name));
  }
  return found;
}

std::vector<Knobs> OperationPlan::completed(const std::vector<Config>& configs, const Knobs& base) const {
  std::vector<Knobs> all;
  all.reserve(configs.size());
  for (const Config& config : configs) all.push_back(changed(base, config));
  return all;
}

Knobs OperationPlan::default_knobs(const Sizes& sizes, const DeviceProperties& device) const {
  return description.default_config ? changed(first_knobs, description.default_config(sizes, device))
                                    : combinations(sizes, device, 1).front();
}

std::optional<Knobs> OperationPlan::replacement_for(const Knobs& chosen, const Sizes& sizes,
                                                    const DeviceProperties& device) const {
  if (allows(sizes, chosen, device)) return std::nullopt;
  return default_knobs(sizes, device);
}

std::vector<Knobs> OperationPlan::candidates(const Sizes& sizes, const DeviceProperties& device) const {
  if (description.candidates) return completed(description.candidates(sizes, device), first_knobs);
  std::vector<Knobs> all = combinations(sizes, device, std::numeric_limits<std::size_t>::max());
  // The search screens only the first few dozen, which in order would all share their first knobs. Every
  // standard library gives this order, as `std::shuffle` would not.
  std::minstd_rand random(all.size());
  for (std::size_t i = 1; i < all.size(); ++i) std::swap(all[i], all[1 + (random() % i)]);
  return all;
}

std::vector<Knobs> OperationPlan::neighbours(const Sizes& sizes, const Knobs& leader,
                                             const DeviceProperties& device) const {
  if (description.neighbours) return completed(description.neighbours(sizes, leader, device), leader);
  std::vector<Knobs> found;
  for (std::size_t i = 0; i < description.knobs.size() && !description.candidates; ++i) {
    for (const int value : description.knobs[i].values) {
      Knobs knobs = leader;
      knobs.values_[i] = value;
      if (knobs != leader && allows(sizes, knobs, device)) found.push_back(knobs);
    }
  }
  return found;
}

/// "token_quant,K=4096,device_name=NVIDIA_H100_80GB_HBM3,dtype=bf16_to_i8.json"
std::string OperationPlan::file_name(const Sizes& sizes, const DeviceProperties& device) const {
  if (description.file_name) {
    std::string given = description.file_name(sizes, device);
    if (!given.ends_with(".json") || given.find('/') != std::string::npos)
      fail(fmt::format("`file_name` gave \"{}\". It must end in .json, and hold no slash.", given));
    return given;
  }
  std::string name = description.name;
  std::string types;
  bool has_output_type = false;
  for (std::size_t i = batch_setting + 1; i < settings.size(); ++i) {
    const Setting& setting = settings[i];
    if (setting.is_whole_number() && setting.bears_on_config)
      name += fmt::format(",{}={}", setting.name, sizes.values_[i]);
    if (setting.kind != Setting::Kind::type) continue;
    const bool is_first_output = setting.is_of_output && !std::exchange(has_output_type, true);
    types += types.empty() ? ",dtype=" : (is_first_output ? "_to_" : "_");
    types += setting.spell(sizes.values_[i]);
  }
  return fmt::format("{},device_name={}{}.json", name, device_name_in_files(device.name), types);
}

}  // namespace detail

int Knobs::operator[](std::string_view name) const {
  const std::vector<KnobDescription>& knobs = plan_->description.knobs;
  const auto found =
      std::ranges::find_if(knobs, [&](const auto& knob) { return detail::is_same_name(knob.name, name); });
  if (found == knobs.end())
    plan_->fail(fmt::format("there is no knob \"{}\". It has {}.", name, detail::names_of(knobs)));
  return values_[found - knobs.begin()];
}

LaunchOptions Knobs::launch_options() const {
  LaunchOptions options;
  for (const auto& [index, member] : plan_->launch_option_knobs) options.*member = values_[index];
  return options;
}

Config Knobs::to_config() const {
  Config config;
  for (std::size_t i = 0; const KnobDescription& knob : plan_->description.knobs)
    config.set(knob.name, values_[i++]);
  return config;
}

}  // namespace tilewright
