// What several subcommands do with their flags and their output.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/config/file.h"
#include "runtime/config/json.h"
#include "tilewright/error.h"
#include "tools/cli/commands.h"
#include "tuner/operations/catalog.h"

namespace tilewright::cli {

/// The command line itself is wrong.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// Runs `interpret`, which can fail only because of the flags.
template <typename Function>
decltype(auto) from_flags(Function interpret) {
  try {
    return interpret();
  } catch (const InputError& error) {
    throw UsageError(error.what());
  }
}

const tuner::LibraryKernel& chosen_kernel(const Options& options);
/// With the device's own FP8, unless a flag names another.
Options for_device(Options options, const DeviceProperties& device);
std::unique_ptr<tuner::Workload> chosen_workload(const Options& options);
/// Says on stderr which device it is, and refuses batch sizes whose operands it could not hold.
Device chosen_device(const Options& options, const tuner::Workload& workload,
                     const std::vector<std::int64_t>& batch_sizes);
/// The text of one --config, completed from the default.
Config config_from_flag(const std::string& text, const tuner::Workload& workload,
                        const DeviceProperties& device, std::int64_t m);
/// What `read` makes of each entry of the table, for each of its problems. Errors name the file and the
/// entry.
std::vector<Config> configs_in(const StoredTable& table, const std::function<Config(const ConfigRow&)>& read);

/// The start of a result: the kernel, its parameters and the device.
Json describe_run(const Options& options, Device device);
Json report_to_json(const KernelReport& report);
void print_json(const Json& value);
/// Writes a file that a flag names. Not by renaming, since it may be a link, a device or a pipe.
void write_output(const std::string& path, const std::string& content);
/// A line on stderr.
void note(const std::string& line);
/// Columns as wide as their longest cell, to the right except for the last.
void print_table(const std::vector<std::vector<std::string>>& rows);

}  // namespace tilewright::cli
