#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "runtime/cpu/device.h"
#include "runtime/cpu/floating_point.h"
#include "runtime/cpu/stream.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/support/files.h"
#include "runtime/support/fork.h"
#include "tilewright/error.h"
#include "tilewright/shape.h"

namespace tilewright::detail::cpu {
namespace {

/// Programs are handed out dynamically, so more of them than threads evens out the load.
constexpr int programs_per_thread = 64;

/// The calling thread's private memory, which grows to the largest size asked for.
void* thread_scratch(std::size_t bytes) {
  constexpr std::size_t alignment = 64;
  thread_local std::unique_ptr<void, decltype(&std::free)> memory(nullptr, std::free);
  thread_local std::size_t capacity = 0;
  if (bytes > capacity) {
    const std::size_t rounded = (bytes + alignment - 1) / alignment * alignment;
    void* larger = std::aligned_alloc(alignment, rounded);
    if (larger == nullptr) {
      throw SystemError(
          fmt::format("out of memory for {} bytes of kernel scratch; use smaller tiles", bytes));
    }
    memory.reset(larger);
    capacity = rounded;
  }
  return memory.get();
}

/// A path to `file` that no other load in this process has used, such as "/proc/self/fd/.//./7".
///
/// `dlopen` returns whatever it already has under the same name, and descriptor numbers are reused. Keeping
/// each descriptor open would also avoid that, but a tuner holds more variants than a process may have
/// descriptors. So a serial number is spelled in binary, with components that lead nowhere.
std::string unique_path(const File& file) {
  static std::atomic<std::uint64_t> loads = 0;
  std::string path = "/proc/self/fd/";
  for (std::uint64_t serial = ++loads; serial != 0; serial /= 2) path += serial % 2 == 1 ? "./" : "/";
  return path + std::to_string(file.descriptor());
}

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(const DeviceBackend& device, const KernelImage& image)
      : device_(device), name_(image.name), launch_(image.launch), report_{.remarks = image.remarks} {
    const File file = File::in_memory("tilewright-kernel", image.binary);
    const ForkDelay delay;  // The loader is in no state to be copied.
    library_.reset(dlopen(unique_path(file).c_str(), RTLD_NOW | RTLD_LOCAL));
    if (!library_)
      throw SystemError(fmt::format("{}: cannot load the compiled kernel: {}", name_, dlerror()));
    entry_ = reinterpret_cast<compiler::CpuEntry>(dlsym(library_.get(), launch_.symbol.c_str()));
    if (entry_ == nullptr) {
      throw InternalError(fmt::format("{}: the compiled kernel has no symbol '{}'", name_, launch_.symbol));
    }
  }

  void launch(const Stream& stream, const GridSize& grid,
              std::span<const std::uint64_t> arguments) const override {
    check_launch(stream, device_, name_, launch_, grid, arguments.size());
    const std::int64_t programs = Shape{grid[0], grid[1], grid[2]}.size();
    auto& queue = static_cast<CpuStream&>(RuntimeAccess::backend(stream));
    if (!queue.is_capturing()) return run(grid, programs, arguments.data());
    queue.submit(
        [this, keep_loaded = shared_from_this(), grid, programs,
         slots = std::vector(arguments.begin(), arguments.end())] { run(grid, programs, slots.data()); });
  }

  std::int32_t programs_for(std::int64_t tiles) const override {
    return static_cast<std::int32_t>(
        std::clamp<std::int64_t>(tiles, 1, std::int64_t{programs_per_thread} * resident_programs()));
  }

  std::int32_t resident_programs() const override { return device_.properties().processors; }
  const KernelReport& report() const override { return report_; }

 private:
  struct Unload {
    void operator()(void* library) const { dlclose(library); }
  };

  void run(const GridSize& grid, std::int64_t programs, const std::uint64_t* arguments) const {
    const auto body = [&](std::int64_t begin, std::int64_t end) {
      void* scratch = thread_scratch(launch_.scratch_bytes);
      const DefaultFloatingPoint mode;
      for (std::int64_t program = begin; program < end; ++program) {
        const std::array position{static_cast<std::int32_t>(program % grid[0]),
                                  static_cast<std::int32_t>(program / grid[0] % grid[1]),
                                  static_cast<std::int32_t>(program / grid[0] / grid[1]),
                                  grid[0],
                                  grid[1],
                                  grid[2]};
        entry_(arguments, position.data(), scratch);
      }
    };
    ThreadPool::shared().for_each(programs, std::cref(body));  // A reference needs no allocation.
  }

  const DeviceBackend& device_;
  std::string name_;
  compiler::LaunchInfo launch_;
  KernelReport report_;
  std::unique_ptr<void, Unload> library_;
  compiler::CpuEntry entry_ = nullptr;
};

}  // namespace

std::shared_ptr<const Executable> load_shared_object(const DeviceBackend& device, const KernelImage& image) {
  return std::make_shared<CpuExecutable>(device, image);
}

}  // namespace tilewright::detail::cpu
