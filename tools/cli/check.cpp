// `check`, and `bench`, which is `check` followed by timing.
#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <set>

#include "tilewright/cache.h"
#include "tools/cli/common.h"
#include "tuner/measure/problem.h"
#include "tuner/measure/timing.h"

namespace tilewright::cli {
namespace {

using tuner::Purpose;
using Status = tuner::Preparation::Status;

constexpr double cpu_seconds_per_row = 1;

/// One config at one batch size.
struct Row {
  tuner::Trial trial;
  std::string source;
  bool may_be_refused = false;  ///< The file may be for other operands than those that the flags give.
  tuner::Preparation preparation = {};
  tuner::Verdict verdict = {};
  std::optional<double> microseconds = {};

  std::string status() const {
    if (preparation.status == Status::too_large) return "refused";
    if (preparation.status == Status::failed) return "failed";
    return verdict.passed() ? "ok" : "wrong";
  }
  bool is_failure() const { return status() != "ok" && !(may_be_refused && status() == "refused"); }
  const std::string& message() const {
    return preparation.status == Status::ready ? verdict.fault : preparation.error;
  }
};

/// Each distinct entry of the files and their companions, with the first file that has it.
std::vector<tuner::ChosenConfig> distinct_entries(const std::vector<std::string>& paths,
                                                  const tuner::Workload& workload,
                                                  const DeviceProperties& device) {
  std::vector<tuner::ChosenConfig> entries;
  std::set<std::string> seen;
  const auto read = [&](const ConfigRow& row) {
    return was_timed_on(row, device.target) ? workload.config_from_entry(row.config)
                                            : workload.config_on_device(device, row.config);
  };
  auto add = [&](const StoredTable& table) {
    for (const Config& config : configs_in(table, read)) {
      if (seen.insert(config.to_json()).second) entries.push_back({config, table.path.string()});
    }
  };
  for (const std::string& path : paths) {
    const ConfigFile file = read_config_file(path);
    add(file.own);
    add(file.preferred());
  }
  if (!paths.empty() && entries.empty())
    throw InputError("the config files have no entries, so there is nothing to check");
  return entries;
}

void print_remarks(const std::vector<Row>& rows) {
  std::set<std::string> seen;
  for (const Row& row : rows) {
    for (const std::string& remark : row.preparation.report.remarks) {
      if (!seen.insert(remark).second) continue;
      note(fmt::format("remark: {}{}", remark,
                       rows.size() > 1 ? " (first with " + row.trial.config.to_json() + ")" : ""));
    }
  }
}

class Run {
 public:
  Run(const Options& options, Purpose purpose)
      : options_(options),
        purpose_(purpose),
        batch_sizes_(options.batch_sizes.empty() ? std::vector{options.m} : options.batch_sizes),
        workload_(chosen_workload(options)),
        device_(chosen_device(options, *workload_, batch_sizes_)),
        pool_(Stream(device_)) {}

  int run() {
    create_rows();
    compile_rows();
    for (Row& row : rows_) {
      if (row.preparation.status == Status::ready) execute(row);
    }
    if (options_.json) {
      print_as_json();
    } else {
      print_as_text();
    }
    return std::ranges::any_of(rows_, &Row::is_failure) ? exit_failed : exit_done;
  }

 private:
  void create_rows() {
    const std::vector<tuner::ChosenConfig> entries =
        distinct_entries(options_.files, *workload_, device_.properties());
    for (std::int64_t m : batch_sizes_) {
      std::vector<tuner::ChosenConfig> chosen;
      chosen.reserve(options_.configs.size());
      for (const std::string& text : options_.configs) {
        chosen.push_back({config_from_flag(text, *workload_, device_.properties(), m), "--config"});
      }
      if (chosen.empty() && entries.empty()) chosen.push_back(workload_->chosen_config(device_, m));

      const tuner::Problem* problem = &problems_.emplace_back(*workload_, pool_, m, purpose_);
      for (const auto& [config, source] : chosen) rows_.push_back({{problem, config}, source});
      for (const auto& [config, source] : entries) rows_.push_back({{problem, config}, source, true});
    }
  }

  void compile_rows() {
    std::vector<tuner::Trial> trials(rows_.size());
    std::ranges::transform(rows_, trials.begin(), &Row::trial);
    if (trials.size() > 1) note(fmt::format("compiling for {} runs", trials.size()));
    std::vector<tuner::Preparation> preparations = tuner::prepare_all(trials);
    for (std::size_t i = 0; i < rows_.size(); ++i) rows_[i].preparation = std::move(preparations[i]);
    print_remarks(rows_);
  }

