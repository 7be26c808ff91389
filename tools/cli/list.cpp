#include <fmt/format.h>

#include <variant>

#include "runtime/config/file.h"
#include "runtime/known_devices.h"
#include "tools/cli/command_line.h"
#include "tools/cli/output.h"

namespace tilewright::cli {
namespace {

int print_list(const Json& objects, const Table& table, bool json) {
  if (json) {
    print_json(objects);
  } else {
    print_table(table);
  }
  return exit_done;
}

int list_known_devices(bool json) {
  Json devices = Json::array();
  Table table = {{"target", "processors", "shared B", "name"}};
  for (const DeviceProperties& device : detail::known_devices()) {
    devices.push_back({{"name", device.name},
                       {"name_in_files", device_name_in_files(device.name)},
                       {"target", device.target},
                       {"processors", device.processors},
                       {"shared_bytes", device.shared_bytes}});
    table.push_back(
        {device.target, std::to_string(device.processors), std::to_string(device.shared_bytes), device.name});
  }
  return print_list(devices, table, json);
}

int list_devices(const bool& known, bool json) {
  if (known) return list_known_devices(json);
  Json devices = Json::array();
  Table table = {{"device", "target", "processors", "shared B", "memory GiB", "name"}};
  for (const Device& device : Device::all()) {
    const DeviceProperties& properties = device.properties();
    devices.push_back({{"id", device.id()},
                       {"name", properties.name},
                       {"name_in_files", device_name_in_files(properties.name)},
                       {"model", properties.model},
                       {"target", properties.target},
                       {"processors", properties.processors},
                       {"shared_bytes", properties.shared_bytes},
                       {"memory_bytes", properties.memory_bytes}});
    table.push_back({device.id(), properties.target, std::to_string(properties.processors),
                     std::to_string(properties.shared_bytes),
                     fmt::format("{:.1f}", static_cast<double>(properties.memory_bytes) / (1 << 30)),
                     properties.name});
  }
  return print_list(devices, table, json);
}

int list_kernels(const std::monostate& /*options*/, bool json) {
  Json all = Json::array();
  std::string text;
  for (const tuner::LibraryKernel& kernel : tuner::library_kernels()) {
    Json defaults = Json::object();
    text += kernel.name + (kernel.summary.empty() ? "" : ": ") + kernel.summary + "\n";
    for (const auto& [name, default_value, help, for_tuning, for_prebuilding] : kernel.parameters) {
      defaults[name] = default_value;
      text += fmt::format("  {:<24}{}\n", fmt::format("--{} {}", name, default_value), help);
    }
    all.push_back({{"name", kernel.name}, {"summary", kernel.summary}, {"parameters", defaults}});
  }
  fmt::print("{}", json ? to_indented(all) : text);
  return exit_done;
}

}  // namespace

void add_lists(CommandLine& line) {
  auto [devices, known] =
      line.add(line.root, "devices", "List the devices that kernels can run on", list_devices);
  devices.add_flag("--known", known, "List instead the GPUs that `prebuild` knows by name");
  add_library(
      line.add(line.root, "kernels", "List the library's kernels and their flags", list_kernels).first);
}

}  // namespace tilewright::cli
