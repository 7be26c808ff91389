// `config time`: whether the winners in config files are still as fast as when they were tuned.
#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <list>

#include "tools/cli/common.h"
#include "tools/cli/config_files.h"
#include "tuner/measure/problem.h"
#include "tuner/measure/timing.h"
#include "tuner/operations/tuned_entries.h"
#include "tuner/workers/parallel.h"

namespace tilewright::cli {
namespace {

constexpr double tolerated_ratio = 1.10;
/// Two timings of one kernel can differ by 6%, so an entry is slower only if all of these find it so.
constexpr int timings_of_a_suspect = 3;
constexpr double cpu_seconds_per_timing = 0.25;

struct Row {
  tuner::TunedEntry entry;
  KernelReport report = {};
  std::string fault = {};
  std::optional<double> microseconds = {};

  bool is_runnable() const { return entry.workload && fault.empty(); }
  bool is_slower() const { return microseconds > tolerated_ratio * entry.microseconds; }
  std::string status() const {
    if (!entry.workload) return "skipped";
    if (!fault.empty()) return "failed";
    return is_slower() ? "slower" : "ok";
  }
};

struct TimedFile {
  std::filesystem::path path;
  std::vector<Row> rows;
};

std::vector<TimedFile> read_files(const Options& options, const DeviceProperties& device) {
  const std::vector<std::string> paths =
      options.files.empty() ? std::vector{config_directories().back().string()} : options.files;
  std::vector<TimedFile> files;
  for (const std::filesystem::path& path : files_named(paths)) {
    const ConfigFile file = read_valid_file(path);
    if (!file.companion_error.empty()) throw InputError(file.companion_error);
    std::vector<Row> rows;
    for (tuner::TunedEntry& entry : tuner::tuned_entries(file, device)) rows.push_back({std::move(entry)});
    if (!rows.empty()) files.push_back({path, std::move(rows)});
  }
  if (files.empty())
    note(fmt::format("nothing in {} was tuned on {}", fmt::join(paths, " or "), device.name));
  return files;
}

void compile_all(std::vector<TimedFile>& files, Device device) {
  // A file's rows often share a variant. Taking the files in turn keeps threads from waiting on one compile.
  std::multimap<std::size_t, Row*> by_place;
  for (TimedFile& file : files) {
    for (std::size_t i = 0; i < file.rows.size(); ++i) {
      if (file.rows[i].is_runnable()) by_place.emplace(i, &file.rows[i]);
    }
  }
  const std::vector<std::pair<std::size_t, Row*>> jobs(by_place.begin(), by_place.end());
  note(fmt::format("compiling {} entries of {} files", jobs.size(), files.size()));
  tuner::parallel_for(jobs.size(), [&](std::size_t job) {
    Row& row = *jobs[job].second;
    const auto& [m, config, microseconds, workload] = row.entry;
    const tuner::Preparation preparation =
        tuner::prepare(device, [&] { return tuner::bind_placeholders(*workload, device, m, config); });
    row.report = preparation.report;
    row.fault = preparation.error;
  });
}

/// Takes a file's rows one after another. They share their weights.
class FileTimer {
 public:
  FileTimer(TimedFile& file, Device device) : pool_(Stream(device)) {
    for (Row& row : file.rows) {
      if (row.is_runnable()) waiting_.push_back(&row);
    }
  }

  bool is_done() const { return waiting_.empty(); }

  /// Makes the next row's operands, and checks its result.
  void load() {
    Row& row = *waiting_.front();
    problem_.emplace(*row.entry.workload, pool_, row.entry.m, tuner::Purpose::timing);
    row.fault = problem_->check(row.entry.config, tuner::Coverage::sampled_rows).fault;
    pool_.stream().synchronize();
  }

  /// Nothing else may be running.
  void time(bool only_if_suspect) {
    Row& row = *waiting_.front();
    if (!problem_ || !row.is_runnable() || (only_if_suspect && !row.is_slower())) return;
    const double now =
        tuner::measure(tuner::launcher_of(*problem_, row.entry.config), cpu_seconds_per_timing);
    row.microseconds = std::min(row.microseconds.value_or(now), now);
  }

  void advance() { waiting_.pop_front(); }

