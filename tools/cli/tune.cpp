#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <variant>

#include "runtime/config/search.h"
#include "runtime/support/files.h"
#include "runtime/support/text.h"
#include "tools/cli/command_line.h"
#include "tools/cli/output.h"
#include "tools/cli/tune_output.h"
#include "tuner/engines/engines.h"
#include "tuner/report/report.h"
#include "tuner/workers/cluster.h"
#include "tuner/workers/python.h"
#include "tuner/workers/worker.h"

namespace tilewright::cli {
namespace {

namespace fs = std::filesystem;

struct TuneOptions {
  tuner::ShapeRequest shapes;
  tuner::RunOptions run;
  UserLibrary library;
  std::vector<std::int64_t> batch_sizes;
  std::string device = "auto";
  std::vector<std::string> devices;
  std::string save_path;
  std::string space;
  std::string shard;
  std::string engine;
  std::string report;
  std::optional<std::string> ray;  ///< The cluster's address, or empty to find it.
  bool dry_run = false;
};

std::optional<int> parse_count(std::string_view text) {
  const std::optional<int> value = detail::parse_number<int>(text);
  return value >= 0 ? value : std::nullopt;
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

std::vector<Device> chosen_devices(const TuneOptions& options, const tuner::Job& job) {
  if (options.devices.empty()) return {chosen_device(options.device, *job.workload, job.batch_sizes.back())};
  std::vector<Device> devices;
  for (const std::string& name : options.devices) {
    for (const Device device : from_flags([&] { return devices_named(name); })) {
      if (std::ranges::count(devices, device) > 0)
        throw UsageError(fmt::format("--devices names {} twice", device.id()));
      note(describe(device));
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
  return detail::naming<UsageError>(is_json ? "--space" : flag, [&] { return tuner::parse_space(text); });
}

fs::path chosen_directory(const TuneOptions& options) {
  if (!options.save_path.empty()) return options.save_path;
  if (std::optional<fs::path> first = default_save_directory()) return *first;
  throw UsageError("HOME is not set, so name a folder for the results with --save-path");
}

std::vector<std::string> worker_command(const TuneOptions& options) {
  if (!options.engine.empty()) return tuner::python_command();
  std::vector<std::string> command = {fs::read_symlink("/proc/self/exe"), "worker"};
  if (!options.library.source.empty()) command.push_back("--library=" + options.library.loaded.path.string());
  return command;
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

void explain_use(const fs::path& directory, const std::string& engine, bool is_searched) {
  if (!engine.empty()) {
    note(fmt::format("to use the results: tilewright config export '{}' --engine {} --install",
                     (directory / engine).string(), engine));
  } else if (!is_searched) {
    note(fmt::format("to use the results, set TILEWRIGHT_CONFIG_DIR to {}", directory.string()));
  }
}

int tune(const TuneOptions& options, bool json) {
  tuner::ShapeRequest shapes = options.shapes;
  shapes.takes_one_kernel = !options.engine.empty() || !options.space.empty();
  const std::vector<tuner::Job> all_jobs = tuner::plan_jobs(shapes, options.batch_sizes, {});
  note_if_without_reference(all_jobs.front().subject);
  tuner::RunOptions run = options.run;
  run.worker_command = worker_command(options);
  run.directory = chosen_directory(options);
  run.space = chosen_space(options.space);
  // So that what it holds is what the search must beat.
  const bool is_searched = put_on_search_path(run.directory);
  if (options.ray) {
    explain_interruptions();
    const Json document = tuner::tune_on_cluster(
        all_jobs, run, {*options.ray, options.device, options.engine, options.library.source},
        [&](const Json& share) {
          if (!json) print_share(share);
        });
    if (json) print_json(document);
    if (!document["failures"].empty()) return exit_failed;
    explain_use(run.directory, options.engine, is_searched);
    return exit_done;
  }
  const std::vector<Device> devices = chosen_devices(options, all_jobs.front());
  // Now that there is a device, with its FP8.
  const std::vector<tuner::Job> jobs = chosen_shard(
      tuner::plan_jobs(shapes, options.batch_sizes, devices.front().properties()), options.shard);
  std::vector<tuner::TunedFile> files = tuner::plan_files(jobs, devices, run.directory);
  if (!options.engine.empty()) tuner::plan_for_engine(files, options.engine);
  for (const tuner::TunedFile& file : files) tuner::require_tunable(file, run);
  if (files.empty()) note("there are more shards than shapes and batch sizes, and none falls to this one");
  if (options.dry_run) {
    print_plan(files, run, json);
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
  if (json) {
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

int work(const std::monostate& /*options*/, bool /*json*/) {
  from_flags([] { tuner::serve(tuner::workload_of); });
  return exit_done;
}

}  // namespace

void add_tune(CommandLine& line) {
  auto [app, options] =
      line.add(line.root, "tune", "Find the fastest configs and write the config files", tune);
  options.library = line.library;
  options.run = {.library_hash = line.library.loaded.hash, .progress = note};
  line.add_kernel(app, options.shapes.subject);
  add_device(app, options.device);
  add_model(app, options.shapes);
  add_batch_sizes(app, "--batch-sizes,--batch-size", options.batch_sizes,
                  "Such as 1,16,64. Default: 18 sizes from 1 to 4096")
      ->check(batch_size_from(1));
  app.add_option("--save-path", options.save_path, "Default: the first folder searched for config files");
  app.add_flag("--dry-run", options.dry_run, "List the files, and stop");
  app.add_option("--budget", options.run.budget_seconds,
                 "Skip candidates to finish in about this many seconds. Default: 50 a file on the CPU")
      ->check(CLI::Range(0.0, 1e6));
  app.add_flag("--exhaustive", options.run.exhaustive, "Screen every config that the search could reach");
  app.add_option("--space", options.space,
                 "The configs to try: JSON such as {\"num_warps\": [4, 8]}, or its file")
      ->excludes("--exhaustive");
  app.add_option("--timeout", options.run.timeout_seconds,
                 "Seconds to check and time one candidate. Default: 10 or more")
      ->check(CLI::Range(1e-3, 1e6));
  add_repeated(app, "--devices", options.devices, "Several GPUs, such as 0,1,2,3, or all")
      ->delimiter(',')
      ->excludes("--device");
  app.add_option("--shard", options.shard, "i/n: do part i, from 0, of n");
  app.add_option("--subject", options.engine, "Tune this installed engine's Triton kernel instead of ours")
      ->check(CLI::IsMember({"sglang", "vllm"}))
      ->excludes("--library");
  app.add_option("--report", options.report, "Write the results to this HTML file too");
  app.add_option_function<std::string>(
         "--ray", [&ray = options.ray](const std::string& address) { ray = address; },
         "Spread the shapes over a Ray cluster's GPUs. Default: $RAY_ADDRESS, or the cluster that was "
         "started here")
      ->expected(0, 1)
      ->type_name("[ADDRESS]")
      ->excludes("--devices", "--shard", "--dry-run", "--report");

  add_library(*line.add(line.root, "worker", "Compile and time candidates for `tune`", work).first.group(""));
}

}  // namespace tilewright::cli
