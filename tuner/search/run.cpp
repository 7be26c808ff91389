#include "tuner/search/run.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <future>
#include <mutex>

#include "compiler/interface.h"
#include "runtime/config/file.h"
#include "runtime/support/hash.h"
#include "tuner/search/save.h"
#include "tuner/search/search.h"
#include "tuner/workers/parallel.h"
#include "tuner/workers/supervisor.h"

namespace tilewright::tuner {
namespace {

namespace fs = std::filesystem;

/// For each file.
constexpr double default_cpu_budget_seconds = 50;

std::size_t count_alike(const std::vector<Device>& devices, Device device) {
  return std::ranges::count_if(devices, [&](Device other) { return are_alike(device, other); });
}

Timeouts timeouts_for(const Job& job, DeviceKind kind, std::optional<double> given) {
  Timeouts timeouts;
  timeouts.compile_seconds = std::max(timeouts.compile_seconds, given.value_or(0));
  // A request makes a few launches on the CPU and a few dozen on a GPU. Only a hopeless config is this slow.
  const double least_flops_per_second = kind == DeviceKind::cpu ? 1e8 : 2e10;
  timeouts.run_seconds = [=, workload = job.workload](std::int64_t m) {
    return given.value_or(10 + workload->flops(m) / least_flops_per_second);
  };
  return timeouts;
}

/// All that makes one search the same as another.
std::string describe_search(const Job& job, const fs::path& file, const RunOptions& options) {
  std::string text = fmt::format("{}: {}", file.filename().string(), job.subject.kernel);
  for (const auto& [flag, value] : job.subject.parameters) text += fmt::format(" --{} {}", flag, value);
  text += fmt::format(" --batch-sizes {}{}", fmt::join(job.batch_sizes, ","),
                      options.exhaustive ? " --exhaustive" : "");
  std::string space;
  for (const Config& config : options.space) space += config.to_json();
  if (!space.empty()) text += " --space " + detail::hash_hex(space);
  if (!options.library_hash.empty()) text += " --library " + options.library_hash;
  if (!job.subject.engine.empty()) return fmt::format("{}; {}", text, job.engine_release);
  return fmt::format("{}; compiler {}", text, compiler::identity());
}

void add_to(SearchResult& whole, const SearchResult& part) {
  whole.winners.insert(whole.winners.end(), part.winners.begin(), part.winners.end());
  std::ranges::sort(whole.winners, {}, &Winners::m);
  whole.screenings.insert(whole.screenings.end(), part.screenings.begin(), part.screenings.end());
  for (const Rejection& rejection : part.rejections) {
    const auto is_same = [&](const Rejection& known) {
      return known.reason == rejection.reason && known.config == rejection.config;
    };
    if (std::ranges::none_of(whole.rejections, is_same)) whole.rejections.push_back(rejection);
  }
  whole.screened += part.screened;
  whole.resumed += part.resumed;
  whole.seconds = std::max(whole.seconds, part.seconds);
}

class Run {
 public:
  Run(std::vector<TunedFile>& files, const std::vector<Device>& devices, const RunOptions& options)
      : files_(files), devices_(devices), options_(options) {
    for (TunedFile& file : files) {
      const std::size_t alike_files =
          std::ranges::count_if(files, [&](const TunedFile& other) { return other.device == file.device; });
      for (Job& part : split(file.job, alike_files, count_alike(devices, file.device))) {
        waiting_.push_back({&file, std::move(part)});
      }
    }
  }

  void run() {
    std::vector<std::future<void>> threads;
    threads.reserve(devices_.size());
    for (Device device : devices_)
      threads.push_back(std::async(std::launch::async, [=, this] { work_on(device); }));
    for (std::future<void>& thread : threads) thread.get();
    if (std::ranges::all_of(files_, [](const TunedFile& file) { return file.error.empty(); })) {
      for (const fs::path& journal : journals_) discard(journal);
    }
  }

 private:
  struct Task {
    TunedFile* file = nullptr;
    Job job;
    std::optional<double> budget_seconds = {};
  };

  static void discard(const fs::path& journal) {
    std::error_code ignored;
    fs::remove(journal, ignored);
  }

