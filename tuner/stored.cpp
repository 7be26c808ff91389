#include "tuner/stored.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "runtime/config_search.h"
#include "runtime/log.h"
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
  Config config = workload.config_from_entry(entry);
  const std::optional<Config> portable = workload.portable_entry(config);
  if (!portable) return config;
  for (Config whole : workload.candidates(device, m)) {
    if (!workload.portable_entry(whole)) continue;
    for (const auto& [knob, value] : config) whole.set(knob, value);
    return workload.portable_entry(whole) == portable ? whole : config;
  }
  return config;
}

/// Without what merely says when, and by which release, it was timed.
std::map<std::string, std::string> conditions_of(const Measurement& measurement) {
  std::map<std::string, std::string> conditions(measurement.provenance.begin(), measurement.provenance.end());
  for (const char* key : {"date", "version", "compiler"}) conditions.erase(key);
  return conditions;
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
      if (file.companion && !file.companion->rows.empty())
        stored.best.push_back(workload.config_from_entry(nearest_row(file.companion->rows, m).config));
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
                                           const Workload& workload) {
  if (!earlier.companion || !later.companion) return {};
  std::vector<std::int64_t> kept;
  for (ConfigRow& row : later.companion->rows) {
    const auto rival = std::ranges::find_if(earlier.companion->rows, [&](const ConfigRow& other) {
      return other.m == row.m && other.measurement && row.measurement &&
             conditions_of(*other.measurement) == conditions_of(*row.measurement);
    });
    if (rival == earlier.companion->rows.end() || !rival->measurement || !row.measurement) continue;
    const Measurement theirs = *rival->measurement;
    const Measurement ours = *row.measurement;
    const double margin =
        1 + std::max({noise_between_runs, theirs.spread.value_or(0), ours.spread.value_or(0)});

    const std::int64_t key = workload.portable_key(row.m);
    const auto their_entry = std::ranges::find(earlier.own.rows, key, &ConfigRow::m);
    const auto our_entry = std::ranges::find(later.own.rows, key, &ConfigRow::m);
    const bool keeps_portable = their_entry != earlier.own.rows.end() && our_entry != later.own.rows.end() &&
                                theirs.portable_microseconds && ours.portable_microseconds &&
                                *theirs.portable_microseconds * margin < *ours.portable_microseconds;
    const bool keeps_best = theirs.microseconds * margin < ours.microseconds;
    if (!keeps_portable && !keeps_best) continue;
    if (keeps_portable) *our_entry = *their_entry;
    Measurement measurement = keeps_best ? theirs : ours;
    measurement.portable_microseconds = (keeps_portable ? theirs : ours).portable_microseconds;
    if (keeps_best) row = *rival;
    row.measurement = measurement;
    kept.push_back(row.m);
  }
  return kept;
}

}  // namespace tilewright::tuner
