#include "runtime/cpu/device.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "runtime/cpu/stream.h"
#include "runtime/cpu/thread_pool.h"
#include "tilewright/error.h"

namespace tilewright::detail::cpu {
namespace {

std::string host_target() {
  __builtin_cpu_init();
  if (__builtin_cpu_supports("x86-64-v4")) return "x86-64-v4";
  if (__builtin_cpu_supports("x86-64-v3")) return "x86-64-v3";
  return "x86-64-v2";
}

std::string host_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (!line.starts_with("model name")) continue;
    const std::size_t begin = line.find_first_not_of(" \t", line.find(':') + 1);
    if (begin != std::string::npos) return line.substr(begin, line.find_last_not_of(" \t") + 1 - begin);
  }
  return "x86-64 CPU";
}

class CpuDevice final : public DeviceBackend {
 public:
  const DeviceProperties& properties() const override { return properties_; }

  std::shared_ptr<void> allocate(std::size_t bytes) override {
    void* memory = std::aligned_alloc(memory_alignment, bytes);
    if (memory == nullptr) {
      throw SystemError(fmt::format("cpu: out of memory for a tensor of {} bytes; the machine has {}", bytes,
                                    properties_.memory_bytes));
    }
    return {memory, std::free};
  }

  std::shared_ptr<StreamBackend> create_stream() override { return std::make_shared<CpuStream>(*this); }

  std::shared_ptr<StreamBackend> borrow_stream(void* native_handle) override {
    if (native_handle != nullptr) {
      throw InputError("the CPU has no native streams to borrow; pass null, or the GPU that owns the stream");
    }
    return create_stream();
  }

  void assemble(std::string loadable, KernelImage& image) override { image.binary = std::move(loadable); }

  std::shared_ptr<const Executable> load(const KernelImage& image) override {
    return load_shared_object(*this, image);
  }

 private:
  DeviceProperties properties_{.kind = DeviceKind::cpu,
                               .name = host_name(),
                               .target = host_target(),
                               .processors = available_threads(),
                               .memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)};
};

}  // namespace

DeviceBackend& device() {
  static auto& instance = *new CpuDevice;  // Never destroyed: handles are valid for the life of the process.
  return instance;
}

}  // namespace tilewright::detail::cpu
