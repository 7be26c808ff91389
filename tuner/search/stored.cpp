#include "tuner/search/stored.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "runtime/config/search.h"
#include "runtime/support/log.h"
#include "tilewright/error.h"

namespace tilewright::tuner {
namespace {

namespace fs = std::filesystem;

/// What the timings of two runs can differ by for one config, beyond each run's own spread.
constexpr double noise_between_runs = 0.05;

void pass_over(const std::string& what) { detail::warn_once(what, "tuning passes over " + what); }

/// An entry for other programs may leave out knobs of ours. They get the values that portable configs have.
Config as_timed(const Workload& workload, const DeviceProperties& device, std::int64_t m,
                const Config& entry) {
  Config config = workload.config_on_device(device, entry);
  const std::optional<Config> portable = workload.portable_entry(config);
  if (!portable) return config;
  for (Config whole : workload.candidates(device, m)) {
    if (!workload.portable_entry(whole)) continue;
    for (const auto& [knob, value] : config) whole.set(knob, value);
    return workload.portable_entry(whole) == portable ? whole : config;
  }
  return config;
}

bool are_comparable(const ConfigRow& one, const ConfigRow& other, bool has_sizes_not_in_name) {
  if (!one.measurement || !other.measurement) return false;
  // Not every companion records the flags.
  const bool has_flags = !recorded(one, "flags").empty() && !recorded(other, "flags").empty();
  if (!has_flags && has_sizes_not_in_name) return false;
  return std::ranges::all_of(std::array{has_flags ? "flags" : "operands", "device", "l2_policy"},
                             [&](const char* item) { return recorded(one, item) == recorded(other, item); });
}

/// Whether `theirs` is faster beyond the noise, by the time that `time_of` picks.
template <typename Time>
bool is_faster(const ConfigRow& theirs, const ConfigRow& ours, Time Measurement::* time_of) {
  if (!theirs.measurement || !ours.measurement) return false;
  const std::optional<double> their_time = (*theirs.measurement).*time_of;
  const std::optional<double> our_time = (*ours.measurement).*time_of;
  const double noise = std::max(
      {noise_between_runs, theirs.measurement->spread.value_or(0), ours.measurement->spread.value_or(0)});
  return their_time && our_time && *their_time * (1 + noise) < *our_time;
}

/// A sibling has the entry of a row's latest problem alone. Returns whether it took that of `earlier`.
bool keep_faster_entry(const ConfigFile& earlier, const ConfigRow& theirs, ConfigFile& later, ConfigRow& ours,
                       std::int64_t key) {
  const auto their_entry = std::ranges::find(earlier.own.rows, key, &ConfigRow::m);
  const auto our_entry = std::ranges::find(later.own.rows, key, &ConfigRow::m);
  if (their_entry == earlier.own.rows.end() || our_entry == later.own.rows.end() || !theirs.measurement ||
      !ours.measurement || !is_faster(theirs, ours, &Measurement::portable_microseconds)) {
    return false;
  }
  *our_entry = *their_entry;
  ours.measurement->portable_microseconds = theirs.measurement->portable_microseconds;
  return true;
}

}  // namespace

std::vector<ConfigFile> stored_files(const Workload& workload, const DeviceProperties& device,
                                     const std::string& engine) {
  std::vector names = {workload.file_name(device)};
  if (!device.model.empty()) {
    DeviceProperties by_model = device;
    by_model.name = device.model;
    names.push_back(workload.file_name(by_model));
  }
  std::vector<ConfigFile> files;
  for (const fs::path& folder : searched_folders()) {
    for (const std::string& name : names) {
      try {
        if (const std::optional<fs::path> path = find_config_file(folder / engine, name))
          files.push_back(read_config_file(*path));
      } catch (const InputError& error) {
        pass_over(error.what());
      }
    }
  }
  return files;
}

Incumbents stored_configs(const Workload& workload, Device device, std::int64_t m,
                          const std::vector<ConfigFile>& files) {
  Incumbents stored;
  for (const ConfigFile& file : files) {
    try {
      if (file.companion && !file.companion->rows.empty()) {
        for (const ConfigRow& row : each_problem(nearest_row(file.companion->rows, m)))
          stored.best.push_back(workload.config_on_device(device.properties(), row.config));
      }
      if (file.own.rows.empty()) continue;
      const Config& entry = nearest_row(file.own.rows, workload.portable_key(m)).config;
      stored.portable.push_back(as_timed(workload, device.properties(), m, entry));
      if (!file.companion) stored.best.push_back(stored.portable.back());
    } catch (const InputError& error) {
      pass_over(fmt::format("an entry of {}: {}", file.own.path.string(), error.what()));
    }
  }
  if (files.empty()) return stored;
  try {
    const ChosenConfig in_use = workload.chosen_config(device, m);
    const bool is_from_file = in_use.config != workload.default_config(device.properties(), m, {});
    if (is_from_file) stored.best.insert(stored.best.begin(), in_use.config);
  } catch (const InputError& error) {
    pass_over(error.what());
  }
  return stored;
}

std::vector<std::int64_t> keep_faster_rows(const ConfigFile& earlier, ConfigFile& later,
                                           const Workload& workload, bool has_sizes_not_in_name) {
  if (!earlier.companion || !later.companion) return {};
  std::vector<std::int64_t> kept;
  for (ConfigRow& row : later.companion->rows) {
    const auto rivals = std::ranges::find(earlier.companion->rows, row.m, &ConfigRow::m);
    if (rivals == earlier.companion->rows.end()) continue;
    bool keeps = are_comparable(*rivals, row, has_sizes_not_in_name) &&
                 keep_faster_entry(earlier, *rivals, later, row, workload.portable_key(row.m));
    auto keep_faster_winner = [&](ConfigRow& ours) {
      for (const ConfigRow& theirs : each_problem(*rivals)) {
        if (!are_comparable(theirs, ours, has_sizes_not_in_name) ||
            !is_faster(theirs, ours, &Measurement::microseconds) || !ours.measurement || !theirs.measurement)
          continue;
        const std::optional<double> portable = ours.measurement->portable_microseconds;
        ours.config = theirs.config;
        ours.measurement.emplace(*theirs.measurement).portable_microseconds = portable;
        keeps = true;
      }
    };
    keep_faster_winner(row);
    std::ranges::for_each(row.others, keep_faster_winner);
    if (keeps) kept.push_back(row.m);
  }
  return kept;
}

std::vector<std::int64_t> rows_of_unknown_problems(const ConfigFile& earlier, const ConfigFile& later) {
  if (!earlier.companion || !later.companion) return {};
  std::vector<std::int64_t> replaced;
  for (const ConfigRow& row : later.companion->rows) {
    const auto rivals = std::ranges::find(earlier.companion->rows, row.m, &ConfigRow::m);
    if (rivals == earlier.companion->rows.end()) continue;
    const auto is_replaced = [&](const ConfigRow& theirs) {
      return theirs.measurement && recorded(theirs, "flags").empty() &&
             std::ranges::any_of(each_problem(row), [&](const ConfigRow& ours) {
               return is_same_problem(theirs, ours) && theirs.config != ours.config;
             });
    };
    if (std::ranges::any_of(each_problem(*rivals), is_replaced)) replaced.push_back(row.m);
  }
  return replaced;
}

}  // namespace tilewright::tuner
