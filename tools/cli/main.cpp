#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <set>

#include "runtime/targets.h"
#include "tools/cli/commands.h"
#include "tools/cli/common.h"
#include "tools/cli/library.h"
#include "tuner/operations/catalog.h"

namespace tilewright::cli {
namespace {

constexpr int max_batch_sizes = 256;

class CommandLine {
 public:
  /// `options` has what `load_library` found.
  explicit CommandLine(Options options) : options_(std::move(options)) {
    app_.set_version_flag("--version", "tilewright " TILEWRIGHT_VERSION);
    app_.require_subcommand(0, 1);
    add_tune();
    add_check_and_bench();
    add_compile();
    add_prebuild();
    add_cache();
    add_config();
    add_command(app_, "devices", "List the devices that kernels can run on", list_devices)
        .add_flag("--known", options_.known, "List instead the GPUs that `prebuild` knows by name");
    add_library(add_command(app_, "kernels", "List the library's kernels and their flags", list_kernels));
  }

  int run(int argc, char** argv) {
    // Upstream's short flag, which the parser would take for -t and -p.
    std::vector<const char*> words(argv, argv + argc);
    std::ranges::replace(words, std::string_view("-tp"), "--tp-size");
    try {
      app_.parse(argc, words.data());
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? exit_done : exit_bad_usage;
    }
    if (command_ != nullptr) return command_(options_);
    fmt::print(stderr, "{}", app_.help());
    return exit_bad_usage;
  }

 private:
  using Command = int (*)(const Options&);

  CLI::App& add_command(CLI::App& parent, const std::string& name, const std::string& help, Command command) {
    CLI::App& app = *parent.add_subcommand(name, help);
    app.callback([this, command] { command_ = command; });
    app.add_flag("--json", options_.json, "Print the result as JSON");
    return app;
  }

  /// It has been read already.
  static CLI::App& add_library(CLI::App& app) {
    app.add_option("--library", "A C++ source or a shared library that exports operations of your own")
        ->type_name("FILE");
    return app;
  }

  /// Takes the flags of all kernels. The one chosen then refuses those that are not its own.
  CLI::App& add_kernel_command(const std::string& name, const std::string& help, Command command) {
    CLI::App& app = add_library(add_command(app_, name, help, command));
    app.add_option("KERNEL", options_.kernel, "Default: " + tuner::library_kernels().front().name);
    std::set<std::string> added;
    for (const tuner::LibraryKernel& kernel : tuner::library_kernels()) {
      for (const tuner::Parameter& parameter : kernel.parameters) {
        if (!added.insert(parameter.name).second) continue;
        auto store = [this, flag = parameter.name](const std::string& text) {
          options_.parameters[flag] = text;
        };
        app.add_option_function<std::string>("--" + parameter.name, store, parameter.help)
            ->type_name("VALUE")
            ->group("Kernel flags (`tilewright kernels` shows whose they are, and their defaults)");
      }
    }
    return app;
  }

  void add_device(CLI::App& app) {
    app.add_option("--device", options_.device, "auto, cpu, cuda[:INDEX] or hip[:INDEX]")
        ->capture_default_str();
  }

  static CLI::Range batch_size_from(std::int64_t least) { return {least, std::int64_t{max_extent}}; }

  void add_batch_sizes(CLI::App& app, const std::string& flag, const std::string& help, std::int64_t least) {
    app.add_option(flag, options_.batch_sizes, help)
        ->delimiter(',')
        ->expected(1, max_batch_sizes)
        ->check(batch_size_from(least));
  }

  /// What `chosen_shapes` reads.
  void add_model(CLI::App& app) {
    app.add_option("--model", options_.model, "A Hugging Face config.json, or its folder: take its shapes");
    app.add_option(
           "--tp-size", options_.tp_size,
           fmt::format("GPUs that share the model. Default: {}. Without --model: DeepSeek-V3's shapes",
                       default_tp_size))
        ->check(CLI::Range(1, 1024));
    app.add_option("--input-type", options_.input_type, "The block-scaled matmul for this type")
        ->check(CLI::IsMember({"fp8", "int8"}));
  }

