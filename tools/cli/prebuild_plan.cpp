#include "tools/cli/prebuild_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "runtime/cache/entry.h"
#include "runtime/known_devices.h"
#include "runtime/support/log.h"
#include "tools/cli/common.h"
#include "tools/cli/shapes.h"
#include "tuner/prebuild/reachable.h"
#include "tuner/workers/parallel.h"

namespace tilewright::cli {
namespace {

namespace fs = std::filesystem;
using detail::RecordedVariant;

/// One kernel with all its flags, on one device.
struct Subject {
  const tuner::LibraryKernel* kernel;
  Flags flags;
  Device device;
};

std::vector<DeviceProperties> devices_of_target(const std::string& target) {
  std::vector<DeviceProperties> devices = detail::known_devices();
  std::erase_if(devices, [&](const DeviceProperties& device) { return device.target != target; });
  if (!devices.empty()) return devices;

  std::set<std::string> targets = {"cpu", "x86-64-v2", "x86-64-v3", "x86-64-v4"};
  if (targets.contains(target)) {
    DeviceProperties cpu = Device::cpu().properties();
    if (target != "cpu") cpu.target = target;
    return {cpu};
  }
  for (const DeviceProperties& device : detail::known_devices()) targets.insert(device.target);
  throw UsageError(
      fmt::format("there is no target \"{}\". The targets are {}.", target, fmt::join(targets, ", ")));
}

DeviceProperties device_described(const Options& options) {
  if (options.device_names.size() != 1 || options.targets.size() != 1) {
    throw UsageError("--processors describes one device, so give one --device-name and one --target with it");
  }
  DeviceProperties device = devices_of_target(options.targets.front()).front();
  device.name = options.device_names.front();
  device.model.clear();
  device.processors = *options.processors;
  return device;
}

/// Empty if no flag names one. Only --device starts a driver.
std::vector<DeviceProperties> devices_named(const Options& options) {
  std::vector<DeviceProperties> devices;
  devices.reserve(options.devices.size());
  for (const std::string& id : options.devices) {
    devices.push_back(from_flags([&] { return Device::parse(id).properties(); }));
  }
  if (options.processors) {
    devices.push_back(device_described(options));
    return devices;
  }
  for (const std::string& name : options.device_names) {
    const std::optional<DeviceProperties> device = detail::find_known_device(name);
    if (const std::optional<std::string_view> architecture = detail::unsupported_architecture(name)) {
      throw UsageError(
          fmt::format("\"{}\" is not supported: its architecture is {}, for which the compiler has no target",
                      name, *architecture));
    }
    if (!device) {
      throw UsageError(
          fmt::format("\"{}\" is not among the devices that `tilewright devices --known` lists. Take "
                      "one of those, or describe it with --target and --processors.",
                      name));
    }
    // "H100" is the whole name of one card, and the start of three more.
    note(fmt::format("device: {} ({}, {} processors)", device->name, device->target, device->processors));
    devices.push_back(*device);
  }
  for (const std::string& target : options.targets) {
    std::ranges::copy(devices_of_target(target), std::back_inserter(devices));
  }
  return devices;
}

std::vector<Device> as_absent(const std::vector<DeviceProperties>& all) {
  std::vector<Device> devices;
  std::ranges::transform(all, std::back_inserter(devices), detail::absent_device);
  return devices;
}

/// In each form that the flags leave open.
void add_subject(std::vector<Subject>& subjects, Subject subject) {
  for (const tuner::Parameter& parameter : subject.kernel->parameters) {
    if (parameter.prebuilt_values.empty() || subject.flags.contains(parameter.name)) continue;
    for (const std::string& value : parameter.prebuilt_values) {
      subject.flags[parameter.name] = value;
      add_subject(subjects, subject);
    }
    return;
  }
  subject.flags = subject.kernel->with_device_format(subject.flags, subject.device.properties());
  subjects.push_back(std::move(subject));
}

/// A quantiser gets the width of each of a model's inputs. `chosen_shapes` refuses other kernels with no --N.
std::vector<ChosenShape> shapes_of(const Options& options) {
  if ((options.model.empty() && !options.tp_size) || !chosen_kernel(options).name.ends_with("_quant") ||
      options.parameters.contains("K")) {
    return chosen_shapes(options);
  }
  std::vector<ChosenShape> shapes = chosen_shapes({.model = options.model, .tp_size = options.tp_size});
  for (ChosenShape& shape : shapes) {
    const Flags of_matmul = std::exchange(shape.options, options).parameters;
    shape.options.parameters["K"] = of_matmul.at("K");
    if (chosen_kernel(options).has_flag("group-size") && of_matmul.contains("block-k")) {
      shape.options.parameters.emplace("group-size", of_matmul.at("block-k"));
    }
  }
  return shapes;
}

void add_shapes(std::vector<Subject>& subjects, const Options& options, std::vector<DeviceProperties> named) {
  const std::vector<ChosenShape> shapes = shapes_of(options);
  for (const ChosenShape& shape : shapes) chosen_workload(shape.options);  // Refuses wrong flags.
  if (named.empty()) {
    named.push_back(Device::parse("auto").properties());
    note(fmt::format("device: {}, since there is no --target or --device-name", named.front().name));
  }
  for (const Device device : as_absent(named)) {
    for (const ChosenShape& shape : shapes) {
      add_subject(subjects, {&chosen_kernel(shape.options), shape.options.parameters, device});
    }
  }
}

/// With those in its `triton_X_Y_Z` folders.
std::set<std::string> config_file_names(const fs::path& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator item(folder, error); !error && item != fs::end(item); item.increment(error)) {
    const std::string name = item->path().filename();
    if (name.ends_with(".json")) {
      names.insert(name);
    } else if (name.starts_with("triton_") && item->is_directory()) {
      names.merge(config_file_names(item->path()));
    }
  }
  if (error) throw InputError(fmt::format("cannot read the folder {}: {}", folder.string(), error.message()));
  return names;
}

bool add_config_file(std::vector<Subject>& subjects, const Options& options, const std::string& name,
                     Device device) {
  const tuner::LibraryKernel& kernel = tuner::kernel_of_config_file(name);
  if (!options.kernel.empty() && &kernel != &chosen_kernel(options)) return false;
  Flags given = options.parameters;
  if (options.kernel.empty() && kernel.unnamed_sizes.empty())
    given.erase("top-k");  // It is there for MoE files.
  DeviceProperties as_named = device.properties();
  for (const std::string& spelling : {device.properties().name, device.properties().model}) {
    if (spelling.empty() || name.find(device_name_in_files(spelling)) == std::string::npos) continue;
    as_named.name = spelling;
    if (std::optional<Flags> flags = kernel.flags_for_file(name, as_named, given)) {
      if (!std::ranges::all_of(kernel.unnamed_sizes,
                               [&](const auto& flag) { return flags->contains(flag); })) {
        note(fmt::format("passing over {}: its name does not say what --{} are, so give them", name,
                         fmt::join(kernel.unnamed_sizes, " and --")));
        return false;
      }
      add_subject(subjects, {&kernel, std::move(*flags), device});
      return true;
    }
  }
  return false;
}

void add_config_files(std::vector<Subject>& subjects, const Options& options,
                      std::vector<DeviceProperties> named) {
  const bool takes_any_device = named.empty();
  if (takes_any_device) {
    named = detail::known_devices();
    named.push_back(Device::cpu().properties());
  }
  const std::vector<Device> devices = as_absent(named);
  for (const std::string& folder : options.config_folders) {
    const std::set<std::string> names = config_file_names(folder);
    std::size_t used = 0;
    for (const std::string& name : names) {
      bool is_used = false;
      for (const Device device : devices)
        is_used = add_config_file(subjects, options, name, device) || is_used;
      used += is_used ? 1 : 0;
      if (!is_used && takes_any_device && options.kernel.empty() && options.parameters.empty()) {
        note(fmt::format("passing over {}: no kernel reads it on a known device", name));
      }
    }
    if (used == 0) {
      throw InputError(fmt::format("{} has no config file for these kernels and devices", folder));
    }
    note(fmt::format("{}: taking {} of {} config files", folder, used, names.size()));
  }
}

/// A model on all of a target's devices would get a hundred warnings, so it gets one line.
void summarise_missing_configs(const std::vector<Subject>& subjects) {
  constexpr std::size_t most_warned_of = 4;
  if (subjects.size() <= most_warned_of) return;
  detail::mute_warnings("no config ");
  std::set<std::string> sought;
  std::set<std::string> missing;
  for (const auto& [kernel, flags, device] : subjects) {
    const auto workload = kernel->workload(flags);
    const std::string name = workload->file_name(device.properties());
    if (sought.insert(name).second && workload->keys_in_files(device).empty()) missing.insert(name);
  }
  if (missing.empty()) return;
  note(
      fmt::format("{} of {} config files are missing, such as {}, so the cost model chooses for those. "
                  "Prebuild again after tuning.",
                  missing.size(), sought.size(), *missing.begin()));
}

std::vector<RecordedVariant> variants_of(const std::vector<Subject>& subjects, const Options& options) {
  const std::set host_options(options.host_options.begin(), options.host_options.end());
  std::vector<std::vector<detail::Trace>> traces(subjects.size());
  tuner::parallel_for(subjects.size(), [&](std::size_t i) {
    const auto& [kernel, flags, device] = subjects[i];
    const auto workload = kernel->workload(flags);
    from_flags([&] { workload->rehearse(device, 1, host_options); });  // Refuses a wrong option.
    traces[i] = tuner::reachable_variants(*workload, device, options.max_m, host_options);
  });
  std::vector<RecordedVariant> variants;
  for (std::size_t i = 0; i < subjects.size(); ++i) {
    for (detail::Trace& trace : traces[i])
      variants.push_back({std::move(trace), subjects[i].device.properties().target});
  }
  return variants;
}

void add_manifest(std::vector<RecordedVariant>& variants, const std::string& path,
                  const std::vector<DeviceProperties>& named) {
  const detail::Manifest manifest = detail::read_manifest(path);
  if (manifest.torn_bytes > 0) note(fmt::format("{}: passing over its last line, which is cut short", path));
  if (manifest.variants.empty()) throw InputError(fmt::format("{} records no variant", path));
  std::set<std::string> targets;
  for (const DeviceProperties& device : named) targets.insert(device.target);
  std::set<std::string> passed_over;
  for (const RecordedVariant& recorded : manifest.variants) {
    if (targets.empty()) variants.push_back(recorded);
    for (const std::string& target : targets) {
      if (target != recorded.target && recorded.trace.signature.starts_with("tilewright::")) {
        passed_over.insert(target);
      } else {
        variants.push_back({recorded.trace, target});
      }
    }
  }
  if (!passed_over.empty()) {
    note(
        fmt::format("{}: passing over the library's kernels for {}, where they would take other configs. "
                    "Prebuild those by shape.",
                    path, fmt::join(passed_over, ", ")));
  }
}

}  // namespace

