#include "runtime/gpu/discovery.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "runtime/cuda/device.h"
#include "tilewright/error.h"

namespace tilewright::detail {

Discovery discover_cuda() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return {.problem = fmt::format("no NVIDIA driver is installed ({})", dlerror())};
  Discovery found{.has_driver = true};
  try {
    const auto& driver = *new cuda::Driver([&](const char* symbol) { return dlsym(library, symbol); });
    int count = 0;
    driver.check(driver.device_count(&count), "counting CUDA devices");
    if (count == 0) found.problem = "the NVIDIA driver sees no GPU";
    for (int index = 0; index < count; ++index) found.devices.push_back(new cuda::CudaDevice(driver, index));
  } catch (const SystemError& error) {
    found.problem = error.what();
  }
  return found;
}

}  // namespace tilewright::detail
