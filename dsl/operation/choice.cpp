// How a call gets its knobs. Files and the cost model are consulted once for each shape and device; after
// that a choice is one look-up in a map and one in a short list.
#include <fmt/format.h>

#include <bit>
#include <unordered_map>

#include "dsl/operation/shape_record.h"
#include "dsl/operation/shortlist.h"
#include "runtime/config/search.h"
#include "runtime/support/fork.h"
#include "tilewright/error.h"

namespace tilewright::detail {
namespace {

static_assert(standard_batch_sizes.back() == large_batch_size);

/// Its high bits are the best.
std::uint64_t hash_of(const OperationPlan::Values& values, std::uint64_t seed) {
  for (const std::uint64_t pair : std::bit_cast<std::array<std::uint64_t, max_settings / 2>>(values))
    seed = (seed * 9) + pair;
  return (seed ^ (seed >> 29)) * 0x9e3779b97f4a7c15;
}

/// By what it is, since the properties need not be those of any device that is here.
std::uint64_t key_of(const DeviceProperties& device) {
  std::uint64_t key = (std::uint64_t{1} * device.processors << 32) + device.shared_bytes;
  for (const std::string* text : {&device.name, &device.target, &device.model})
    key = (key * 0x9e3779b97f4a7c15) + std::hash<std::string>()(*text);
  return key + static_cast<std::uint64_t>(device.kind);
}

/// A handle's properties never change.
std::uint64_t key_of(Device device) {
  thread_local std::optional<std::pair<Device, std::uint64_t>> last;
  if (!last || last->first != device) last.emplace(device, key_of(device.properties()));
  return last->second;
}

/// An operation's sizes on a device, with the usual values for the batch and for all that has no bearing on
/// the config.
class Problem {
 public:
  Problem(const OperationPlan& plan, const Sizes& sizes, const DeviceProperties& device,
          std::uint64_t device_key, bool with_host_options = false)
      : plan(plan), device(device), device_key(device_key), values_(plan.usual_values) {
    for (std::size_t i = 1, count = plan.settings.size(); i < count; ++i) {
      if (plan.settings[i].bears_on_config) values_[i] = OperationPlan::values_of(sizes)[i];
    }
    for (std::size_t i = 1; with_host_options && i < plan.settings.size(); ++i) {
      if (plan.settings[i].is_host_option()) values_[i] = OperationPlan::values_of(sizes)[i];
    }
    hash_ = hash_of(values_, plan.id + device_key);
  }

  Sizes sizes(std::int64_t m = 1) const {
    OperationPlan::Values values = values_;
    values[OperationPlan::batch_setting] = static_cast<std::int32_t>(m);
    return plan.sizes_with(values);
  }

  /// What `make` gave for this problem and `detail`, which lives as long as the process. It runs with no lock
  /// held, since a cost model may ask another operation for its choice. A racing thread's copy is dropped.
  template <typename Make>
  const auto& remembered(std::uint64_t detail, Make make) const {
    struct Entry {
      std::array<std::uint64_t, 3> ids;
      OperationPlan::Values values;
      decltype(make()) made;
    };
    static ForkSafeMutex mutex;
    static std::unordered_multimap<std::uint64_t, Entry> entries;
    const std::array ids = {plan.id, device_key, detail};
    const std::uint64_t hash = (hash_ + detail) * 0x9e3779b97f4a7c15;
    const auto is_wanted = [&](const Entry& entry) { return entry.ids == ids && entry.values == values_; };
    const auto find = [&]() -> const Entry* {
      for (auto [each, end] = entries.equal_range(hash); each != end; ++each) {
        if (is_wanted(each->second)) return &each->second;
      }
      return nullptr;
    };
    thread_local std::array<const Entry*, 64> recent = {};  // These need no lock.
    const Entry*& held = recent[hash >> 58];
    if (held != nullptr && is_wanted(*held)) return held->made;
    std::shared_lock reading(mutex);
    held = find();
    reading.unlock();
    if (held != nullptr) return held->made;
    Entry entry{ids, values_, make()};
    const std::scoped_lock lock(mutex);
    held = find();
    if (held == nullptr) held = &entries.emplace(hash, std::move(entry))->second;
    return held->made;
  }

  const OperationPlan& plan;
  const DeviceProperties& device;
  std::uint64_t device_key;

