// An operation's default config, and what the tuner tries.
#include <random>

#include "dsl/operation/plan.h"

namespace tilewright::detail {
namespace {

/// Those allowed, up to `most`. The last knob varies fastest.
std::vector<Knobs> combinations(const OperationPlan& plan, const Sizes& sizes, const DeviceProperties& device,
                                std::size_t most) {
  const OperationDescription& description = plan.description;
  std::vector<Knobs> found;
  for (std::size_t number = 0; found.size() < most; ++number) {
    Knobs knobs = plan.first_knobs;
    std::size_t digits = number;
    for (std::size_t i = description.knobs.size(); i-- > 0;) {
      const std::vector<int>& values = description.knobs[i].values;
      knobs.values()[i] = values[digits % values.size()];
      digits /= values.size();
    }
    if (digits != 0) break;
    if (plan.allows(sizes, knobs, device)) found.push_back(knobs);
  }
  if (found.empty())
    plan.fail("`allows` refuses every config at {} = {} on {}. Allow one.", description.batch, sizes.batch(),
              device.name);
  return found;
}

std::vector<Knobs> completed(const OperationPlan& plan, const std::vector<Config>& configs,
                             const Knobs& base) {
  std::vector<Knobs> all(configs.size(), base);
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = plan.changed(base, configs[i]);
  return all;
}

}  // namespace

bool OperationPlan::allows(const Sizes& sizes, const Knobs& knobs, const DeviceProperties& device) const {
  return !description.allows || description.allows(sizes, knobs, device);
}

Knobs OperationPlan::default_knobs(const Sizes& sizes, const DeviceProperties& device) const {
  return description.default_config ? changed(first_knobs, description.default_config(sizes, device))
                                    : combinations(*this, sizes, device, 1).front();
}

std::vector<Knobs> OperationPlan::candidates(const Sizes& sizes, const DeviceProperties& device) const {
  if (description.candidates) return completed(*this, description.candidates(sizes, device), first_knobs);
  std::vector<Knobs> all = combinations(*this, sizes, device, SIZE_MAX);
  // The search screens only the first few dozen, which in order would all share their first knobs. Every
  // standard library gives this order, as `std::shuffle` would not.
  std::minstd_rand random(all.size());
  for (std::size_t i = 1; i < all.size(); ++i) std::swap(all[i], all[1 + (random() % i)]);
  return all;
}

std::vector<Knobs> OperationPlan::neighbours(const Sizes& sizes, const Knobs& leader,
                                             const DeviceProperties& device) const {
  if (description.neighbours) return completed(*this, description.neighbours(sizes, leader, device), leader);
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
