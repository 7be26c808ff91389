#include "tuner/prebuild/prebuild.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <set>
#include <utility>

#include "runtime/cache/directory.h"
#include "runtime/cache/entry.h"
#include "runtime/cache/prebuild.h"
#include "runtime/config/file.h"
#include "runtime/known_devices.h"
#include "runtime/support/files.h"
#include "runtime/support/log.h"
#include "tuner/operations/catalog.h"
#include "tuner/prebuild/reachable.h"
#include "tuner/usage.h"
#include "tuner/workers/parallel.h"

namespace tilewright::tuner {
namespace {

namespace fs = std::filesystem;
using detail::absent_device;
using detail::RecordedVariant;

/// One kernel with all its flags, on one device.
struct Case {
  const LibraryKernel* kernel;
  Flags flags;
  Device device;
};

std::vector<DeviceProperties> devices_of_target(const std::string& target) {
  std::vector<DeviceProperties> devices = detail::known_devices();
  std::erase_if(devices, [&](const DeviceProperties& device) { return device.target != target; });
  if (!devices.empty()) return devices;

  std::set<std::string> targets = {"cpu", "aarch64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};
  if (targets.contains(target)) {
    DeviceProperties cpu = Device::cpu().properties();
    if (target != "cpu") cpu.target = target;
    return {cpu};
  }
  for (const DeviceProperties& device : detail::known_devices()) targets.insert(device.target);
  throw UsageError(
      fmt::format("there is no target \"{}\". The targets are {}.", target, fmt::join(targets, ", ")));
}

DeviceProperties device_described(const PrebuildRequest& request) {
  if (request.device_names.size() != 1 || request.targets.size() != 1) {
    throw UsageError("--processors describes one device, so give one --device-name and one --target with it");
  }
  DeviceProperties device = devices_of_target(request.targets.front()).front();
  device.name = request.device_names.front();
  device.model.clear();
  device.processors = *request.processors;
  return device;
}

/// Empty if no flag names one. Only --device starts a driver.
std::vector<Device> devices_named(const PrebuildRequest& request) {
  std::vector<Device> devices;
  const auto add = [&](const DeviceProperties& device) { devices.push_back(absent_device(device)); };
  for (const std::string& id : request.device_ids)
    add(from_flags([&] { return Device::parse(id).properties(); }));
  if (request.processors) {
    add(device_described(request));
    return devices;
  }
  for (const std::string& name : request.device_names) {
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
    add(*device);
  }
  for (const std::string& target : request.targets) std::ranges::for_each(devices_of_target(target), add);
  return devices;
}

/// In each form that the flags leave open.
void add_case(std::vector<Case>& cases, Case added) {
  for (const Parameter& parameter : added.kernel->parameters) {
    if (parameter.prebuilt_values.empty() || added.flags.contains(parameter.name)) continue;
    for (const std::string& value : parameter.prebuilt_values) {
      added.flags[parameter.name] = value;
      add_case(cases, added);
    }
    return;
  }
  added.flags = added.kernel->with_device_format(added.flags, added.device.properties());
  cases.push_back(std::move(added));
}

void add_shapes(std::vector<Case>& cases, const PrebuildRequest& request, std::vector<Device> devices) {
  const std::vector<ChosenShape> shapes = chosen_shapes(request.shapes);
  for (const ChosenShape& shape : shapes) workload_of(shape.subject);  // Refuses wrong flags.
  if (devices.empty()) {
    const DeviceProperties& here = Device::parse("auto").properties();
    note(fmt::format("device: {}, since there is no --target or --device-name", here.name));
    devices.push_back(absent_device(here));
  }
  for (const Device device : devices) {
    for (const ChosenShape& shape : shapes) {
      add_case(cases, {&kernel_of(shape.subject), shape.subject.parameters, device});
    }
  }
}

/// With those in its `triton_X_Y_Z` folders.
std::set<std::string> config_file_names(const fs::path& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (const fs::path& path : detail::list_directory(folder, &error)) {
    const std::string name = path.filename();
    if (name.ends_with(".json")) {
      names.insert(name);
    } else if (name.starts_with("triton_") && fs::is_directory(path)) {
      names.merge(config_file_names(path));
    }
  }
  if (error) throw InputError(fmt::format("cannot read the folder {}: {}", folder.string(), error.message()));
  return names;
}

bool add_config_file(std::vector<Case>& cases, const Subject& typed, const std::string& name, Device device) {
  const LibraryKernel& kernel = kernel_of_config_file(name);
  if (!typed.kernel.empty() && &kernel != &kernel_of(typed)) return false;
  Flags given = typed.parameters;
  if (typed.kernel.empty() && kernel.unnamed_sizes.empty())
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
      add_case(cases, {&kernel, std::move(*flags), device});
      return true;
    }
  }
  return false;
}

void add_config_files(std::vector<Case>& cases, const PrebuildRequest& request, std::vector<Device> devices) {
  const Subject& typed = request.shapes.subject;
  const bool takes_any_device = devices.empty();
  if (takes_any_device) {
    std::ranges::transform(detail::known_devices(), std::back_inserter(devices), absent_device);
    devices.push_back(absent_device(Device::cpu().properties()));
  }
  for (const std::string& folder : request.config_folders) {
    const std::set<std::string> names = config_file_names(folder);
    std::size_t used = 0;
    for (const std::string& name : names) {
      bool is_used = false;
      for (const Device device : devices) is_used = add_config_file(cases, typed, name, device) || is_used;
      used += is_used ? 1 : 0;
      if (!is_used && takes_any_device && typed.kernel.empty() && typed.parameters.empty()) {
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
void summarise_missing_configs(const std::vector<Case>& cases) {
  constexpr std::size_t most_warned_of = 4;
  if (cases.size() <= most_warned_of) return;
  detail::mute_warnings("no config ");
  std::set<std::string> sought;
  std::set<std::string> missing;
  for (const auto& [kernel, flags, device] : cases) {
    if (kernel->operation.description().knobs.empty()) continue;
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

/// Of a server's kernels, each takes those of the user's options that it has. With none named, they
/// run in a chain of dependent launches too.
std::vector<std::set<std::string>> option_sets(const LibraryKernel& kernel, const PrebuildRequest& request) {
  std::vector all = {std::set(request.host_options.begin(), request.host_options.end())};
  if (!request.shapes.is_of_server()) return all;
  std::erase_if(all.front(), [&](const std::string& option) {
    auto has_it = [&](const LibraryKernel& each) { return host_options_of(each.operation).contains(option); };
    return !has_it(kernel) && std::ranges::any_of(library_kernels(), has_it);
  });
  std::set<std::string> chained = {"dependent-launch", "constant-weights", "constant-tables"};
  std::erase_if(chained,
                [&](const auto& option) { return !host_options_of(kernel.operation).contains(option); });
  if (!request.host_options.empty() || chained.empty()) return all;
  all.push_back(chained);
  for (const auto& [form, operation] : kernel.operation.description().forms)
    all.emplace_back(chained).insert(form);
  return all;
}

std::vector<RecordedVariant> variants_of(const std::vector<Case>& cases, const PrebuildRequest& request) {
  std::vector<std::vector<RecordedVariant>> by_case(cases.size());
  parallel_for(cases.size(), [&](std::size_t i) {
    const auto& [kernel, flags, device] = cases[i];
    const auto workload = kernel->workload(flags);
    for (const std::set<std::string>& options : option_sets(*kernel, request)) {
      from_flags([&] { workload->rehearse(device, 1, options); });  // Refuses a wrong option.
      for (detail::Trace& trace : reachable_variants(*workload, device, request.max_m, options))
        by_case[i].push_back({std::move(trace), device.properties().target});
    }
  });
  std::vector<RecordedVariant> variants;
  for (std::vector<RecordedVariant>& each : by_case) std::ranges::move(each, std::back_inserter(variants));
  return variants;
}

void add_manifest(std::vector<RecordedVariant>& variants, const std::string& path,
                  const std::vector<Device>& named) {
  const detail::Manifest manifest = detail::read_manifest(path);
  if (manifest.torn_bytes > 0) note(fmt::format("{}: passing over its last line, which is cut short", path));
  if (manifest.variants.empty()) throw InputError(fmt::format("{} records no variant", path));
  std::set<std::string> targets;
  for (const Device device : named) targets.insert(device.properties().target);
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

std::vector<PlannedVariant> plan_prebuild(const PrebuildRequest& request) {
  const std::vector<Device> named = devices_named(request);
  const ShapeRequest& shapes = request.shapes;
  const bool has_model = shapes.has_model();
  const bool has_shape =
      !shapes.subject.kernel.empty() || !shapes.subject.parameters.empty() || !shapes.input_type.empty();
  if (!has_model && !has_shape && request.config_folders.empty() && request.manifests.empty()) {
    throw UsageError(
        "say what to prebuild: a kernel and its flags, --model, --shapes, --configs or --manifest");
  }

  std::vector<Case> cases;
  if (!request.config_folders.empty()) {
    set_config_directories({request.config_folders.begin(), request.config_folders.end()});
  }
  if (has_model || (has_shape && request.config_folders.empty())) {
    add_shapes(cases, request, named);
  } else if (!request.config_folders.empty()) {
    add_config_files(cases, request, named);
  }
  summarise_missing_configs(cases);
  std::vector<RecordedVariant> variants = variants_of(cases, request);
  for (const std::string& path : request.manifests) add_manifest(variants, path, named);

  std::set<std::string> keys;
  std::vector<PlannedVariant> distinct;
  for (RecordedVariant& variant : variants) {
    const auto [key, is_new] = keys.insert(detail::cache_key(variant.trace, variant.target));
    if (is_new) distinct.push_back({std::move(variant), *key});
  }
  return distinct;
}

void prebuild(std::vector<PlannedVariant>& variants, const std::filesystem::path& directory, bool is_shared) {
  if (is_shared) std::filesystem::create_directories(directory);  // Its parents must not be private either.
  std::atomic<std::size_t> done = 0;
  parallel_for(variants.size(), [&](std::size_t i) {
    PlannedVariant& variant = variants[i];
    try {
      const bool compiled =
          detail::prebuild_into(directory, variant.trace, variant.target, detail::call_installed_compiler);
      variant.status = compiled ? "compiled" : "present";
    } catch (const SystemError&) {
      throw;  // No variant's fault, so the rest would fail too.
    } catch (const Error& error) {
      variant.status = "failed";
      variant.error = error.what();
    }
    if (const std::size_t count = ++done; count % 50 == 0)
      note(fmt::format("{} of {}", count, variants.size()));
  });
  if (is_shared) detail::open_to_all_users(directory);
}

}  // namespace tilewright::tuner
