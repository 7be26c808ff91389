#include "tilewright/device.h"

#include <fmt/format.h>

#include <array>

#include "runtime/backend.h"
#include "runtime/cpu/device.h"
#include "runtime/gpu/discovery.h"
#include "runtime/support/log.h"
#include "runtime/support/text.h"
#include "runtime/targets.h"
#include "tilewright/error.h"

namespace tilewright {
namespace {

struct Vendor {
  std::string_view id;
  std::string_view api;
  std::string_view needed;
  const detail::Discovery& (*discover)();
};

template <detail::Discovery (*discover)()>
const detail::Discovery& once() {
  static const auto& found = *new detail::Discovery(discover());
  return found;
}

constexpr Vendor nvidia{"cuda", "CUDA", "compute capability 8.0 or later", once<detail::discover_cuda>};
constexpr Vendor amd{"hip", "HIP", "gfx90a, gfx942 or gfx950 (Instinct MI200 to MI350)",
                     once<detail::discover_hip>};
constexpr std::array vendors = {nvidia, amd};

bool compiler_supports(const DeviceProperties& gpu) { return detail::find_gpu_target(gpu.target) != nullptr; }

std::string unsupported(const Vendor& vendor, const DeviceProperties& gpu) {
  return fmt::format("{} is {}, and kernels need {}", gpu.name, gpu.target, vendor.needed);
}

Device choose_automatically() {
  std::string reasons;
  for (const Vendor& vendor : vendors) {
    const detail::Discovery& found = vendor.discover();
    for (detail::DeviceBackend* gpu : found.devices) {
      if (compiler_supports(gpu->properties())) return RuntimeAccess::handle(*gpu);
    }
    if (!found.has_driver) continue;
    reasons += reasons.empty() ? "" : ", and ";
    reasons +=
        found.devices.empty() ? found.problem : unsupported(vendor, found.devices.front()->properties());
  }
  if (!reasons.empty()) detail::warn_once("auto device", "using the CPU, because " + reasons);
  return Device::cpu();
}

Device gpu_of(const Vendor& vendor, int index) {
  const std::string id = fmt::format("{}:{}", vendor.id, index);
  const auto unusable = [&](const std::string& reason) {
    return SystemError(fmt::format("cannot use {}: {}. The device 'cpu' needs no GPU.", id, reason));
  };
  if (index < 0) throw InputError(fmt::format("there is no {}; devices are numbered from 0", id));
  const detail::Discovery& found = vendor.discover();
  if (found.devices.empty()) throw unusable(found.problem);
  if (index >= std::ssize(found.devices)) {
    throw InputError(fmt::format("there is no {}; the last {} device is {}:{}", id, vendor.api, vendor.id,
                                 found.devices.size() - 1));
  }
  detail::DeviceBackend& gpu = *found.devices[index];
  if (!compiler_supports(gpu.properties())) throw unusable(unsupported(vendor, gpu.properties()));
  return RuntimeAccess::handle(gpu);
}

}  // namespace

Device Device::cpu() { return Device(&detail::cpu::device()); }

Device Device::cuda(int index) { return gpu_of(nvidia, index); }

Device Device::hip(int index) { return gpu_of(amd, index); }

Device Device::parse(std::string_view text) {
  if (text == "auto") return choose_automatically();
  if (text == "cpu") return cpu();
  for (const Vendor& vendor : vendors) {
    if (text == vendor.id) return gpu_of(vendor, 0);
    if (text.substr(0, text.find(':')) != vendor.id) continue;
    if (const auto index = detail::parse_number<int>(text.substr(vendor.id.size() + 1)))
      return gpu_of(vendor, *index);
  }
  throw InputError(
      fmt::format("unknown device '{}'; use auto, cpu, cuda, cuda:INDEX, hip or hip:INDEX", text));
}

std::vector<Device> Device::all() {
  std::vector<Device> devices;
  for (const Vendor& vendor : vendors) {
    for (detail::DeviceBackend* gpu : vendor.discover().devices) devices.push_back(Device(gpu));
  }
  devices.push_back(cpu());
  return devices;
}

const DeviceProperties& Device::properties() const { return backend_->properties(); }

std::string Device::id() const {
  if (properties().kind == DeviceKind::cpu) return "cpu";
  return fmt::format("{}:{}", (properties().kind == DeviceKind::hip ? amd : nvidia).id, properties().index);
}

}  // namespace tilewright
