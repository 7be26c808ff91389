// The parser, and the flags that several commands have.
#pragma once

#include <CLI/CLI.hpp>

#include "tuner/models/shapes.h"
#include "tuner/operations/catalog.h"
#include "tuner/usage.h"

namespace tilewright::cli {

using tuner::from_flags;
using tuner::note;
using tuner::UsageError;

constexpr int exit_done = 0;
constexpr int exit_failed = 1;
constexpr int exit_bad_usage = 2;

constexpr std::int64_t default_batch_size = 64;

/// What --library names, which is loaded before the other flags are read.
struct UserLibrary {
  std::string source;  ///< An absolute path, or empty if there is none.
  OperationLibrary loaded;
};

struct CommandLine {
  /// Adds a command, and returns it with the options that its flags are to fill. `run` gives the exit status.
  template <typename Options>
  std::pair<CLI::App&, Options&> add(CLI::App& parent, const std::string& name, const std::string& help,
                                     int (*run)(const Options&, bool json)) {
    const auto options = std::make_shared<Options>();
    CLI::App& command = *parent.add_subcommand(name, help);
    command.callback([=, this] { chosen = [=, this] { return run(*options, json); }; });
    command.add_flag("--json", json, "Print the result as JSON");
    return {command, *options};
  }

  /// Takes the flags of all kernels. The one chosen then refuses those that are not its own.
  void add_kernel(CLI::App& app, tuner::Subject& subject) const;

  UserLibrary library;
  CLI::App root{"Tunes, checks, times and compiles Tilewright's kernels.", "tilewright"};
  bool json = false;
  std::function<int()> chosen = {};
};

void add_tune(CommandLine& line);
void add_check_and_bench(CommandLine& line);
void add_compile(CommandLine& line);
void add_prebuild_and_cache(CommandLine& line);
void add_config(CommandLine& line);
void add_doctor(CommandLine& line);
void add_lists(CommandLine& line);

void add_library(CLI::App& app);
void add_model(CLI::App& app, tuner::ShapeRequest& request);
void add_device(CLI::App& app, std::string& device);
CLI::Range batch_size_from(std::int64_t least);
CLI::Option* add_batch_sizes(CLI::App& app, const std::string& flag, std::vector<std::int64_t>& sizes,
                             const std::string& help);
/// A flag that takes one value each time that it is given.
CLI::Option* add_repeated(CLI::App& app, const std::string& flag, std::vector<std::string>& values,
                          const std::string& help);

/// Says on stderr which device it is, and refuses a batch size whose operands it could not hold.
Device chosen_device(const std::string& flag, const tuner::Workload& workload, std::int64_t m);
/// A pass then means less, so it says so.
void note_if_without_reference(const tuner::Subject& subject);

}  // namespace tilewright::cli