 private:
  OperationPlan::Values values_;
  std::uint64_t hash_;
};

bool has_estimate(const Problem& problem) {
  const auto& estimate = problem.plan.description.estimate;
  return estimate && problem.remembered(0, [&] {
    const Sizes usual = problem.sizes();
    return estimate(usual, problem.plan.default_knobs(usual, problem.device), problem.device) > 0;
  });
}

/// A list of `winners` is known by its address.
const Shortlist& shortlist(const Problem& problem, std::span<const FileEntry* const> winners = {}) {
  return problem.remembered(reinterpret_cast<std::uintptr_t>(winners.data()), [&] {
    return Shortlist(problem.plan, problem.sizes(), problem.device, winners);
  });
}

Knobs model_choice(const Problem& problem, bool is_estimated, std::int64_t m) {
  if (is_estimated) return shortlist(problem).choose(m).knobs;
  m = standard_batch_size_for(m);
  return problem.remembered(m, [&] { return problem.plan.default_knobs(problem.sizes(m), problem.device); });
}

/// Host options count only if the usual choice is not allowed, so that they seldom make another variant.
Knobs allowed_model_choice(const Problem& usual, const Sizes& sizes) {
  const OperationPlan& plan = usual.plan;
  const bool is_estimated = has_estimate(usual);
  Knobs knobs = model_choice(usual, is_estimated, sizes.batch());
  if (plan.allows(sizes, knobs, usual.device)) return knobs;
  const Problem own(plan, sizes, usual.device, usual.device_key, /*with_host_options=*/true);
  knobs = model_choice(own, is_estimated, sizes.batch());
  return plan.allows(sizes, knobs, usual.device) ? knobs : plan.default_knobs(sizes, usual.device);
}

/// From all the files on the search path. Of two for one batch size, the better comes first.
struct FileEntries {
  struct Reach {
    Gain gain = Gain::clear;
    bool was_timed = false;
    std::optional<std::int64_t> last_m = {};  ///< Past this its tile is too short.
  };
  std::vector<FileEntry> entries;
  std::vector<Reach> reaches;
  /// For each bit width, the entries that are near some batch size of that width.
  std::array<std::vector<std::size_t>, 32> by_width;
  std::vector<const FileEntry*> winners;  ///< Those that may contend with an estimate's defaults.
};

/// Where a winner would need more row tiles than it was timed with, and the cost model takes a taller tile
/// than any full one that it has beaten.
std::optional<std::int64_t> last_batch_size(const Problem& problem, const FileEntry& winner) {
  const int rows = problem.plan.knob_names.find("BLOCK_SIZE_M");
  const std::int64_t key = winner.key, height = rows < 0 ? 0 : winner.knobs.values()[rows];
  if (height <= 0 || key >= large_batch_size) return std::nullopt;
  const auto modelled_height = [&](std::int64_t m) -> std::int64_t {
    return model_choice(problem, /*is_estimated=*/false, m).values()[rows];
  };
  const std::int64_t beaten = modelled_height(key);
  std::int64_t last = (key + height - 1) / height * height;
  for (const std::int64_t size : standard_batch_sizes) {
    if (size <= last || !is_near(key, last + 1)) continue;
    if (modelled_height(size) > std::max(height, beaten <= key ? beaten : 0)) return last;
    last = size;
  }
  return std::nullopt;
}

FileEntries read_entries(const Problem& problem) {
  const OperationPlan& plan = problem.plan;
  const DeviceProperties& device = problem.device;
  const Sizes sizes = problem.sizes();
  const std::vector<StoredTable> tables =
      find_config_tables(plan.file_names.name_for(sizes, device.name),
                         plan.file_names.name_for(sizes, device.model.empty() ? device.name : device.model));
  FileEntries all;
  for (const FoundRow& found : rows_for_problem(tables, plan.file_names.unnamed_flags(sizes))) {
    const ConfigRow& row = found.row;
    const bool has_run = found.likeness == Likeness::same && was_timed_on(row, device.target);
    try {
      all.entries.push_back(
          {row.m, has_run ? plan.knobs_of_entry(row.config) : plan.fitted_entry(sizes, row.config, device),
           found.likeness == Likeness::other_forms, found.path.string()});
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: entry \"{}\": {}\nMend the entry, or delete the file and tune again.",
                                   found.path.string(), row.m, error.what()));
    }
    all.reaches.push_back({gain_of(row), row.measurement.has_value()});
    for (std::int64_t end = 1; std::vector<std::size_t>& nearby : all.by_width) {
      if (is_near(row.m, std::clamp(row.m, end / 2, end - 1))) nearby.push_back(all.entries.size() - 1);
      end *= 2;
    }
  }
  for (std::size_t i = 0; const FileEntry& entry : all.entries) {
    FileEntries::Reach& reach = all.reaches[i++];
    if (!reach.was_timed) continue;
    if (!has_estimate(problem)) {
      reach.last_m = last_batch_size(problem, entry);
      continue;
    }
    const bool is_hidden =
        std::ranges::any_of(std::span(all.entries).first(i - 1), [&](const FileEntry& earlier) {
          return earlier.key == entry.key ||
                 (entry.is_stand_in && !earlier.is_stand_in && earlier.is_near(entry.key));
        });
    if (!is_hidden && reach.gain == Gain::clear) all.winners.push_back(&entry);
  }
  return all;
}

const FileEntries& file_entries(const Problem& problem) {
  return problem.remembered(config_generation(), [&] { return read_entries(problem); });
}

