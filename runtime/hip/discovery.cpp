#include "runtime/gpu/discovery.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include "runtime/gpu/handles.h"
#include "runtime/hip/device.h"
#include "runtime/support/environment.h"
#include "tilewright/error.h"

namespace tilewright::detail {
namespace {

using namespace hip;

/// What the amdgpu driver offers for computing.
constexpr const char* device_file = "/dev/kfd";

struct Library {
  std::string name;
  void* handle;
};

Library open_library() {
  constexpr int mode = RTLD_NOW | RTLD_LOCAL;
  if (const std::string chosen = environment_variable("TILEWRIGHT_HIP_LIBRARY"); !chosen.empty()) {
    if (void* handle = dlopen(chosen.c_str(), mode)) return {chosen, handle};
    throw SystemError(fmt::format("TILEWRIGHT_HIP_LIBRARY cannot be opened ({})", dlerror()));
  }
  constexpr std::array names = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"};
  // A second copy would not know the streams and memory of the host program, such as PyTorch's.
  for (const char* name : names) {
    if (void* handle = dlopen(name, mode | RTLD_NOLOAD)) return {name, handle};
  }
  std::vector<std::string> folders = {"", "/opt/rocm/lib/"};
  if (const std::string root = environment_variable("ROCM_PATH"); !root.empty())
    folders.insert(folders.begin(), root + "/lib/");
  std::vector<std::string> paths;
  for (const std::string& folder : folders) paths.insert(paths.end(), {folder + names[0], folder + names[1]});
  // The name without a version goes last, so that a distribution's old HIP does not hide a newer one.
  for (const std::string& folder : folders) paths.push_back(folder + names[2]);
  for (const std::string& path : paths) {
    if (void* handle = dlopen(path.c_str(), mode)) return {path, handle};
    // A message that starts otherwise is about something that the library needs.
    if (const std::string error = dlerror(); !error.starts_with(path + ": cannot open"))
      throw SystemError(fmt::format("{} cannot be opened ({})", path, error));
  }
  throw SystemError(
      "ROCm is not installed: there is no libamdhip64 under $ROCM_PATH, on the library path or under "
      "/opt/rocm");
}

std::string why_no_gpu(const Driver& driver) {
  const std::string none = fmt::format("HIP {} sees no AMD GPU", driver.version);
  if (access(device_file, F_OK) != 0)
    return fmt::format(
        "{}: there is no {}, so the amdgpu driver is not loaded, or a container was not given it", none,
        device_file);
  if (access(device_file, R_OK | W_OK) != 0)
    return fmt::format("{}: this user may not open {}; join the group that owns it, usually 'render'", none,
                       device_file);
  return none + "; check HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES";
}

}  // namespace

Discovery discover_hip() {
  Discovery found{.has_driver = access(device_file, F_OK) == 0};
  try {
    const Library library = open_library();
    const auto& driver =
        *new Driver(library.name, [&](const char* symbol) { return dlsym(library.handle, symbol); });
    int count = 0;
    // With no GPU, hipInit gives one of several errors, but counting says so plainly.
    const Result counted = driver.device_count(&count);
    if (counted == error_no_device || (counted == success && count == 0)) {
      driver.forget_error();
      throw SystemError(why_no_gpu(driver));
    }
    found.has_driver = true;
    driver.check(counted, "counting HIP devices");
    driver.check(driver.init(0), "starting HIP");
    gpu::watch_for_exit();
    for (int index = 0; index < count; ++index) found.devices.push_back(new HipDevice(driver, index));
  } catch (const SystemError& error) {
    found.problem = error.what();
  }
  return found;
}

}  // namespace tilewright::detail
