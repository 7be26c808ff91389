#pragma once

#include <atomic>
#include <mutex>

#include "runtime/cuda/driver.h"
#include "runtime/gpu/stream.h"

namespace tilewright::detail::cuda {

using CudaStream = gpu::GpuStream<Driver>;

class CudaDevice final : public DeviceBackend {
 public:
  CudaDevice(const Driver& driver, int index);
  /// For tests: the GPU of `real`, posing as one of an older target, whose PTX the driver assembles for it.
  CudaDevice(const CudaDevice& real, const std::string& target);

  const DeviceProperties& properties() const override { return properties_; }
  std::string driver_version() const override { return "CUDA " + driver_.version; }
  std::shared_ptr<void> allocate(std::size_t bytes) override;
  std::shared_ptr<StreamBackend> create_stream() override;
  std::shared_ptr<StreamBackend> borrow_stream(void* native_handle) override;
  void assemble(std::string loadable, KernelImage& image) override;
  /// The cubin, or the PTX if the driver rejects that. It can be launched in any context.
  std::shared_ptr<const Executable> load(const KernelImage& image) override;

  const Driver& driver() const { return driver_; }
  int handle() const { return handle_; }
  /// False for a GPU that borrows an older one's target, and so has the driver assemble its PTX.
  bool takes_cubins() const { return takes_cubins_; }
  /// The thread's current context if that is on this device, else the primary one.
  CUctx_st* ambient_context();
  /// Fewer than the device's in a green context, or in one that MPS limits.
  int processors_of(CUctx_st* context);

 private:
  /// The device of the current context, of which there must be one.
  int current_device() const;

  const Driver& driver_;
  int handle_ = 0;
  bool takes_cubins_ = false;
  DeviceProperties properties_;
  std::mutex mutex_;
  CUctx_st* primary_context_ = nullptr;
  std::atomic<CUctx_st*> whole_context_ = nullptr;  ///< The last that was found to have all the processors.
};

}  // namespace tilewright::detail::cuda
