#include "tests/support/device.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>
#include <mutex>

#include "runtime/cuda/device.h"
#include "tests/simulator/device.h"

namespace tilewright::testing {
namespace {

std::string variable(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? fallback : value;
}

/// Read once, since tests change the environment.
const std::string& chosen_name() {
  static const std::string name = variable("TILEWRIGHT_TEST_DEVICE", "cpu");
  return name;
}

Device made_once(const std::string& name, const std::function<Device()>& make) {
  static std::mutex mutex;
  static std::map<std::string, Device> devices;
  const std::scoped_lock lock(mutex);
  const auto found = devices.find(name);
  return found != devices.end() ? found->second : devices.emplace(name, make()).first->second;
}

}  // namespace

Device device() {
  static const Device chosen = [] {
    const std::string& name = chosen_name();
    if (name.starts_with("sim:")) return simulated_device(name.substr(name.find(':') + 1));
    if (name.starts_with("cuda") && name.find('@') != std::string::npos) {
      return gpu_with_target(name.substr(name.find('@') + 1));
    }
    return Device::parse(name);
  }();
  return chosen;
}

Device simulated_device(const std::string& target) {
  return made_once("sim:" + target, [&] {
    const auto seed = static_cast<unsigned>(std::stoul(variable("TILEWRIGHT_TEST_SEED", "1")));
    return simulator::make_device({.target = target, .seed = seed});
  });
}

Device gpu_with_target(const std::string& target) {
  return made_once("cuda@" + target, [&] {
    const std::string& name = chosen_name();
    const Device gpu = Device::parse(name.starts_with("cuda") ? name.substr(0, name.find('@')) : "cuda");
    if (gpu.properties().target == target) return gpu;
    const auto& real = static_cast<detail::cuda::CudaDevice&>(RuntimeAccess::backend(gpu));
    // Never destroyed: handles are valid for the life of the process.
    return RuntimeAccess::handle(*new detail::cuda::CudaDevice(real, target));
  });
}

int stages_that_fit(int wanted) {
  const DeviceProperties& properties = device().properties();
  const bool small = properties.kind != DeviceKind::cpu && properties.shared_bytes < 128 * 1024;
  return small ? std::min(wanted, 2) : wanted;
}

bool is_real_gpu(Device device) {
  return device.properties().kind != DeviceKind::cpu && !simulator::is_simulated(device);
}

}  // namespace tilewright::testing
