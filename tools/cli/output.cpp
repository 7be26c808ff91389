#include "tools/cli/output.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fstream>

#include "runtime/support/files.h"
#include "tuner/operations/catalog.h"

namespace tilewright::cli {

std::string describe(Device device) {
  return fmt::format("device: {} ({})", device.id(), device.properties().name);
}

Json describe_run(const tuner::Subject& subject, Device device) {
  const tuner::LibraryKernel& kernel = tuner::kernel_of(subject);
  Json parameters = Json::object();
  for (const tuner::Parameter& parameter : kernel.parameters)
    parameters[parameter.name] = parameter.default_value;
  for (const auto& [name, value] : subject.parameters) parameters[name] = value;
  return {{"kernel", kernel.name},
          {"parameters", parameters},
          {"device", device.id()},
          {"device_name", device.properties().name}};
}

Json report_to_json(const KernelReport& report) {
  const auto if_known = [](int figure) { return figure == KernelReport::unknown ? Json() : Json(figure); };
  return {{"threads", report.threads},
          {"shared_bytes", report.shared_bytes},
          {"registers", if_known(report.registers)},
          {"spilled_bytes", if_known(report.spilled_bytes)},
          {"remarks", report.remarks}};
}

std::string figure_text(int figure) {
  return figure == KernelReport::unknown ? "unknown" : std::to_string(figure);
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

void print_table(const Table& rows) {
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
