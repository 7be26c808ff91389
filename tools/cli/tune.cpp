#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <csignal>
#include <set>

#include "runtime/config/search.h"
#include "runtime/support/files.h"
#include "tools/cli/cluster.h"
#include "tools/cli/common.h"
#include "tools/cli/engine.h"
#include "tools/cli/python.h"
#include "tools/cli/shapes.h"
#include "tools/cli/tune_output.h"
#include "tuner/measure/problem.h"
#include "tuner/report/report.h"
#include "tuner/search/run.h"
#include "tuner/workers/worker.h"

namespace tilewright::cli {
namespace {

namespace fs = std::filesystem;

std::vector<tuner::Job> chosen_jobs(Options options, const DeviceProperties& device) {
  // As upstream's script does when it is given no shape.
  if (options.kernel.empty() && !options.tp_size) options.tp_size = default_tp_size;
  std::set<std::int64_t> batch_sizes(options.batch_sizes.begin(), options.batch_sizes.end());
  if (batch_sizes.empty()) batch_sizes.insert(standard_batch_sizes.begin(), standard_batch_sizes.end());

  std::vector<tuner::Job> jobs;
  for (const auto& [given, layers] : chosen_shapes(options)) {
    Options shape = for_device(given, device);
    if (chosen_kernel(shape).operation.description().knobs.empty())
      throw UsageError(chosen_kernel(shape).name + " has no knobs, so there is nothing to tune");
    for (const tuner::Parameter& parameter : chosen_kernel(shape).parameters) {
      if (!parameter.tuning_default.empty())
        shape.parameters.emplace(parameter.name, parameter.tuning_default);
    }
    jobs.push_back({{shape.kernel, shape.parameters},
                    chosen_workload(shape),
                    {batch_sizes.begin(), batch_sizes.end()},
                    layers});
    if (jobs.back().workload->flops(1) == 0)
      throw UsageError("a dimension is 0, so there is nothing to tune");
  }
  return jobs;
}

std::optional<int> parse_count(std::string_view text) {
  int value = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && stop == text.end() && value >= 0 ? std::optional(value) : std::nullopt;
}

std::vector<tuner::Job> chosen_shard(const std::vector<tuner::Job>& jobs, std::string_view text) {
  if (text.empty()) return jobs;
  const std::size_t slash = std::min(text.find('/'), text.size() - 1);
  const std::optional<int> index = parse_count(text.substr(0, slash));
  const std::optional<int> count = parse_count(text.substr(slash + 1));
  if (text[slash] != '/' || !index || !count || *index >= *count) {
    throw UsageError(
        fmt::format("--shard is \"{}\", but must be i/n with i from 0 to n - 1, such as 0/4", text));
  }
  return tuner::shard(jobs, *index, *count);
}

std::vector<Device> devices_named(const std::string& name) {
  if (name != "all" && !parse_count(name)) return {Device::parse(name)};
  std::vector<Device> gpus = Device::all();
  std::erase(gpus, Device::cpu());
  if (gpus.empty())
    throw SystemError(fmt::format("--devices {} needs a GPU, and there is none. Use --device cpu.", name));
  std::vector<Device> named;
  for (const Device gpu : gpus) {
    // By its id again, which refuses a GPU that is too old.
    if (name == "all" || gpu.properties().index == parse_count(name))
      named.push_back(Device::parse(gpu.id()));
  }
  if (named.empty())
    throw InputError(fmt::format("there is no GPU {}; the last is {}", name, gpus.back().id()));
  return named;
}

std::vector<Device> chosen_devices(const Options& options, const tuner::Job& job) {
  if (options.devices.empty()) return {chosen_device(options, *job.workload, job.batch_sizes)};
  std::vector<Device> devices;
  for (const std::string& name : options.devices) {
    for (const Device device : from_flags([&] { return devices_named(name); })) {
      if (std::ranges::count(devices, device) > 0)
        throw UsageError(fmt::format("--devices names {} twice", device.id()));
      note(fmt::format("device: {} ({})", device.id(), device.properties().name));
      devices.push_back(device);
    }
  }
  return devices;
}

std::vector<Config> chosen_space(const std::string& flag) {
  if (flag.empty()) return {};
  const std::size_t first = flag.find_first_not_of(" \t\r\n");
  const bool is_json = first != std::string::npos && (flag[first] == '{' || flag[first] == '[');
  const std::string text =
      is_json ? flag : from_flags([&] { return detail::read_file(flag, max_config_bytes); });
  try {
    return tuner::parse_space(text);
  } catch (const InputError& error) {
    throw UsageError(fmt::format("{}: {}", is_json ? "--space" : flag, error.what()));
  }
}

fs::path chosen_directory(const Options& options) {
  if (!options.save_path.empty()) return options.save_path;
  if (std::optional<fs::path> first = default_save_directory()) return *first;
  throw UsageError("HOME is not set, so name a folder for the results with --save-path");
}

std::vector<std::string> worker_command(const Options& options) {
  if (!options.engine.empty()) return python_command();
  std::vector<std::string> command = {fs::read_symlink("/proc/self/exe"), "worker"};
  if (!options.library.empty()) command.push_back("--library=" + options.built_library);
  return command;
}

/// Finds now what would otherwise stop the run half way.
void require_tunable(const tuner::TunedFile& file, const tuner::RunOptions& run) {
  const tuner::Workload& workload = *file.job.workload;
  const std::int64_t m = file.job.batch_sizes.back();
  from_flags([&] { tuner::require_operands_fit(workload.operands(m), file.device.properties()); });
  try {
    for (const Config& config : run.space) workload.default_config(file.device.properties(), m, config);
  } catch (const InputError& error) {
    throw UsageError(fmt::format("--space: {}", error.what()));
  }
}

void require_writable_report(const fs::path& report) {
  const fs::path folder = fs::absolute(detail::link_target(report)).parent_path();
  std::error_code ignored;
  const bool exists = fs::exists(report, ignored);
  if (!exists) fs::create_directories(folder, ignored);
  const int refusal = exists ? access(report.c_str(), W_OK) : access((folder / "").c_str(), W_OK | X_OK);
  if (refusal != 0 || fs::is_directory(report, ignored)) {
    throw SystemError(fmt::format(
        "cannot write the report {}. Name a file in a folder that you can write to.", report.string()));
  }
}

/// The journal is always up to date, and the workers end with this process, so there is nothing to clean up.
void explain_interruption(int signal) {
  constexpr std::string_view text = "\ntilewright: interrupted. Run the same command to go on from here.\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void explain_interruptions() {
  for (const int signal : {SIGINT, SIGTERM}) {
    if (std::signal(signal, explain_interruption) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

/// Puts it first, so that what it holds is what the search must beat. Returns whether it was there already.
bool put_on_search_path(const fs::path& directory) {
  std::vector<fs::path> directories = config_directories();
  const bool was_searched = std::ranges::any_of(directories, [&](const fs::path& searched) {
    std::error_code missing;
    return searched == directory || fs::equivalent(searched, directory, missing);
  });
  directories.pop_back();  // The shipped files are always searched.
  directories.insert(directories.begin(), directory);
  set_config_directories(directories);
  return was_searched;
}

void explain_use(const fs::path& directory, const std::string& engine, bool is_searched) {
  if (!engine.empty()) {
    note(fmt::format("to use the results: tilewright config export '{}' --engine {} --install",
                     (directory / engine).string(), engine));
  } else if (!is_searched) {
    note(fmt::format("to use the results, set TILEWRIGHT_CONFIG_DIR to {}", directory.string()));
  }
}

}  // namespace

int tune(const Options& options) {
  const std::vector<tuner::Job> all_jobs = chosen_jobs(options, {});
  const tuner::RunOptions run{.worker_command = worker_command(options),
                              .directory = chosen_directory(options),
                              .exhaustive = options.exhaustive,
                              .space = chosen_space(options.space),
                              .budget_seconds = options.budget_seconds,
                              .timeout_seconds = options.timeout_seconds,
                              .library_hash = options.library_hash,
                              .progress = note};
  const bool is_searched = put_on_search_path(run.directory);
  if (options.ray) {
    explain_interruptions();
    const int status = tune_on_cluster(options, all_jobs, run);
    if (status == exit_done) explain_use(run.directory, options.engine, is_searched);
    return status;
  }
  const std::vector<Device> devices = chosen_devices(options, all_jobs.front());
  // Now that there is a device, with its FP8.
  const std::vector<tuner::Job> jobs =
      chosen_shard(chosen_jobs(options, devices.front().properties()), options.shard);
  std::vector<tuner::TunedFile> files = tuner::plan_files(jobs, devices, run.directory);
  if (!options.engine.empty()) plan_for_engine(files, options.engine);
  for (const tuner::TunedFile& file : files) require_tunable(file, run);
  if (files.empty()) note("there are more shards than shapes and batch sizes, and none falls to this one");
  if (options.dry_run) {
    print_plan(files, run, options.json);
    return exit_done;
  }

  if (!options.report.empty()) require_writable_report(options.report);
  if (files.size() > 1) {
    note(fmt::format("{} files to tune in {}:", files.size(), run.directory.string()));
    for (const tuner::TunedFile& file : files) note("  " + file.path.filename().string());
  }
  explain_interruptions();
  tuner::tune_files(files, devices, run);

  const bool is_one_file =
      all_jobs.front().layers.empty() && options.devices.empty() && options.shard.empty();
  if (options.json) {
    print_results_as_json(files, is_one_file);
  } else {
    print_results(files);
  }
  if (!options.report.empty()) {
    write_output(options.report, tuner::html_report(files));
    note("wrote " + options.report);
  }
  int status = exit_done;
  for (const tuner::TunedFile& file : files) {
    if (file.error.empty()) continue;
    note(fmt::format("tilewright: {}: {}", file.path.filename().string(), file.error));
    status = exit_failed;
  }
  if (status == exit_done && !files.empty()) explain_use(run.directory, options.engine, is_searched);
  return status;
}

int work(const Options& /*options*/) {
  from_flags([] {
    tuner::serve([](const tuner::Subject& subject) {
      return tuner::library_kernel(subject.kernel).workload(subject.parameters);
    });
  });
  return exit_done;
}

}  // namespace tilewright::cli
