#include "dsl/operation/shortlist.h"

#include <cmath>
#include <limits>

namespace tilewright::detail {
namespace {

/// Tiles are multiples of this, so the batch sizes up to each multiple share a choice.
constexpr std::int64_t granule = 8;
/// A file with many winners still leaves room for these, to serve where none does.
constexpr int fewest_defaults = 4;
/// At its key a winner beat the default, and is taken to have done so by this much.
constexpr double winners_lead = 0.97;
/// An estimate that was much too high at the key may be right elsewhere, so it is lowered no further than
/// this.
constexpr double least_correction = 0.9;
/// Another variant must gain this much, on average over the batch sizes.
constexpr double least_gain = 0.001;
constexpr double never = std::numeric_limits<double>::infinity();

/// About a tenth apart, and so not all whole numbers of tiles.
std::vector<std::int64_t> sampled_batch_sizes() {
  std::vector<std::int64_t> all;
  for (std::int64_t m = granule; m <= Shortlist::largest_batch;
       m += std::max(granule, m / (10 * granule) * granule))
    all.push_back(m);
  return all;
}

}  // namespace

Shortlist::Shortlist(const OperationPlan& plan, const Sizes& sizes, DeviceProperties device,
                     std::span<const FileEntry* const> winners)
    : plan_(&plan), sizes_(sizes), device_(std::move(device)), chosen_(largest_batch / granule) {
  std::vector<Knobs> distinct;
  for (const FileEntry* winner : winners) {
    const Option usual = {{plan.default_knobs(sizes_at(winner->key), device_)}};
    Option& option = options_.emplace_back(Choice{winner->knobs, winner});
    const double own = time_of(option, winner->key);
    option.factor =
        own < never ? winners_lead * std::clamp(time_of(usual, winner->key) / own, least_correction, 1.0) : 1;
    if (std::ranges::count(distinct, winner->knobs) == 0) distinct.push_back(winner->knobs);
  }
  add_most_useful(defaults(), std::max(most_configs - static_cast<int>(distinct.size()), fewest_defaults));
}

Sizes Shortlist::sizes_at(std::int64_t m) const {
  Sizes sizes = sizes_;
  sizes.set(plan_->description.batch, std::clamp<std::int64_t>(m, 1, plan_->settings.front().greatest));
  return sizes;
}

double Shortlist::time_of(const Option& option, std::int64_t m) const {
  const auto& [knobs, entry] = option.choice;
  const Sizes sizes = sizes_at(m);
  if ((entry != nullptr && !entry->is_near(m)) || !plan_->allows(sizes, knobs, device_)) return never;
  // A smaller batch fills a winner's tiles less, so what it gained at its key fades, and by half of that is
  // gone.
  const double trust =
      entry != nullptr && m < entry->key
          ? std::max((2.0 * static_cast<double>(m) / static_cast<double>(entry->key)) - 1, 0.0)
          : 1;
  return std::pow(option.factor, trust) * plan_->description.estimate(sizes, knobs, device_);
}

/// Those for large batches come first, and so win ties: their rings are at least as deep.
std::vector<Shortlist::Option> Shortlist::defaults() const {
  std::vector<Option> all;
  for (const std::int64_t m : sampled_batch_sizes()) {
    const Knobs knobs = plan_->default_knobs(sizes_at(m), device_);
    std::erase_if(all, [&](const Option& each) { return each.choice.knobs == knobs; });
    all.insert(all.begin(), Option{{knobs}});
  }
  return all;
}

void Shortlist::add_most_useful(std::vector<Option> pool, int count) {
  const std::vector<std::int64_t> samples = sampled_batch_sizes();
  constexpr double log_of_never = 1e3;  // Finite, so that gains can be added up.
  const auto log_times = [&](const Option& option) {
    std::vector<double> all(samples.size());
    std::ranges::transform(samples, all.begin(), [&](std::int64_t m) {
      return std::min(std::log(time_of(option, m)), log_of_never);
    });
    return all;
  };
  std::vector<double> best(samples.size(), log_of_never);
  const auto take = [&](const std::vector<double>& times) {
    std::ranges::transform(best, times, best.begin(), [](double a, double b) { return std::min(a, b); });
  };
  // Each doubling of the batch size counts alike, though the small ones have fewer samples.
  const auto gain_of = [&](const std::vector<double>& times) {
    double gain = 0, previous = 1;
    for (std::size_t i = 0; i < samples.size(); previous = static_cast<double>(samples[i++]))
      gain += std::max(best[i] - times[i], 0.0) * std::log(static_cast<double>(samples[i]) / previous);
    return gain / std::log(largest_batch);
  };
  for (const Option& option : options_) take(log_times(option));
  std::vector<std::vector<double>> times(pool.size());
  std::ranges::transform(pool, times.begin(), log_times);
  for (; count > 0; --count) {
    const auto next = std::ranges::max_element(times, {}, gain_of);
    if (!options_.empty() && gain_of(*next) < least_gain) break;
    options_.push_back(pool[next - times.begin()]);
    take(*next);
  }
}

Choice Shortlist::choose(std::int64_t m) const {
  const std::int64_t cell = (std::clamp<std::int64_t>(m, 1, largest_batch) - 1) / granule;
  std::uint16_t number = chosen_[cell].load(std::memory_order_relaxed);
  if (number == 0) {
    double least = never;
    number = static_cast<std::uint16_t>(options_.size());
    for (std::size_t i = 0; i < options_.size(); ++i) {
      if (const double time = time_of(options_[i], (cell + 1) * granule); time < least)
        std::tie(least, number) = std::pair(time, static_cast<std::uint16_t>(i + 1));
    }
    chosen_[cell].store(number, std::memory_order_relaxed);
  }
  return options_[number - 1].choice;
}

}  // namespace tilewright::detail
