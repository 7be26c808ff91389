// The operations that the command knows, by name, with their flags.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/config/problem.h"
#include "tilewright/operation.h"
#include "tuner/workload.h"

namespace tilewright::tuner {

struct Parameter {
  std::string name;  ///< The flag, without its dashes.
  std::string default_value;
  std::string help;
  std::string tuning_default = {};                ///< If `tune` has another.
  std::vector<std::string> prebuilt_values = {};  ///< If it is not given, `prebuild` covers each of these.
};

struct LibraryKernel {
  explicit LibraryKernel(const Operation& described);

  /// Flags that are not given take their defaults. Throws `InputError`, naming a wrong one.
  std::unique_ptr<Workload> workload(const Flags& given = {}) const;
  bool has_flag(std::string_view flag) const;
  /// With the device's own FP8 for each flag that is not given and would be e4m3fn.
  Flags with_device_format(Flags given, const DeviceProperties& device) const;
  /// What the name of a config file says, even if another program has added to it.
  Flags flags_in_name(const std::string& file_name) const;
  /// The flags with which it looks for this very file on `device`, if there are any. They include `given`.
  std::optional<Flags> flags_for_file(const std::string& file_name, const DeviceProperties& device,
                                      const Flags& given) const;

  Operation operation;
  std::string name;
  std::string summary;
  std::vector<Parameter> parameters;
  /// The flags of sizes that bear on the config, yet are not in its files' names.
  std::vector<std::string> unnamed_sizes;
  /// Whether the work depends on those, or on others that only the tuner has.
  bool has_sizes_not_in_name = false;
};

/// The first is the default.
std::span<const LibraryKernel> library_kernels();
const LibraryKernel& library_kernel(std::string_view name);
/// The default, if no kernel's names are anything like it.
const LibraryKernel& kernel_of_config_file(const std::string& file_name);
/// Whether it is the file of an `Autotuner`, or of a user's operation that has not been added.
bool is_unknown_kernels_file(std::string_view file_name);

/// For a subject as it was typed, so these throw `UsageError`. If it names no kernel, that is the default.
const LibraryKernel& kernel_of(const Subject& subject);
std::unique_ptr<Workload> workload_of(const Subject& subject);
/// With the device's own FP8, unless a flag names another.
Subject for_device(Subject subject, const DeviceProperties& device);

/// Lists a user's operation with the library's. What the functions above gave before is then invalid.
void add_library_kernel(const Operation& operation);

}  // namespace tilewright::tuner
