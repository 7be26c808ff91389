#include "tilewright/device.h"

#include <fmt/format.h>

#include <charconv>

#include "runtime/backend.h"
#include "runtime/cpu/device.h"
#include "runtime/cuda/discovery.h"
#include "runtime/cuda/targets.h"
#include "runtime/log.h"
#include "tilewright/error.h"

namespace tilewright {
namespace {

bool compiler_supports(const DeviceProperties& gpu) {
  return detail::cuda::find_target(gpu.target) != nullptr;
}

std::string too_old(const DeviceProperties& gpu) {
  return fmt::format("{} is {}, and kernels need compute capability 8.0 or later", gpu.name, gpu.target);
}

Device choose_automatically() {
  const detail::cuda::Discovery& found = detail::cuda::discover();
  for (detail::DeviceBackend* gpu : found.devices) {
    if (compiler_supports(gpu->properties())) return RuntimeAccess::handle(*gpu);
  }
  if (!found.devices.empty()) {
    const DeviceProperties& gpu = found.devices.front()->properties();
    detail::warn_once("auto device", "using the CPU, because " + too_old(gpu));
  } else if (found.has_driver) {
    detail::warn_once("auto device", fmt::format("using the CPU, because {}", found.problem));
  }
  return Device::cpu();
}

}  // namespace

Device Device::cpu() { return Device(&detail::cpu::device()); }

Device Device::cuda(int index) {
  if (index < 0) throw InputError(fmt::format("there is no cuda:{}; devices are numbered from 0", index));
  const detail::cuda::Discovery& found = detail::cuda::discover();
  if (found.devices.empty()) {
    throw SystemError(
        fmt::format("cannot use cuda:{}: {}. The device 'cpu' needs no GPU.", index, found.problem));
  }
  if (index >= std::ssize(found.devices)) {
    throw InputError(
        fmt::format("there is no cuda:{}; the last CUDA device is cuda:{}", index, found.devices.size() - 1));
  }
  if (const DeviceProperties& gpu = found.devices[index]->properties(); !compiler_supports(gpu)) {
    throw SystemError(
        fmt::format("cannot use cuda:{}: {}. The device 'cpu' needs no GPU.", index, too_old(gpu)));
  }
  return Device(found.devices[index]);
}

Device Device::parse(std::string_view text) {
  if (text == "auto") return choose_automatically();
  if (text == "cpu") return cpu();
  if (text == "cuda") return cuda();
  if (constexpr std::string_view prefix = "cuda:"; text.starts_with(prefix)) {
    int index = 0;
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + prefix.size(), last, index);
    if (error == std::errc() && end == last) return cuda(index);
  }
  throw InputError(fmt::format("unknown device '{}'; use auto, cpu, cuda or cuda:INDEX", text));
}

std::vector<Device> Device::all() {
  std::vector<Device> devices;
  for (detail::DeviceBackend* gpu : detail::cuda::discover().devices) devices.push_back(Device(gpu));
  devices.push_back(cpu());
  return devices;
}

const DeviceProperties& Device::properties() const { return backend_->properties(); }

std::string Device::id() const {
  if (properties().kind == DeviceKind::cpu) return "cpu";
  return fmt::format("{}:{}", properties().kind == DeviceKind::hip ? "hip" : "cuda", properties().index);
}

}  // namespace tilewright