  void execute(Row& row) const {
    const auto& [problem, config] = row.trial;
    row.verdict = problem->check(config, tuner::Coverage::all_rows);
    if (purpose_ == Purpose::timing && row.verdict.passed()) {
      row.microseconds = tuner::measure(tuner::launcher_of(*problem, config), cpu_seconds_per_row);
    }
  }

  double teraflops(const Row& row, double microseconds) const {
    return workload_->flops(row.trial.problem->m()) / microseconds / 1e6;
  }
  static double gigabytes_per_second(const Row& row, double microseconds) {
    return row.trial.problem->bytes() / microseconds / 1e3;
  }

  Json to_json(const Row& row) const {
    Json result = {{"M", row.trial.problem->m()},
                   {"status", row.status()},
                   {"config", config_to_json(row.trial.config)},
                   {"config_source", row.source}};
    if (!row.message().empty()) result["message"] = row.message();
    if (row.preparation.status == Status::ready) {
      result["frobenius_error"] = row.verdict.frobenius_error;
      result["elements_compared"] = row.verdict.elements_compared;
      result["report"] = report_to_json(row.preparation.report);
    }
    if (row.microseconds) {
      result["microseconds"] = *row.microseconds;
      result["tflops"] = teraflops(row, *row.microseconds);
      result["gb_per_second"] = gigabytes_per_second(row, *row.microseconds);
    }
    return result;
  }

  void print_as_json() const {
    Json document = describe_run(options_, device_);
    document["variants_compiled"] = cache_counters().compiles;
    document["results"] = Json::array();
    for (const Row& row : rows_) document["results"].push_back(to_json(row));
    print_json(document);
  }

  std::vector<std::string> to_cells(const Row& row) const {
    const bool ran = row.preparation.status == Status::ready;
    std::vector<std::string> cells = {std::to_string(row.trial.problem->m()), row.status(),
                                      ran ? fmt::format("{:.1e}", row.verdict.frobenius_error) : "-"};
    if (const auto& time = row.microseconds) {
      cells.insert(cells.end(), {fmt::format("{:.2f}", *time), fmt::format("{:.4g}", teraflops(row, *time)),
                                 fmt::format("{:.1f}", gigabytes_per_second(row, *time))});
    } else if (purpose_ == Purpose::timing) {
      cells.insert(cells.end(), 3, "-");
    }
    if (device_.properties().kind != DeviceKind::cpu) {
      const KernelReport& report = row.preparation.report;
      for (int amount : {report.shared_bytes, report.registers, report.spilled_bytes}) {
        cells.push_back(ran ? std::to_string(amount) : "-");
      }
    }
    cells.push_back(row.trial.config.to_json());
    return cells;
  }

  void print_as_text() const {
    std::vector<std::string> heads = {"M", "result", "error"};
    if (purpose_ == Purpose::timing) heads.insert(heads.end(), {"us", "TFLOP/s", "GB/s"});
    if (device_.properties().kind != DeviceKind::cpu)
      heads.insert(heads.end(), {"shared B", "registers", "spilled B"});
    heads.emplace_back("config");
    std::vector<std::vector<std::string>> table = {heads};
    for (const Row& row : rows_) table.push_back(to_cells(row));
    print_table(table);

    std::set<std::string> sources;
    std::map<std::string, int> counts;
    for (const Row& row : rows_) {
      sources.insert(row.may_be_refused ? "--config-file" : row.source);
      ++counts[row.status()];
      if (row.message().empty()) continue;
      fmt::print("{} at M={} with {}: {}\n", row.status(), row.trial.problem->m(), row.trial.config.to_json(),
                 row.message());
    }
    for (const auto& [status, count] : counts) fmt::print("{} {}; ", count, status);
    fmt::print("variants compiled: {}; config from {}\n", cache_counters().compiles,
               fmt::join(sources, " and "));
  }

  const Options& options_;
  Purpose purpose_;
  std::vector<std::int64_t> batch_sizes_;
  std::unique_ptr<tuner::Workload> workload_;
  Device device_;
  tuner::InputPool pool_;
  std::list<tuner::Problem> problems_;
  std::vector<Row> rows_;
};

int run_for(const Options& options, Purpose purpose) {
  const Device device = from_flags([&] { return Device::parse(options.device); });
  return Run(for_device(options, device.properties()), purpose).run();
}

}  // namespace

int check(const Options& options) { return run_for(options, Purpose::checking); }

int bench(const Options& options) { return run_for(options, Purpose::timing); }

}  // namespace tilewright::cli
