#include "tools/cli/common.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fstream>

#include "runtime/config/problem.h"
#include "runtime/support/files.h"
#include "tuner/measure/problem.h"

namespace tilewright::cli {

const tuner::LibraryKernel& chosen_kernel(const Options& options) {
  if (options.kernel.empty()) return tuner::library_kernels().front();
  return *from_flags([&] { return &tuner::library_kernel(options.kernel); });
}

Options for_device(Options options, const DeviceProperties& device) {
  options.parameters = chosen_kernel(options).with_device_format(options.parameters, device);
  return options;
}

std::unique_ptr<tuner::Workload> chosen_workload(const Options& options) {
  return from_flags([&] { return chosen_kernel(options).workload(options.parameters); });
}

Device chosen_device(const Options& options, const tuner::Workload& workload,
                     const std::vector<std::int64_t>& batch_sizes) {
  const Device device = from_flags([&] { return Device::parse(options.device); });
  const bool fell_back = options.device == "auto" && device.properties().kind == DeviceKind::cpu;
  note(fmt::format("device: {} ({}){}", device.id(), device.properties().name,
                   fell_back ? ", since there is no usable GPU" : ""));
  from_flags([&] {
    tuner::require_operands_fit(workload.operands(std::ranges::max(batch_sizes)), device.properties());
  });
  return device;
}

Config config_from_flag(const std::string& text, const tuner::Workload& workload,
                        const DeviceProperties& device, std::int64_t m) {
  try {
    return workload.default_config(device, m, Config::parse(text));
  } catch (const InputError& error) {
    throw UsageError(fmt::format("--config: {}", error.what()));
  }
}

std::vector<Config> configs_in(const StoredTable& table,
                               const std::function<Config(const ConfigRow&)>& read) {
  std::vector<Config> configs;
  for (const ConfigRow& row : table.rows) {
    try {
      for (const ConfigRow& each : each_problem(row)) configs.push_back(read(each));
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: entry \"{}\": {}", table.path.string(), row.m, error.what()));
    }
  }
  return configs;
}

Json describe_run(const Options& options, Device device) {
  const tuner::LibraryKernel& kernel = chosen_kernel(options);
  Json parameters = Json::object();
  for (const tuner::Parameter& parameter : kernel.parameters)
    parameters[parameter.name] = parameter.default_value;
  for (const auto& [name, value] : options.parameters) parameters[name] = value;
  return {{"kernel", kernel.name},
          {"parameters", parameters},
          {"device", device.id()},
          {"device_name", device.properties().name}};
}

Json report_to_json(const KernelReport& report) {
  return {{"threads", report.threads},
          {"shared_bytes", report.shared_bytes},
          {"registers", report.registers},
          {"spilled_bytes", report.spilled_bytes},
          {"remarks", report.remarks}};
}

void print_json(const Json& value) { fmt::print("{}", to_indented(value)); }

void write_output(const std::string& path, const std::string& content) {
  std::fflush(stdout);  // The path may be /dev/stdout.
  // Opening such a file anew would empty it, and write at another offset than the stream does.
  for (const auto& [name, descriptor] :
       {std::pair("/dev/stdout", STDOUT_FILENO), {"/dev/stderr", STDERR_FILENO}}) {
    if (std::error_code missing; std::filesystem::equivalent(path, name, missing))
      return detail::File(dup(descriptor), path).write(content);
  }
  std::ofstream file(path,
                     std::ios::binary | (path.starts_with("/dev/fd/") ? std::ios::app : std::ios::trunc));
  file << content << std::flush;
  if (!file) throw SystemError(fmt::format("cannot write {}: {}", path, detail::describe_errno(errno)));
}

void note(const std::string& line) {
  std::fflush(stdout);  // Keeps the order when both streams go to one file.
  fmt::print(stderr, "{}\n", line);
}

void print_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) fmt::print("{:>{}}  ", row[i], widths[i]);
    fmt::print("{}\n", row.back());
  }
}

}  // namespace tilewright::cli
