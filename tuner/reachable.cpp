#include "tuner/reachable.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "dsl/variant_pool.h"
#include "runtime/config_file.h"

namespace tilewright::tuner {
namespace {

/// A stride that is a multiple of M has every alignment within this many batch sizes.
constexpr std::int64_t alignment_period = 16;

/// Each config serves one run of batch sizes, round the size that it was chosen for. So with all such sizes
/// here, no variant can lie between two neighbours that agree.
std::set<std::int64_t> landmarks(const Workload& workload, Device device, std::int64_t max_m) {
  std::set<std::int64_t> sizes(standard_batch_sizes.begin(), standard_batch_sizes.end());
  for (std::int64_t m = 1; m < max_m; m *= 2) sizes.insert(m);
  const ChosenConfig chosen = workload.chosen_config(device, 1);
  if (chosen.source != "cost model") {
    const ConfigFile file = read_config_file(chosen.source);
    for (const ConfigRow& row : file.preferred().rows) sizes.insert(std::max<std::int64_t>(row.m, 1));
  }
  sizes.erase(sizes.upper_bound(max_m), sizes.end());
  sizes.insert(max_m);
  return sizes;
}

class Explorer {
 public:
  Explorer(const Workload& workload, Device device, std::int64_t max_m)
      : workload_(workload), device_(device), max_m_(max_m) {}

  /// Halves the range for as long as its ends differ, which finds where configs and offsets' widths change.
  void explore(std::int64_t low, std::int64_t high) {
    if (variants_from(low) == variants_from(high) || high - low <= alignment_period) return;
    explore(low, (low + high) / 2);
    explore((low + high) / 2, high);
  }

  std::vector<detail::Trace> take_traces() { return std::move(traces_); }

 private:
  using Variants = std::set<const detail::Variant*>;

  /// For one period of batch sizes.
  const Variants& variants_from(std::int64_t first) {
    first = std::max<std::int64_t>(std::min(first, max_m_ - alignment_period + 1), 1);
    const auto [window, is_new] = windows_.try_emplace(first);
    if (!is_new) return window->second;
    const detail::VariantPool::Use use(pool_);
    for (std::int64_t m = first; m < first + alignment_period && m <= max_m_; ++m) {
      workload_.bind(workload_.chosen_config(device_, m).config, workload_.placeholders(m));
    }
    for (const auto& variant : use.bound()) {
      const bool is_first_here = window->second.insert(variant.get()).second;
      if (is_first_here && texts_.insert(variant->trace().text_without_locations).second) {
        traces_.push_back(variant->trace());
      }
    }
    return window->second;
  }

  const Workload& workload_;
  Device device_;
  std::int64_t max_m_;
  detail::VariantPool pool_;
  std::map<std::int64_t, Variants> windows_;
  std::set<std::string_view> texts_;  ///< Different knobs can trace alike.
  std::vector<detail::Trace> traces_;
};

}  // namespace

std::vector<detail::Trace> reachable_variants(const Workload& workload, Device device, std::int64_t max_m) {
  Explorer explorer(workload, device, max_m);
  std::int64_t previous = 1;
  for (const std::int64_t m : landmarks(workload, device, max_m))
    explorer.explore(std::exchange(previous, m), m);
  return explorer.take_traces();
}

}  // namespace tilewright::tuner
