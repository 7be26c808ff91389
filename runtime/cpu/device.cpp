#include "runtime/cpu/device.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

#include "runtime/cpu/host.h"
#include "runtime/cpu/stream.h"
#include "runtime/cpu/thread_pool.h"
#include "tilewright/error.h"

namespace tilewright::detail::cpu {
namespace {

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
