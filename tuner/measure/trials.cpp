#include "tuner/measure/trials.h"

#include "runtime/config/problem.h"
#include "runtime/support/text.h"
#include "tuner/measure/timing.h"
#include "tuner/operations/config_files.h"
#include "tuner/usage.h"
#include "tuner/workers/parallel.h"

namespace tilewright::tuner {
namespace {

constexpr double cpu_seconds_per_trial = 1;

/// Each distinct entry of the files and their companions, with the first file that has it.
std::vector<ChosenConfig> distinct_entries(const std::vector<std::string>& paths, const Workload& workload,
                                           const DeviceProperties& device) {
  std::vector<ChosenConfig> entries;
  std::set<std::string> seen;
  for (const std::string& path : paths) {
    const ConfigFile file = read_config_file(path);
    for (const StoredTable* table : {&file.own, &file.preferred()}) {
      for_each_entry(*table, [&](const ConfigRow& row) {
        const Config config = was_timed_on(row, device.target)
                                  ? workload.config_from_entry(row.config)
                                  : workload.config_on_device(device, row.config);
        if (seen.insert(config.to_json()).second) entries.push_back({config, table->path});
      });
    }
  }
  if (!paths.empty() && entries.empty())
    throw InputError("the config files have no entries, so there is nothing to check");
  return entries;
}

/// Batch sizes mostly share a config's variant. Doing each config's first trial before the others keeps
/// threads from waiting on one compile, and a failed compile from being repeated.
void prepare_all(std::vector<Trial>& trials, const std::map<std::int64_t, Problem>& problems, Device device) {
  std::map<std::string, const Trial*> firsts;
  for (const Trial& trial : trials) firsts.emplace(trial.config.to_json(), &trial);
  for (const bool takes_firsts : {true, false}) {
    parallel_for(trials.size(), [&](std::size_t i) {
      Trial& trial = trials[i];
      const Trial& first = *firsts.at(trial.config.to_json());
      if ((&trial == &first) != takes_firsts) return;
      const auto bind = [&] { return problems.at(trial.m).bind(trial.config); };
      trial.preparation = first.preparation.fault ? first.preparation : prepare(device, bind);
    });
  }
}

void note_remarks(const std::vector<Trial>& trials) {
  std::set<std::string> seen;
  for (const Trial& trial : trials) {
    for (const std::string& remark : trial.preparation.report.remarks) {
      if (!seen.insert(remark).second) continue;
      note(fmt::format("remark: {}{}", remark,
                       trials.size() > 1 ? " (first with " + trial.config.to_json() + ")" : ""));
    }
  }
}

}  // namespace

std::vector<Trial> run_trials(const Workload& workload, Device device, const TrialRequest& request) {
  InputPool pool{Stream(device)};
  std::map<std::int64_t, Problem> problems;
  std::vector<Trial> trials;
  const std::vector<ChosenConfig> entries = distinct_entries(request.files, workload, device.properties());
  for (const std::int64_t m : request.batch_sizes) {
    for (const std::string& text : request.configs) {
      const auto read = [&] { return workload.default_config(device.properties(), m, Config::parse(text)); };
      trials.push_back({m, detail::naming<UsageError>("--config", read), "--config"});
    }
    if (request.configs.empty() && entries.empty()) {
      const auto [config, source] = workload.chosen_config(device, m);
      trials.push_back({m, config, source});
    }
    for (const auto& [config, source] : entries) trials.push_back({m, config, source, true});
    problems.try_emplace(m, workload, pool, m, request.purpose);
  }

  if (trials.size() > 1) note(fmt::format("compiling for {} runs", trials.size()));
  prepare_all(trials, problems, device);
  if (request.notes_remarks) note_remarks(trials);
  for (Trial& trial : trials) {
    if (trial.preparation.fault) continue;
    const Problem& problem = problems.at(trial.m);
    trial.verdict = problem.check(trial.config, Coverage::all_rows);
    if (request.purpose == Purpose::timing && trial.verdict.passed())
      trial.microseconds = measure(launcher_of(problem, trial.config), cpu_seconds_per_trial);
  }
  return trials;
}

}  // namespace tilewright::tuner
