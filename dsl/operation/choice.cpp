// How a call gets its knobs. Files and the cost model are consulted once for each shape and device; after
// that a choice is one look-up in a map and one in a short list.
#include <fmt/format.h>

#include <cstring>

#include "dsl/operation/plan.h"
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
  std::int32_t device_kind;
  std::int32_t device_index;
  OperationPlan::Values values;

  bool operator<(const Problem& other) const { return std::memcmp(this, &other, sizeof(Problem)) < 0; }
};
static_assert(std::has_unique_object_representations_v<Problem>);

Problem problem_of(const OperationPlan& plan, const Sizes& sizes, const DeviceProperties& device,
                   std::int64_t m, bool with_host_options = false) {
  Problem problem{plan.id, 0, static_cast<std::int32_t>(device.kind), device.index, plan.usual_values};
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

const Knobs& model_choice(const OperationPlan& plan, const Sizes& sizes, const DeviceProperties& device,
                          std::int64_t m, bool with_host_options = false) {
  const Problem problem = problem_of(plan, sizes, device, standard_batch_size_for(m), with_host_options);
  return remembered<Knobs>(problem,
                           [&] { return plan.default_knobs(plan.sizes_with(problem.values), device); });
}

/// `ask` gives the cost model's choice, with or without regard to the host options.
template <typename Ask>
Knobs allowed_default(const OperationPlan& plan, const Sizes& sizes, const DeviceProperties& device,
                      Ask ask) {
  for (const bool with_host_options : {false, true}) {
    if (const Knobs knobs = ask(with_host_options); plan.allows(sizes, knobs, device)) return knobs;
  }
  return plan.default_knobs(sizes, device);
}

/// From all the files on the search path. Of two for one batch size, the better comes first.
struct FileEntries {
  struct Reach {
    Gain gain = Gain::clear;
    std::optional<std::int64_t> last_m = {};  ///< Past this its tile is too short.
  };
  std::vector<FileEntry> entries;
  std::vector<Reach> reaches;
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
    all.reaches.push_back({gain_of(row), row.measurement
                                             ? last_batch_size(plan, sizes, device, all.entries.back())
                                             : std::nullopt});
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

/// Null if the cost model is to choose.
const FileEntry* file_choice(const OperationPlan& plan, const Sizes& sizes, const DeviceProperties& device) {
  const FileEntries& all = file_entries(plan, sizes, device);
  const auto& pick = plan.description.pick_entry;
  const FileEntry* best = pick ? pick(sizes, all.entries) : nearest_entry(all, sizes.batch());
  if (best == nullptr ||
      yields_to_model(all.reaches.at(best - all.entries.data()).gain, best->key, sizes.batch()))
    return nullptr;
  return plan.allows(sizes, best->knobs, device) ? best : nullptr;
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
  const FileEntry* entry = config ? nullptr : file_choice(*this, sizes, device);
  Knobs knobs =
      entry != nullptr ? entry->knobs : allowed_default(*this, sizes, device, [&](bool with_options) {
        return model_choice(*this, sizes, device, sizes.batch(), with_options);
      });
  if (config) knobs = overridden(sizes, knobs, *config, device);
  if (description.settle) description.settle(sizes, knobs, device);
  return {knobs, entry};
}

// Nothing is remembered, since these properties need not be those of any device.
Knobs OperationPlan::modelled(const Sizes& sizes, const DeviceProperties& device) const {
  return allowed_default(*this, sizes, device, [&](bool with_options) {
    const Problem problem =
        problem_of(*this, sizes, device, standard_batch_size_for(sizes.batch()), with_options);
    return default_knobs(sizes_with(problem.values), device);
  });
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
