#include <fmt/format.h>

#include "runtime/known_devices.h"
#include "tools/cli/common.h"

namespace tilewright::cli {
namespace {

int list_known_devices(const Options& options) {
  Json devices = Json::array();
  std::vector<std::vector<std::string>> table = {{"target", "processors", "shared B", "name"}};
  for (const DeviceProperties& device : detail::known_devices()) {
    devices.push_back({{"name", device.name},
                       {"name_in_files", device_name_in_files(device.name)},
                       {"target", device.target},
                       {"processors", device.processors},
                       {"shared_bytes", device.shared_bytes}});
    table.push_back(
        {device.target, std::to_string(device.processors), std::to_string(device.shared_bytes), device.name});
  }
  if (options.json) {
    print_json(devices);
  } else {
    print_table(table);
  }
  return exit_done;
}

}  // namespace

int list_devices(const Options& options) {
  if (options.known) return list_known_devices(options);
  Json devices = Json::array();
  std::vector<std::vector<std::string>> table = {
      {"device", "target", "processors", "shared B", "memory GiB", "name"}};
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
  if (options.json) {
    print_json(devices);
  } else {
    print_table(table);
  }
  return exit_done;
}

int list_kernels(const Options& options) {
  Json all = Json::array();
  std::string text;
  for (const tuner::LibraryKernel& kernel : tuner::library_kernels()) {
    Json defaults = Json::object();
    text += fmt::format("{}: {}\n", kernel.name, kernel.summary);
    for (const auto& [name, default_value, help, for_tuning, for_prebuilding] : kernel.parameters) {
      defaults[name] = default_value;
      text += fmt::format("  {:<24}{}\n", fmt::format("--{} {}", name, default_value), help);
    }
    all.push_back({{"name", kernel.name}, {"summary", kernel.summary}, {"parameters", defaults}});
  }
  fmt::print("{}", options.json ? to_indented(all) : text);
  return exit_done;
}

}  // namespace tilewright::cli
