// An operation's default config, and what the tuner tries.
#include <fmt/format.h>

#include <limits>
#include <random>

#include "dsl/operation/plan.h"

namespace tilewright::detail {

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

}  // namespace tilewright::detail