  void add_tune() {
    CLI::App& app = add_kernel_command("tune", "Find the fastest configs and write the config files", tune);
    add_device(app);
    add_model(app);
    add_batch_sizes(app, "--batch-sizes,--batch-size", "Such as 1,16,64. Default: 18 sizes from 1 to 4096",
                    1);
    app.add_option("--save-path", options_.save_path, "Default: the first folder searched for config files");
    app.add_flag("--dry-run", options_.dry_run, "List the files, and stop");
    app.add_option("--budget", options_.budget_seconds,
                   "Skip candidates to finish in about this many seconds. Default: 50 a file on the CPU")
        ->check(CLI::Range(0.0, 1e6));
    app.add_flag("--exhaustive", options_.exhaustive, "Screen every config that the search could reach");
    app.add_option("--space", options_.space,
                   "The configs to try: JSON such as {\"num_warps\": [4, 8]}, or its file")
        ->excludes("--exhaustive");
    app.add_option("--timeout", options_.timeout_seconds,
                   "Seconds to check and time one candidate. Default: 10 or more")
        ->check(CLI::Range(1e-3, 1e6));
    app.add_option("--devices", options_.devices, "Several GPUs, such as 0,1,2,3, or all")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->excludes("--device");
    app.add_option("--shard", options_.shard, "i/n: do part i, from 0, of n");
    app.add_option("--subject", options_.engine, "Tune this installed engine's Triton kernel instead of ours")
        ->check(CLI::IsMember({"sglang", "vllm"}))
        ->excludes("--library");
    app.add_option("--report", options_.report, "Write the results to this HTML file too");
    app.add_option_function<std::string>(
           "--ray", [this](const std::string& address) { options_.ray = address; },
           "Spread the shapes over a Ray cluster's GPUs. Default: $RAY_ADDRESS, or the cluster that was "
           "started here")
        ->expected(0, 1)
        ->type_name("[ADDRESS]")
        ->excludes("--devices", "--shard", "--dry-run", "--report");
    add_library(add_command(app_, "worker", "Compile and time candidates for `tune`", work)).group("");
  }

  void add_check_and_bench() {
    CLI::App& checking =
        add_kernel_command("check", "Run on random data and compare with the reference", check);
    CLI::App& timing = add_kernel_command("bench", "Check a kernel, then time it", bench);
    for (CLI::App* app : {&checking, &timing}) {
      add_device(*app);
      add_batch_sizes(*app, "--M",
                      fmt::format("Rows of the activations, such as 1,16. Default: {}", options_.m),
                      app == &checking ? 0 : 1);
      app->add_option("--config", options_.configs, "Knobs as a JSON object; may be partial, and repeated")
          ->allow_extra_args(false);
    }
    checking.add_option("--config-file", options_.files, "Run every distinct entry of these config files");
  }

  void add_compile() {
    CLI::App& app = add_kernel_command("compile", "Compile a kernel, with no device", compile);
    app.add_option("--M", options_.m, "The batch size that the default config is for")
        ->check(batch_size_from(1))
        ->capture_default_str();
    std::string targets;
    for (const detail::GpuTarget& target : compiler::gpu_targets) targets += std::string(target.name) + ", ";
    app.add_option("--target", options_.target, targets + "or cpu")->capture_default_str();
    app.add_option("--emit", options_.emit, "The stage to stop at")
        ->check(CLI::IsMember({"tile", "gpu", "llvm", "asm", "binary"}))
        ->capture_default_str();
    app.add_option("--launch", options_.launch, "Which to compile, if the kernel takes several launches")
        ->capture_default_str();
    app.add_option("--config", options_.configs, "Knobs as a JSON object; may be partial")
        ->expected(1)
        ->allow_extra_args(false);
    app.add_option("-o,--output", options_.output, "Default: standard output");
  }

  void add_cache_dir(CLI::App& app) {
    app.add_option("--cache-dir", options_.cache_dir, "Default: $TILEWRIGHT_CACHE_DIR, or the user's cache");
  }

