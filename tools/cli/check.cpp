// `check`, and `bench`, which is `check` followed by timing.
#include "tilewright/cache.h"
#include "tools/cli/command_line.h"
#include "tools/cli/output.h"
#include "tuner/measure/trials.h"

namespace tilewright::cli {
namespace {

using tuner::Purpose;
using tuner::Trial;

struct CheckOptions : tuner::TrialRequest {
  tuner::Subject subject;
  std::string device = "auto";
};

double teraflops(const tuner::Workload& workload, const Trial& trial) {
  return workload.flops(trial.m) / *trial.microseconds / 1e6;
}

double gigabytes_per_second(const tuner::Workload& workload, const Trial& trial) {
  return workload.bytes_moved(trial.m) / *trial.microseconds / 1e3;
}

Json to_json(const tuner::Workload& workload, const Trial& trial) {
  Json result = {{"M", trial.m},
                 {"status", trial.status()},
                 {"config", config_to_json(trial.config)},
                 {"config_source", trial.source}};
  if (!trial.message().empty()) result["message"] = trial.message();
  if (trial.has_run()) {
    result["frobenius_error"] = trial.verdict.frobenius_error;
    result["elements_compared"] = trial.verdict.elements_compared;
    result["report"] = report_to_json(trial.preparation.report);
  }
  if (trial.microseconds) {
    result["microseconds"] = *trial.microseconds;
    result["tflops"] = teraflops(workload, trial);
    result["gb_per_second"] = gigabytes_per_second(workload, trial);
  }
  return result;
}

Table tabulate(const tuner::Workload& workload, const std::vector<Trial>& trials, Purpose purpose,
               bool is_gpu) {
  Table table = {{"M", "result", "error"}};
  if (purpose == Purpose::timing) table[0].insert(table[0].end(), {"us", "TFLOP/s", "GB/s"});
  if (is_gpu) table[0].insert(table[0].end(), {"shared B", "registers", "spilled B"});
  const std::size_t figures = table[0].size();
  table[0].emplace_back("config");
  for (const Trial& trial : trials) {
    std::vector<std::string> cells = {std::to_string(trial.m), trial.status()};
    if (trial.has_run()) cells.push_back(fmt::format("{:.1e}", trial.verdict.frobenius_error));
    if (trial.microseconds) {
      cells.insert(cells.end(), {fmt::format("{:.2f}", *trial.microseconds),
                                 fmt::format("{:.4g}", teraflops(workload, trial)),
                                 fmt::format("{:.1f}", gigabytes_per_second(workload, trial))});
    } else if (purpose == Purpose::timing) {
      cells.insert(cells.end(), 3, "-");
    }
    if (const KernelReport& report = trial.preparation.report; is_gpu && trial.has_run()) {
      for (int amount : {report.shared_bytes, report.registers, report.spilled_bytes})
        cells.push_back(figure_text(amount));
    }
    cells.resize(figures, "-");
    cells.push_back(trial.config.to_json());
    table.push_back(cells);
  }
  return table;
}

void print_summary(const std::vector<Trial>& trials) {
  std::set<std::string> sources;
  std::map<std::string, int> counts;
  for (const Trial& trial : trials) {
    sources.insert(trial.may_be_refused ? "--config-file" : trial.source);
    ++counts[trial.status()];
    if (trial.message().empty()) continue;
    fmt::print("{} at M={} with {}: {}\n", trial.status(), trial.m, trial.config.to_json(), trial.message());
  }
  for (const auto& [status, count] : counts) fmt::print("{} {}; ", count, status);
  fmt::print("variants compiled: {}; config from {}\n", cache_counters().compiles,
             fmt::join(sources, " and "));
}

int check(const CheckOptions& options, bool json) {
  const tuner::Subject subject = tuner::for_device(
      options.subject, from_flags([&] { return Device::parse(options.device); }).properties());
  const auto workload = tuner::workload_of(subject);
  const Device device = chosen_device(options.device, *workload, std::ranges::max(options.batch_sizes));
  note_if_without_reference(subject);
  const std::vector<Trial> trials = tuner::run_trials(*workload, device, options);
  if (json) {
    Json document = describe_run(subject, device);
    document["variants_compiled"] = cache_counters().compiles;
    for (const Trial& trial : trials) document["results"].push_back(to_json(*workload, trial));
    print_json(document);
  } else {
    print_table(tabulate(*workload, trials, options.purpose, /*is_gpu=*/device != Device::cpu()));
    print_summary(trials);
  }
  return std::ranges::any_of(trials, &Trial::is_failure) ? exit_failed : exit_done;
}

void add_command(CommandLine& line, const std::string& name, const std::string& help, Purpose purpose) {
  auto [app, options] = line.add(line.root, name, help, check);
  options.purpose = purpose;
  options.batch_sizes = {default_batch_size};
  line.add_kernel(app, options.subject);
  add_device(app, options.device);
  add_batch_sizes(app, "--M", options.batch_sizes,
                  fmt::format("Rows of the activations, such as 1,16. Default: {}", default_batch_size))
      ->check(batch_size_from(purpose == Purpose::checking ? 0 : 1));
  add_repeated(app, "--config", options.configs, "Knobs as a JSON object; may be partial, and repeated");
  if (purpose == Purpose::checking)
    app.add_option("--config-file", options.files, "Run every distinct entry of these config files");
}

}  // namespace

void add_check_and_bench(CommandLine& line) {
  add_command(line, "check", "Run on random data and compare with the reference", Purpose::checking);
  add_command(line, "bench", "Check a kernel, then time it", Purpose::timing);
}

}  // namespace tilewright::cli
