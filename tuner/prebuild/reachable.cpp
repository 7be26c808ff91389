#include "tuner/prebuild/reachable.h"

#include <algorithm>
#include <map>
#include <set>

#include "dsl/launch/variant_pool.h"
#include "runtime/config/table.h"

namespace tilewright::tuner {
namespace {

/// A stride that is a multiple of M has every alignment within this many batch sizes.
constexpr std::int64_t alignment_period = 16;

/// Past the exact choices, each config serves one run of batch sizes: round the size that it was chosen for,
/// or from where an entry stops being near. So with all such sizes here, no variant can lie between two
/// neighbours that agree.
std::set<std::int64_t> landmarks(const Workload& workload, Device device) {
  std::set<std::int64_t> sizes(standard_batch_sizes.begin(), standard_batch_sizes.end());
  sizes.insert(std::max<std::int64_t>(workload.last_exact_batch(device), 1));
  for (const std::int64_t key : workload.keys_in_files(device))
    sizes.insert({key / 2, key, 2 * std::min(key, large_batch_size)});
  return sizes;
}

class Explorer {
 public:
  Explorer(const Workload& workload, Device device, std::int64_t max_m,
           const std::set<std::string>& host_options)
      : workload_(workload), device_(device), max_m_(max_m), host_options_(host_options) {}

  /// Every batch size within a period of `m`.
  void visit_around(std::int64_t m) {
    for (std::int64_t other = m - alignment_period; other <= m + alignment_period; ++other)
      variants_at(other);
  }

  /// Halves the range for as long as its ends differ, which finds where configs and offsets' widths change.
  /// The ends count periods, so that alignment makes no difference between them.
  void explore(std::int64_t low, std::int64_t high) {
    if (low >= high) return;
    if (variants_at(low * alignment_period) == variants_at(high * alignment_period)) return;
    if (high - low == 1) return visit_around(high * alignment_period);
    explore(low, (low + high) / 2);
    explore((low + high) / 2, high);
  }

  std::vector<detail::Trace> take_traces() { return std::move(traces_); }

 private:
  using Variants = std::vector<std::shared_ptr<detail::Variant>>;

  const Variants& variants_at(std::int64_t m) {
    m = std::clamp<std::int64_t>(m, 1, max_m_);
    const auto [known, is_new] = visited_.try_emplace(m);
    if (!is_new) return known->second;
    const detail::VariantPool::Use use(pool_);
    workload_.rehearse(device_, m, host_options_);
    for (const auto& variant : use.bound()) {
      if (texts_.insert(variant->trace().text_without_locations).second) traces_.push_back(variant->trace());
    }
    return known->second = use.bound();
  }

  const Workload& workload_;
  Device device_;
  std::int64_t max_m_;
  const std::set<std::string>& host_options_;
  detail::VariantPool pool_;
  std::map<std::int64_t, Variants> visited_;
  std::set<std::string_view> texts_;  ///< Different knobs can trace alike.
  std::vector<detail::Trace> traces_;
};

}  // namespace

std::vector<detail::Trace> reachable_variants(const Workload& workload, Device device, std::int64_t max_m,
                                              const std::set<std::string>& host_options) {
  Explorer explorer(workload, device, max_m, host_options);
  const std::int64_t last_exact = std::min(workload.last_exact_batch(device), max_m);
  for (std::int64_t m = 1; m <= last_exact; m += 2 * alignment_period)
    explorer.visit_around(m + alignment_period);
  std::int64_t previous = 0;
  for (const std::int64_t m : landmarks(workload, device)) {
    if (m > max_m) break;
    explorer.visit_around(m);
    explorer.explore(previous, m / alignment_period);
    previous = (m / alignment_period) + 1;
  }
  explorer.explore(previous, (max_m / alignment_period) + 1);
  return explorer.take_traces();
}

}  // namespace tilewright::tuner