 private:
  tuner::InputPool pool_;
  std::optional<tuner::Problem> problem_;
  std::deque<Row*> waiting_;
};

/// Roughly what a file's timer comes to hold: two sets of its largest operands, and the rotating sets of each
/// row's inputs.
double bytes_held(const TimedFile& file) {
  double largest = 0;
  for (const Row& row : file.rows) {
    if (row.is_runnable()) largest = std::max(largest, row.entry.workload->bytes_moved(row.entry.m));
  }
  return (2 * largest) + (150e6 * static_cast<double>(file.rows.size()));
}

/// Making operands takes longer than timing them, so it is done for several files at once, between timings.
void time_all(std::vector<TimedFile>& files, Device device) {
  const auto room = static_cast<double>(
                        std::min(device.properties().memory_bytes, Device::cpu().properties().memory_bytes)) /
                    2;
  std::list<std::pair<FileTimer, double>> open;
  double held = 0;
  for (auto next = files.begin(); next != files.end() || !open.empty();) {
    for (; next != files.end() && std::ssize(open) < tuner::worker_count(); ++next) {
      const double bytes = bytes_held(*next);
      if (!open.empty() && held + bytes > room) break;
      open.emplace_back(FileTimer(*next, device), bytes);
      held += bytes;
    }
    std::vector<FileTimer*> timers;
    for (auto& [timer, bytes] : open) {
      if (!timer.is_done()) timers.push_back(&timer);
    }
    tuner::parallel_for(timers.size(), [&](std::size_t i) { timers[i]->load(); });
    for (int timing = 0; timing < timings_of_a_suspect; ++timing) {
      for (FileTimer* timer : timers) timer->time(/*only_if_suspect=*/timing > 0);
    }
    for (FileTimer* timer : timers) timer->advance();
    for (const auto& [timer, bytes] : open) held -= timer.is_done() ? bytes : 0;
    open.remove_if([](const auto& each) { return each.first.is_done(); });
  }
}

Json to_json(const TimedFile& file, const Row& row) {
  Json result = {{"file", file.path.string()},
                 {"M", row.entry.m},
                 {"status", row.status()},
                 {"config", config_to_json(row.entry.config)},
                 {"recorded_microseconds", row.entry.microseconds}};
  if (row.entry.workload) result["parameters"] = row.entry.workload->flags;
  if (!row.fault.empty()) result["message"] = row.fault;
  if (row.microseconds) {
    result["microseconds"] = *row.microseconds;
    result["report"] = report_to_json(row.report);
  }
  return result;
}

void print_as_text(const std::vector<TimedFile>& files) {
  std::vector<std::vector<std::string>> table = {
      {"M", "recorded us", "now us", "ratio", "registers", "spilled B", "file"}};
  std::map<std::string, int> counts;
  for (const TimedFile& file : files) {
    const std::string name = file.path.filename().string();
    for (const Row& row : file.rows) {
      ++counts[row.status()];
      if (!row.fault.empty()) fmt::print("failed at M={} in {}: {}\n", row.entry.m, name, row.fault);
      if (!row.microseconds || !row.is_slower()) continue;
      table.push_back({std::to_string(row.entry.m), fmt::format("{:.2f}", row.entry.microseconds),
                       fmt::format("{:.2f}", *row.microseconds),
                       fmt::format("{:.2f}", *row.microseconds / row.entry.microseconds),
                       std::to_string(row.report.registers), std::to_string(row.report.spilled_bytes), name});
    }
  }
  if (table.size() > 1) print_table(table);
  fmt::print("{} ok; {} more than {:.0f}% slower than recorded; {} failed\n", counts["ok"], counts["slower"],
             (tolerated_ratio - 1) * 100, counts["failed"]);
  if (counts["skipped"] > 0)
    fmt::print("{} skipped, since they do not record their flags. Tune them again.\n", counts["skipped"]);
}

}  // namespace

int config_time(const Options& options) {
  const Device device = from_flags([&] { return Device::parse(options.device); });
  note(fmt::format("device: {} ({})", device.id(), device.properties().name));
  std::vector<TimedFile> files = read_files(options, device.properties());
  compile_all(files, device);
  note("timing");
  time_all(files, device);

  Json results = Json::array();
  int status = exit_done;
  for (const TimedFile& file : files) {
    for (const Row& row : file.rows) {
      results.push_back(to_json(file, row));
      if (row.is_slower() || !row.fault.empty()) status = exit_failed;
    }
  }
  if (options.json) {
    print_json({{"device", device.id()}, {"device_name", device.properties().name}, {"results", results}});
  } else {
    print_as_text(files);
  }
  return status;
}

}  // namespace tilewright::cli