  void add_prebuild() {
    CLI::App& app = add_kernel_command("prebuild", "Fill a cache, with no GPU", prebuild);
    const auto add_list = [&](const std::string& flag, std::vector<std::string>& values,
                              const std::string& help) {
      return app.add_option(flag, values, help + "; may be repeated")->allow_extra_args(false);
    };
    add_model(app);
    add_list("--configs", options_.config_folders, "A folder of config files: take their shapes and devices");
    add_list("--manifest", options_.files, "Variants that a program recorded with TILEWRIGHT_RECORD");
    add_list("--host-options", options_.host_options,
             "Those that the program passes, such as dependent-launch")
        ->delimiter(',');
    add_list("--target", options_.targets, "All known devices of sm_90a, gfx942, cpu, ...")->delimiter(',');
    add_list("--device-name", options_.device_names, "A GPU that `devices --known` lists")->delimiter(',');
    add_list("--device", options_.devices, "A device that is here, such as cuda:0")->delimiter(',');
    app.add_option("--processors", options_.processors, "With --device-name and --target: another GPU's SMs")
        ->check(CLI::Range(1, 1 << 16));
    app.add_option("--max-M", options_.max_m, "The largest batch size to cover")
        ->check(batch_size_from(1))
        ->capture_default_str();
    add_cache_dir(app);
    app.add_flag("--shared", options_.shared, "Let all users read the cache");
    app.add_flag("--dry-run", options_.dry_run, "List the variants, and compile nothing");
  }

  void add_cache() {
    CLI::App& cache = *app_.add_subcommand("cache", "Look after a cache")->require_subcommand(1);
    add_cache_dir(add_command(cache, "list", "List the entries, the latest used first", cache_list));
    add_cache_dir(add_command(cache, "verify", "Check every entry, and change nothing", cache_verify));
    CLI::App& prune = add_command(cache, "prune", "Remove damaged entries, and keep to a size", cache_prune);
    add_cache_dir(prune);
    prune.add_option("--max-size", options_.max_size, "Such as 500M, or 0. Default: the cache's limit");
    prune.add_flag("--other-builds", options_.other_builds, "Also remove what this build cannot use");
  }

  void add_config() {
    CLI::App& config =
        *app_.add_subcommand("config", "Inspect, merge and export config files")->require_subcommand(1);
    CLI::App& show = add_command(config, "show", "Print the entry that a batch size gets", config_show);
    show.add_option("FILE", options_.files)->required()->expected(1);
    show.add_option("--M", options_.m, "The batch size")->required()->check(batch_size_from(0));
    CLI::App& checking =
        add_command(config, "check", "Validate config files and their companions", config_check);
    CLI::App& timing =
        add_command(config, "time", "Time the winners again, and list those that have slowed", config_time);
    timing.add_option("FILE", options_.files, "Files, or folders of them. Default: the shipped files");
    add_device(timing);
    CLI::App& merging = add_command(config, "merge", "Combine config files of the same name", config_merge);
    CLI::App& exporting =
        add_command(config, "export", "Write config files for SGLang or vLLM", config_export);
    for (CLI::App* app : {&checking, &merging, &exporting}) {
      app->add_option("FILE", options_.files, "Files, or folders of them")->required();
    }
    for (CLI::App* app : {&checking, &timing, &merging}) add_library(*app);
    merging.add_option("-o,--save-path", options_.save_path, "The folder to write in")->required();
    exporting.add_option("-o,--save-path", options_.save_path, "The folder to write in");
    exporting.add_flag("--install", options_.install, "Write where the installed engine looks instead")
        ->excludes("--save-path");
    exporting.add_option("--engine", options_.engine)->required()->check(CLI::IsMember({"sglang", "vllm"}));
    exporting.add_flag("--force", options_.force, "Replace files that differ");
  }

  CLI::App app_{"Tunes, checks, times and compiles Tilewright's kernels.", "tilewright"};
  Options options_;
  Command command_ = nullptr;
};

int run(int argc, char** argv) {
  // Before the parser is made, since the library adds flags to it.
  const Options loaded = load_library({argv + 1, argv + argc});
  try {
    return CommandLine(loaded).run(argc, argv);
  } catch (const CLI::ConstructionError& error) {
    throw UsageError(
        fmt::format("a flag of {} clashes with one of the command's ({}). Rename its symbol or option.",
                    loaded.library, error.what()));
  }
}

}  // namespace
}  // namespace tilewright::cli

int main(int argc, char** argv) {
  using namespace tilewright::cli;
  try {
    const int status = run(argc, argv);
    if (std::fflush(stdout) != 0) throw tilewright::SystemError("cannot write to standard output");
    return status;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tilewright: %s\n", error.what());
    return dynamic_cast<const UsageError*>(&error) != nullptr ? exit_bad_usage : exit_failed;
  }
}