const FileEntry* nearest_entry(const FileEntries& all, std::int64_t m) {
  const FileEntry* best = nullptr;
  for (const std::size_t i : all.by_width[std::bit_width<std::uint64_t>(std::max<std::int64_t>(m, 0))]) {
    const FileEntry& each = all.entries[i];
    if (!is_near(each.key, m) || m > all.reaches[i].last_m.value_or(m)) continue;
    if (best != nullptr && each.is_stand_in && !best->is_stand_in) break;
    if (best == nullptr || std::abs(each.key - m) < std::abs(best->key - m)) best = &each;
  }
  return best;
}

/// The cost model's, where the files have none that is allowed.
Choice file_choice(const Problem& problem, const Sizes& sizes) {
  const FileEntries& all = file_entries(problem);
  const auto& pick = problem.plan.description.pick_entry;
  const std::int64_t m = sizes.batch();
  const FileEntry* best = pick ? pick(sizes, all.entries) : nearest_entry(all, m);
  const FileEntries::Reach* reach = best != nullptr ? &all.reaches.at(best - all.entries.data()) : nullptr;
  const bool serves = best != nullptr && !yields_to_model(reach->gain, best->key, m);
  // An entry that was not timed here is its author's word for all the sizes near it.
  const bool is_contested = !all.winners.empty() && !(serves && (best->key == m || !reach->was_timed));
  if (is_contested || serves) {
    const Choice choice =
        is_contested ? shortlist(problem, all.winners).choose(m) : Choice{best->knobs, best};
    if (problem.plan.allows(sizes, choice.knobs, problem.device)) return choice;
  }
  return {allowed_model_choice(problem, sizes)};
}

}  // namespace

Sizes OperationPlan::sizes_to_choose_for(Sizes sizes) const {
  if (description.chosen_for) description.chosen_for(sizes);
  return sizes;
}

Choice OperationPlan::choose(const Sizes& given, Device handle, const std::optional<Config>& config) const {
  if (description.knobs.empty()) return {config ? changed(first_knobs, *config) : first_knobs};
  const DeviceProperties& device = handle.properties();
  const Sizes sizes = sizes_to_choose_for(given);
  const Problem problem(*this, sizes, device, key_of(handle));
  Choice choice = config ? Choice{overridden(sizes, allowed_model_choice(problem, sizes), *config, device)}
                         : file_choice(problem, sizes);
  if (description.settle) description.settle(sizes, choice.knobs, device);
  return choice;
}

Knobs OperationPlan::modelled(const Sizes& sizes, const DeviceProperties& device) const {
  return allowed_model_choice({*this, sizes, device, key_of(device)}, sizes);
}

std::int64_t OperationPlan::last_exact_batch(const Sizes& sizes, const DeviceProperties& device) const {
  return has_estimate({*this, sizes_to_choose_for(sizes), device, key_of(device)}) ? Shortlist::largest_batch
                                                                                   : 0;
}

std::vector<std::int64_t> OperationPlan::landmarks_in_files(const Sizes& sizes, Device device) const {
  std::vector<std::int64_t> landmarks;
  if (description.knobs.empty()) return landmarks;
  const FileEntries& all =
      file_entries({*this, sizes_to_choose_for(sizes), device.properties(), key_of(device)});
  for (std::size_t i = 0; i < all.entries.size(); ++i) {
    landmarks.push_back(all.entries[i].key);
    if (const auto last = all.reaches[i].last_m) landmarks.push_back(*last);
  }
  return landmarks;
}

}  // namespace tilewright::detail

namespace tilewright {

Knobs Operation::choose(const Operands& operands, const std::optional<Config>& config) const {
  using detail::OperationPlan;
  const OperationPlan& plan = OperationPlan::of(*this);
  if (!plan.has_checked(operands))
    plan.fail("these operands are another operation's. Pass them through its own `check`.");
  const Device device = operands.device();
  if (config) return plan.choose(operands, device, config).knobs;

  // A model's layers repeat a few calls, which so skip the look-up.
  struct RecentChoice {
    std::uint64_t plan_id;
    std::uint64_t generation;
    Device device;
    OperationPlan::Values values;
    Knobs knobs;
  };
  thread_local std::array<std::optional<RecentChoice>, 64> recent;
  const OperationPlan::Values& values = OperationPlan::values_of(operands);
  std::optional<RecentChoice>& held = recent[detail::hash_of(values, plan.id) >> 58];
  const std::uint64_t generation = config_generation();
  if (held && held->plan_id == plan.id && held->generation == generation && held->device == device &&
      held->values == values)
    return held->knobs;
  detail::record_shape(plan, operands);
  const Knobs knobs = plan.choose(operands, device, std::nullopt).knobs;
  held.emplace(plan.id, generation, device, values, knobs);
  return knobs;
}

}  // namespace tilewright