std::vector<RecordedVariant> plan_prebuild(const Options& options) {
  const std::vector<DeviceProperties> named = devices_named(options);
  const bool has_model = !options.model.empty() || options.tp_size;
  const bool has_shape =
      !options.kernel.empty() || !options.parameters.empty() || !options.input_type.empty();
  if (!has_model && !has_shape && options.config_folders.empty() && options.files.empty()) {
    throw UsageError("say what to prebuild: a kernel and its flags, --model, --configs or --manifest");
  }

  std::vector<Subject> subjects;
  if (!options.config_folders.empty()) {
    set_config_directories({options.config_folders.begin(), options.config_folders.end()});
  }
  if (has_model || (has_shape && options.config_folders.empty())) {
    add_shapes(subjects, options, named);
  } else if (!options.config_folders.empty()) {
    add_config_files(subjects, options, named);
  }
  summarise_missing_configs(subjects);
  std::vector<RecordedVariant> variants = variants_of(subjects, options);
  for (const std::string& path : options.files) add_manifest(variants, path, named);

  std::set<std::string> keys;
  std::vector<RecordedVariant> distinct;
  for (RecordedVariant& variant : variants) {
    if (keys.insert(detail::cache_key(variant.trace, variant.target)).second)
      distinct.push_back(std::move(variant));
  }
  return distinct;
}

}  // namespace tilewright::cli
