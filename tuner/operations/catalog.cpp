#include "tuner/operations/catalog.h"

#include <fmt/format.h>

#include <algorithm>

#include "dsl/operation/plan.h"
#include "runtime/config/file.h"
#include "runtime/config/names.h"
#include "tilewright/kernels.h"
#include "tilewright/library.h"
#include "tuner/usage.h"

namespace tilewright::tuner {
namespace {

using detail::OperationPlan;
using detail::Setting;

std::vector<LibraryKernel>& all_kernels() {
  static std::vector<LibraryKernel> kernels(library_operations().begin(), library_operations().end());
  return kernels;
}

/// It is not yet known whether the flags suit one another.
std::unique_ptr<Workload> unchecked_workload(const LibraryKernel& kernel, const Flags& given) {
  Flags flags;
  for (const Parameter& parameter : kernel.parameters) flags[parameter.name] = parameter.default_value;
  for (const auto& [flag, value] : given) {
    if (!flags.contains(flag)) {
      std::string all;
      for (const Parameter& parameter : kernel.parameters)
        all += (all.empty() ? "--" : ", --") + parameter.name;
      throw InputError(fmt::format("{} has no --{}. It takes {}.", kernel.name, flag, all));
    }
    flags[flag] = value;
  }
  return std::make_unique<Workload>(kernel.operation, flags);
}

}  // namespace

LibraryKernel::LibraryKernel(const Operation& described)
    : operation(described), name(described.description().name), summary(described.description().summary) {
  const OperationPlan& plan = OperationPlan::of(operation);
  for (const Setting& setting : plan.settings) {
    if (setting.flag.empty()) continue;
    Parameter& parameter = parameters.emplace_back(setting.flag, setting.spell(setting.usual), setting.help,
                                                   setting.tuning_default);
    for (const int value : setting.prebuilt) parameter.prebuilt_values.push_back(setting.spell(value));
    if (setting.kind == Setting::Kind::symbol && setting.bears_on_config &&
        !plan.file_names.is_in_names(setting.flag))
      unnamed_sizes.push_back(setting.flag);
    has_sizes_not_in_name |= !unnamed_sizes.empty() || setting.use == Setting::Use::tuning_only;
  }
}

std::unique_ptr<Workload> LibraryKernel::workload(const Flags& given) const {
  std::unique_ptr<Workload> workload = unchecked_workload(*this, given);
  workload->validate(1);
  return workload;
}

bool LibraryKernel::has_flag(std::string_view flag) const {
  return std::ranges::count(parameters, flag, &Parameter::name) > 0;
}

Flags LibraryKernel::with_device_format(Flags given, const DeviceProperties& device) const {
  const std::string_view format = name_of(fp8_format(device));
  for (const Parameter& parameter : parameters) {
    if (parameter.default_value == name_of(e4m3fn) && parameter.default_value != format)
      given.emplace(parameter.name, format);
  }
  return given;
}

Flags LibraryKernel::flags_in_name(const std::string& file_name) const {
  return OperationPlan::of(operation).file_names.read(file_name).flags;
}

std::optional<Flags> LibraryKernel::flags_for_file(const std::string& file_name,
                                                   const DeviceProperties& device, const Flags& given) const {
  Flags flags = flags_in_name(file_name);
  for (const auto& [flag, value] : given) {
    if (has_flag(flag)) flags[flag] = value;
  }
  flags = with_device_format(flags, device);
  try {
    const bool is_sought = unchecked_workload(*this, flags)->file_name(device) == sglang_spelling(file_name);
    return is_sought ? std::optional(flags) : std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

std::span<const LibraryKernel> library_kernels() { return all_kernels(); }

void add_library_kernel(const Operation& operation) {
  const std::string& name = operation.description().name;
  if (std::ranges::count(all_kernels(), name, &LibraryKernel::name) > 0)
    throw InputError(fmt::format("there is a kernel \"{}\" already. Give the operation another name.", name));
  all_kernels().emplace_back(operation);
}

bool is_unknown_kernels_file(std::string_view file_name) {
  const std::string_view first = file_name.substr(0, file_name.find(','));
  return file_name.starts_with(own_kernel_prefix) ||
         (first.find('=') == std::string_view::npos && field_of_name(file_name, "device_name") &&
          std::ranges::count(all_kernels(), first, &LibraryKernel::name) == 0);
}

const LibraryKernel& library_kernel(std::string_view name) {
  const std::span<const LibraryKernel> kernels = library_kernels();
  const auto found = std::ranges::find(kernels, name, &LibraryKernel::name);
  if (found == kernels.end()) {
    throw InputError(
        fmt::format("there is no kernel \"{}\". The kernels are {}.", name, detail::names_of(kernels)));
  }
  return *found;
}

const LibraryKernel& kernel_of(const Subject& subject) {
  if (subject.kernel.empty()) return library_kernels().front();
  return *from_flags([&] { return &library_kernel(subject.kernel); });
}

std::unique_ptr<Workload> workload_of(const Subject& subject) {
  return from_flags([&] { return kernel_of(subject).workload(subject.parameters); });
}

Subject for_device(Subject subject, const DeviceProperties& device) {
  subject.parameters = kernel_of(subject).with_device_format(subject.parameters, device);
  return subject;
}

const LibraryKernel& kernel_of_config_file(const std::string& file_name) {
  return *std::ranges::max_element(all_kernels(), {}, [&](const LibraryKernel& kernel) {
    return OperationPlan::of(kernel.operation).file_names.read(file_name).score;
  });
}

}  // namespace tilewright::tuner
