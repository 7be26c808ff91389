#include "runtime/cuda/discovery.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "runtime/cuda/device.h"
#include "tilewright/error.h"

namespace tilewright::detail::cuda {
namespace {

gpu::Discovery search() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return {.problem = fmt::format("no NVIDIA driver is installed ({})", dlerror())};
  gpu::Discovery found{.has_driver = true};
  try {
    const auto& driver = *new Driver([&](const char* symbol) { return dlsym(library, symbol); });
    int count = 0;
    driver.check(driver.device_count(&count), "counting CUDA devices");
    if (count == 0) found.problem = "the NVIDIA driver sees no GPU";
    for (int index = 0; index < count; ++index) found.devices.push_back(new CudaDevice(driver, index));
  } catch (const SystemError& error) {
    found.problem = error.what();
  }
  return found;
}

}  // namespace

const gpu::Discovery& discover() {
  static const auto& found = *new gpu::Discovery(search());
  return found;
}

}  // namespace tilewright::detail::cuda
