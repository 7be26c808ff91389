#include "tuner/measure/retiming.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "tuner/measure/problem.h"
#include "tuner/measure/timing.h"
#include "tuner/usage.h"
#include "tuner/workers/parallel.h"

namespace tilewright::tuner {
namespace {

constexpr double cpu_seconds_per_timing = 0.25;

using TimedFile = std::vector<RetimedEntry>;

std::vector<TimedFile> read_files(const std::vector<std::string>& paths, const DeviceProperties& device) {
  std::vector<TimedFile> files;
  for (const std::filesystem::path& path : files_named(paths)) {
    TimedFile file;
    for (TunedEntry& entry : tuned_entries(read_intact_file(path), device))
      file.push_back({path, std::move(entry)});
    if (!file.empty()) files.push_back(std::move(file));
  }
  if (files.empty())
    note(fmt::format("nothing in {} was tuned on {}", fmt::join(paths, " or "), device.name));
  return files;
}

void compile_all(std::vector<TimedFile>& files, Device device) {
  // A file's rows often share a variant. Taking the files in turn keeps threads from waiting on one compile.
  std::multimap<std::size_t, RetimedEntry*> by_place;
  for (TimedFile& file : files) {
    for (std::size_t i = 0; i < file.size(); ++i) {
      if (file[i].is_runnable()) by_place.emplace(i, &file[i]);
    }
  }
  const std::vector<std::pair<std::size_t, RetimedEntry*>> jobs(by_place.begin(), by_place.end());
  note(fmt::format("compiling {} entries of {} files", jobs.size(), files.size()));
  parallel_for(jobs.size(), [&](std::size_t job) {
    RetimedEntry& row = *jobs[job].second;
    const auto& [m, config, microseconds, workload] = row.entry;
    const Preparation preparation =
        prepare(device, [&] { return workload->bind_placeholders(device, m, config); });
    row.report = preparation.report;
    if (preparation.fault) row.fault = preparation.fault->message;
  });
}

/// Roughly what a file's timer comes to hold: two sets of its largest operands, and the rotating sets of each
/// row's inputs.
double bytes_held(const TimedFile& file) {
  double largest = 0;
  for (const RetimedEntry& row : file) {
    if (row.is_runnable()) largest = std::max(largest, row.entry.workload->bytes_moved(row.entry.m));
  }
  return (2 * largest) + (150e6 * static_cast<double>(file.size()));
}

bool is_waiting(const RetimedEntry& row) {
  return row.is_runnable() && (!row.microseconds || row.is_slower());
}

/// Takes a file's rows one after another. They share their weights.
class FileTimer {
 public:
  FileTimer(TimedFile& file, const Stream& stream) : pool_(stream), bytes_(bytes_held(file)) {
    for (RetimedEntry& row : file) {
      if (is_waiting(row)) waiting_.push_back(&row);
    }
  }

  double bytes() const { return bytes_; }
  bool is_done() const { return waiting_.empty(); }

  /// Makes the next row's operands, and checks its result.
  void load() {
    RetimedEntry& row = *waiting_.front();
    problem_.emplace(*row.entry.workload, pool_, row.entry.m, Purpose::timing);
    row.fault = problem_->check(row.entry.config, Coverage::sampled_rows).fault;
    pool_.stream().synchronize();
  }

  /// Nothing else may be running.
  void time() {
    RetimedEntry& row = *waiting_.front();
    waiting_.pop_front();
    if (!problem_ || !row.is_runnable()) return;
    const double now = measure(launcher_of(*problem_, row.entry.config), cpu_seconds_per_timing);
    row.microseconds = std::min(row.microseconds.value_or(now), now);
  }

 private:
  InputPool pool_;
  double bytes_;
  std::optional<Problem> problem_;
  std::deque<RetimedEntry*> waiting_;
};

/// Making operands takes longer than timing them, so it is done for `at_once` files together, between
/// timings.
void time_waiting(std::vector<TimedFile>& files, const Stream& stream, int at_once) {
  const Device device = stream.device();
  const auto room = static_cast<double>(
                        std::min(device.properties().memory_bytes, Device::cpu().properties().memory_bytes)) /
                    2;
  std::deque<std::unique_ptr<FileTimer>> open;
  for (auto next = files.begin(); next != files.end() || !open.empty();) {
    for (; next != files.end() && std::ssize(open) < at_once; ++next) {
      double held = bytes_held(*next);
      for (const auto& timer : open) held += timer->bytes();
      if (!open.empty() && held > room) break;
      if (std::ranges::any_of(*next, is_waiting)) open.push_back(std::make_unique<FileTimer>(*next, stream));
    }
    parallel_for(open.size(), [&](std::size_t i) { open[i]->load(); });
    for (const auto& timer : open) timer->time();
    std::erase_if(open, [](const auto& timer) { return timer->is_done(); });
  }
}

}  // namespace

std::vector<RetimedEntry> time_again(const std::vector<std::string>& paths, Device device) {
  std::vector<TimedFile> files = read_files(paths, device.properties());
  compile_all(files, device);
  note("timing");
  // One stream, as in tuning. With one for each file, an H100 took about 0.35 us longer over every launch.
  const Stream stream(device);
  time_waiting(files, stream, worker_count());
  // Two timings can differ by 6%, and more after other files' large products. So an entry is slower only if
  // it is also so twice on its own.
  for (int again = 0; again < 2; ++again) time_waiting(files, stream, 1);
  std::vector<RetimedEntry> rows;
  for (TimedFile& file : files) std::ranges::move(file, std::back_inserter(rows));
  return rows;
}

}  // namespace tilewright::tuner
