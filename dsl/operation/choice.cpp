// How a call gets its knobs. Files and the cost model are consulted once for each shape and device; after
// that a choice is one look-up in a map and one in a short list.
#include <fmt/format.h>

#include <cstring>

#include "dsl/operation/shortlist.h"
#include "runtime/config/search.h"
#include "runtime/support/fork.h"
#include "tilewright/error.h"

namespace tilewright::detail {
namespace {

static_assert(standard_batch_sizes.back() == large_batch_size);

/// An operation's sizes on a device, with the usual values for all that has no bearing on the config.
struct Problem {
  std::uint64_t plan_id;
  std::uint64_t generation;
  std::uint64_t device;
  OperationPlan::Values values;

  bool operator<(const Problem& other) const { return std::memcmp(this, &other, sizeof(Problem)) < 0; }
};
static_assert(std::has_unique_object_representations_v<Problem>);

/// By what it is, since the properties need not be those of any device that is here.
std::uint64_t key_of(const DeviceProperties& device) {
  std::uint64_t key = (std::uint64_t{1} * device.processors << 32) + device.shared_bytes;
  for (const std::string* text : {&device.name, &device.target, &device.model})
    key = (key * 0x9e3779b97f4a7c15) + std::hash<std::string>()(*text);
  return key + static_cast<std::uint64_t>(device.kind);
}

Problem problem_of(const OperationPlan& plan, const Sizes& sizes, const DeviceProperties& device,
                   std::int64_t m, bool with_host_options = false) {
  Problem problem{plan.id, 0, key_of(device), plan.usual_values};
  for (std::size_t i = 0; const Setting& setting : plan.settings) {
    if (setting.bears_on_config || (with_host_options && setting.is_host_option()))
      problem.values[i] = OperationPlan::values_of(sizes)[i];
    ++i;
  }
  problem.values[OperationPlan::batch_setting] = static_cast<std::int32_t>(m);
  return problem;
}

/// Values live as long as the process. `make` runs with no lock held, since a cost model may ask another
/// operation for its choice. A racing thread's copy is dropped.
template <typename Value, typename Make>
const Value& remembered(const Problem& problem, Make make) {
  static ForkSafeMutex mutex;
  static std::map<Problem, Value> values;
  {
    const std::shared_lock lock(mutex);
    if (const auto found = values.find(problem); found != values.end()) return found->second;
  }
  Value made = make();
  const std::scoped_lock lock(mutex);
  return values.emplace(problem, std::move(made)).first->second;
}

bool has_estimate(const OperationPlan& plan, const Sizes& sizes, const DeviceProperties& device) {
  if (!plan.description.estimate) return false;
  const Problem problem = problem_of(plan, sizes, device, 1);
  return remembered<bool>(problem, [&] {
    const Sizes usual = plan.sizes_with(problem.values);
    return plan.description.estimate(usual, plan.default_knobs(usual, device), device) > 0;
  });
}

/// For an operation that `has_estimate`. A list of `winners` is known by its address.
const Shortlist& shortlist(const OperationPlan& plan, const Sizes& sizes, const DeviceProperties& device,
                           bool with_host_options, std::span<const FileEntry* const> winners = {}) {
  Problem problem = problem_of(plan, sizes, device, 1, with_host_options);
  problem.generation = reinterpret_cast<std::uintptr_t>(winners.data());
  return remembered<Shortlist>(
      problem, [&] { return Shortlist(plan, plan.sizes_with(problem.values), device, winners); });
}

Knobs model_choice(const OperationPlan& plan, const Sizes& sizes, const DeviceProperties& device,
                   std::int64_t m, bool with_host_options = false) {
  if (has_estimate(plan, sizes, device))
    return shortlist(plan, sizes, device, with_host_options).choose(m).knobs;
  const Problem problem = problem_of(plan, sizes, device, standard_batch_size_for(m), with_host_options);
  return remembered<Knobs>(problem,
                           [&] { return plan.default_knobs(plan.sizes_with(problem.values), device); });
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
  std::vector<const FileEntry*> winners;  ///< Those that may contend with an estimate's defaults.
};

/// Where a winner would need more row tiles than it was timed with, and the cost model takes a taller tile
/// than any full one that it has beaten.
std::optional<std::int64_t> last_batch_size(const OperationPlan& plan, const Sizes& sizes,
                                            const DeviceProperties& device, const FileEntry& winner) {
  const int rows = plan.knob_names.find("BLOCK_SIZE_M");
  const std::int64_t key = winner.key, height = rows < 0 ? 0 : winner.knobs.values()[rows];
  if (height <= 0 || key >= large_batch_size) return std::nullopt;
  const auto modelled_height = [&](std::int64_t m) -> std::int64_t {
    return model_choice(plan, sizes, device, m).values()[rows];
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

FileEntries read_entries(const OperationPlan& plan, const Sizes& sizes, const DeviceProperties& device) {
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
  }
  for (std::size_t i = 0; const FileEntry& entry : all.entries) {
    FileEntries::Reach& reach = all.reaches[i++];
    if (!reach.was_timed) continue;
    if (!has_estimate(plan, sizes, device)) {
      reach.last_m = last_batch_size(plan, sizes, device, entry);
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

const FileEntries& file_entries(const OperationPlan& plan, const Sizes& sizes,
                                const DeviceProperties& device) {
  Problem problem = problem_of(plan, sizes, device, 1);
  problem.generation = config_generation();
  return remembered<FileEntries>(problem,
                                 [&] { return read_entries(plan, plan.sizes_with(problem.values), device); });
}

const FileEntry* nearest_entry(const FileEntries& all, std::int64_t m) {
  const FileEntry* best = nullptr;
  for (std::size_t i = 0; i < all.entries.size(); ++i) {
    const FileEntry& each = all.entries[i];
    if (!is_near(each.key, m) || m > all.reaches[i].last_m.value_or(m)) continue;
    if (best != nullptr && each.is_stand_in && !best->is_stand_in) break;
    if (best == nullptr || std::abs(each.key - m) < std::abs(best->key - m)) best = &each;
  }
  return best;
}

/// Nothing if the cost model is to choose.
std::optional<Choice> file_choice(const OperationPlan& plan, const Sizes& sizes,
                                  const DeviceProperties& device) {
  const FileEntries& all = file_entries(plan, sizes, device);
  const auto& pick = plan.description.pick_entry;
  const std::int64_t m = sizes.batch();
  const FileEntry* best = pick ? pick(sizes, all.entries) : nearest_entry(all, m);
  const FileEntries::Reach* reach = best != nullptr ? &all.reaches.at(best - all.entries.data()) : nullptr;
  std::optional<Choice> choice;
  if (best != nullptr && !yields_to_model(reach->gain, best->key, m)) choice = {best->knobs, best};
  // An entry that was not timed here is its author's word for all the sizes near it.
  if (!all.winners.empty() && !(choice && (best->key == m || !reach->was_timed)))
    choice = shortlist(plan, sizes, device, false, all.winners).choose(m);
  return choice && plan.allows(sizes, choice->knobs, device) ? choice : std::nullopt;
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
  const std::optional<Choice> filed = config ? std::nullopt : file_choice(*this, sizes, device);
  Choice choice = filed ? *filed : Choice{modelled(sizes, device)};
  if (config) choice.knobs = overridden(sizes, choice.knobs, *config, device);
  if (description.settle) description.settle(sizes, choice.knobs, device);
  return choice;
}

/// Host options count only if the usual choice is not allowed, so that they seldom make another variant.
Knobs OperationPlan::modelled(const Sizes& sizes, const DeviceProperties& device) const {
  for (const bool with_host_options : {false, true}) {
    const Knobs knobs = model_choice(*this, sizes, device, sizes.batch(), with_host_options);
    if (allows(sizes, knobs, device)) return knobs;
  }
  return default_knobs(sizes, device);
}

std::int64_t OperationPlan::last_exact_batch(const Sizes& sizes, const DeviceProperties& device) const {
  return has_estimate(*this, sizes_to_choose_for(sizes), device) ? Shortlist::largest_batch : 0;
}

std::vector<std::int64_t> OperationPlan::landmarks_in_files(const Sizes& sizes, Device device) const {
  std::vector<std::int64_t> landmarks;
  if (description.knobs.empty()) return landmarks;
  const FileEntries& all = file_entries(*this, sizes_to_choose_for(sizes), device.properties());
  for (std::size_t i = 0; i < all.entries.size(); ++i) {
    landmarks.push_back(all.entries[i].key);
    if (const auto last = all.reaches[i].last_m) landmarks.push_back(*last);
  }
  return landmarks;
}

}  // namespace tilewright::detail
