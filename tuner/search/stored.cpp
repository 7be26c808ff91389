// What config files already hold, which a tune must beat before it replaces or hides it.
#include <fmt/format.h>

#include "runtime/config/file.h"
#include "runtime/config/search.h"
#include "runtime/support/log.h"
#include "tilewright/error.h"
#include "tuner/search/journal.h"
#include "tuner/search/run.h"

namespace tilewright::tuner {
namespace {

namespace fs = std::filesystem;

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

/// Every file of the workload on the search path, in its order. With an `engine`, those in each folder's
/// subfolder of that name. One that cannot be read is passed over with a warning.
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

/// The config that a launch takes now, and each file's entries for this batch size.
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

}  // namespace

Space with_incumbents(Space space, const Job& job, Device device) {
  const std::vector<ConfigFile> files = stored_files(*job.workload, device.properties(), job.subject.engine);
  std::map<std::int64_t, Incumbents> incumbents;
  for (const std::int64_t m : job.batch_sizes)
    incumbents[m] = stored_configs(*job.workload, device, m, files);
  if (!job.subject.engine.empty()) {
    std::set<std::string> in_use;
    for (auto& [m, held] : incumbents) {
      const std::vector<Config>& its_own = job.engine_configs.at(m);
      held.best.insert(held.best.end(), its_own.begin(), its_own.end());
      for (const Config& config : held.best) in_use.insert(key_of(config));
    }
    // There is no companion to keep it in, so what the engine runs today is fit for its file.
    space.is_portable = [in_use, is_portable = space.is_portable](const Config& config) {
      return in_use.contains(key_of(config)) || is_portable(config);
    };
  }
  space.incumbents = [incumbents](std::int64_t m) { return incumbents.at(m); };
  return space;
}

}  // namespace tilewright::tuner