  std::optional<Task> take_task(Device device) {
    const std::scoped_lock lock(mutex_);
    auto suits = [&](const Task& task) { return are_alike(task.file->device, device); };
    const auto next = std::ranges::find_if(waiting_, suits);
    if (next == waiting_.end()) return std::nullopt;
    const std::size_t takers = count_alike(devices_, device);
    const std::size_t turns = (std::ranges::count_if(waiting_, suits) + takers - 1) / takers;
    Task task = std::move(*next);
    waiting_.erase(next);
    if (options_.budget_seconds) {
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
      task.budget_seconds =
          std::max(0.0, *options_.budget_seconds - elapsed.count()) / static_cast<double>(turns);
    } else if (device.properties().kind == DeviceKind::cpu && !options_.exhaustive) {
      task.budget_seconds = default_cpu_budget_seconds;
    }
    return task;
  }

  void say(Device device, const std::string& line) {
    const std::scoped_lock lock(mutex_);
    options_.progress(devices_.size() == 1 ? line : fmt::format("{}: {}", device.id(), line));
  }

  void work_on(Device device) {
    Supervisor supervisor(options_.worker_command, /*overlap=*/device.properties().kind != DeviceKind::cpu);
    while (const std::optional<Task> task = take_task(device)) {
      const std::int64_t compiled_before = supervisor.variants_compiled();
      SearchResult result;
      std::string error;
      try {
        result = tune(*task, device, supervisor);
      } catch (const Error& failure) {
        error = failure.what();
        say(device, "failed: " + error);
      }
      const std::scoped_lock lock(mutex_);
      add_to(task->file->result, result);
      task->file->variants_compiled += supervisor.variants_compiled() - compiled_before;
      if (!error.empty()) task->file->error = error;
    }
  }

  SearchResult tune(const Task& task, Device device, Supervisor& supervisor) {
    const Job& job = task.job;
    const fs::path& file = task.file->path;
    const DeviceProperties& properties = device.properties();
    say(device, fmt::format("tuning {} for {}", job.subject.kernel, file.string()));

    const std::string description = describe_search(job, file, options_);
    const fs::path path = companion_path(options_.directory / (detail::hash_hex(description) + ".journal"));
    std::error_code missing;
    if (fs::exists(path, missing)) say(device, fmt::format("resuming from {}", path.string()));
    const std::string without_build = description.substr(0, description.rfind("; ") + 2);
    for (const auto& [run, other] : journals_in(path.parent_path())) {
      if (run == description || !run.starts_with(without_build)) continue;
      say(device,
          fmt::format("not resuming from {}: its times are those of another build. Finish it with that "
                      "build, or delete it",
                      other.string()));
    }
    Journal journal(path, description,
                    [&](const Config& config) { job.workload->config_from_entry(config); });

    // On a GPU, one core is left for the thread that times.
    const int cores = worker_count() / static_cast<int>(devices_.size());
    const int threads = std::max(1, properties.kind == DeviceKind::cpu ? cores : cores - 1);
    supervisor.begin({job.subject, device.id(), threads},
                     timeouts_for(job, properties.kind, options_.timeout_seconds));
    SearchResult result;
    try {
      result =
          search(with_incumbents(space_of(job, properties, options_), job, device), supervisor, journal,
                 {job.batch_sizes, task.budget_seconds, [&](const std::string& line) { say(device, line); }});
    } catch (const NoWinner&) {
      discard(path);  // Or the next run would only repeat these failures, even once their cause is gone.
      throw;
    }
    if (job.subject.engine.empty()) {
      save_winners(*job.workload, properties, result.winners, options_.directory);
    } else {
      ConfigTable rows;
      for (const Winners& winners : result.winners) rows.push_back({winners.m, winners.portable.config});
      save_without_companion(rows, file);
    }
    const std::scoped_lock lock(mutex_);
    journals_.push_back(path);
    return result;
  }

  std::vector<TunedFile>& files_;
  const std::vector<Device>& devices_;
  const RunOptions& options_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
  std::deque<Task> waiting_;
  std::vector<fs::path> journals_;
};

}  // namespace

void tune_files(std::vector<TunedFile>& files, const std::vector<Device>& devices,
                const RunOptions& options) {
  for (const TunedFile& file : files)
    check_config_file_writable(file.path.parent_path(), file.path.filename());
  if (!files.empty()) create_config_directory(companion_path(options.directory / "journal").parent_path());
  Run(files, devices, options).run();
}

}  // namespace tilewright::tuner
