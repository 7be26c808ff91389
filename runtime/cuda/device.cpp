#include "runtime/cuda/device.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/cuda/jit.h"
#include "runtime/cuda/ptxas.h"
#include "runtime/support/log.h"
#include "runtime/targets.h"
#include "tilewright/error.h"

namespace tilewright::detail::cuda {

CudaDevice::CudaDevice(const Driver& driver, int index) : driver_(driver) {
  const auto check = [&](Result result) { driver.check(result, fmt::format("querying cuda:{}", index)); };
  const auto attribute = [&](int which) {
    int value = 0;
    check(driver.device_attribute(&value, which, handle_));
    return value;
  };
  check(driver.device_get(&handle_, index));
  std::array<char, 256> name{};
  check(driver.device_name(name.data(), name.size() - 1, handle_));
  std::size_t memory_bytes = 0;
  check(driver.device_memory(&memory_bytes, handle_));
  const int capability = (10 * attribute(attribute_capability_major)) + attribute(attribute_capability_minor);
  properties_ = {.kind = DeviceKind::cuda,
                 .index = index,
                 .name = name.data(),
                 .target = fmt::format("sm_{}", capability),
                 .processors = attribute(attribute_multiprocessors),
                 .shared_bytes = attribute(attribute_shared_bytes),
                 .memory_bytes = static_cast<std::int64_t>(memory_bytes)};
  if (const GpuTarget* target = target_for_capability(capability)) {
    properties_.target = target->name;
    // The compiler allows no more than the target has.
    properties_.shared_bytes = std::min(properties_.shared_bytes, target->shared_bytes);
    takes_cubins_ = target->generation == capability;
  }
}

CudaDevice::CudaDevice(const CudaDevice& real, const std::string& target)
    : driver_(real.driver_), handle_(real.handle_), properties_(real.properties_) {
  const GpuTarget* older = find_gpu_target(target);
  const GpuTarget* own = find_gpu_target(properties_.target);
  // PTX for a target whose name ends in 'a' runs on that generation alone.
  if (!is_ptx_target(target) || own == nullptr || older->generation > own->generation ||
      target.ends_with('a')) {
    throw InputError(
        fmt::format("{} ({}) cannot run code for {}", properties_.name, properties_.target, target));
  }
  // Config files go by the name, and those of the real device need not suit this target.
  properties_.name += " as " + target;
  properties_.target = target;
  properties_.shared_bytes = std::min(properties_.shared_bytes, older->shared_bytes);
  takes_cubins_ = false;
}

int CudaDevice::current_device() const {
  int device = 0;
  driver_.check(driver_.context_device(&device), "finding the device of a CUDA context");
  return device;
}

CUctx_st* CudaDevice::ambient_context() {
  CUctx_st* current = nullptr;
  driver_.check(driver_.context_current(&current), "finding the current CUDA context");
  if (current != nullptr && current_device() == handle_) return current;

  const std::scoped_lock lock(mutex_);
  if (primary_context_ == nullptr) {
    const RelaxedCapture relaxed(driver_);
    CUctx_st* retained = nullptr;
    driver_.check(driver_.primary_context_retain(&retained, handle_),
                  fmt::format("opening the primary context of cuda:{}", properties_.index));
    primary_context_ = retained;
  }
  return primary_context_;
}

int CudaDevice::processors_of(CUctx_st* context) {
  if (context == whole_context_.load(std::memory_order_relaxed)) return properties_.processors;
  // A part is never remembered, since its handle may come back for another once it has been destroyed.
  // Where the driver cannot part the device, it may refuse the question.
  DeviceResource resource{};
  if (driver_.context_resource != nullptr &&
      driver_.context_resource(context, &resource, resource_multiprocessors) == success &&
      resource.multiprocessors > 0 && std::cmp_less(resource.multiprocessors, properties_.processors)) {
    return static_cast<int>(resource.multiprocessors);
  }
  whole_context_.store(context, std::memory_order_relaxed);
  return properties_.processors;
}

std::shared_ptr<void> CudaDevice::allocate(std::size_t bytes) {
  return gpu::allocate(driver_, ambient_context(), *this, bytes);
}

std::shared_ptr<StreamBackend> CudaDevice::create_stream() {
  return std::make_shared<CudaStream>(*this, driver_, ambient_context());
}

std::shared_ptr<StreamBackend> CudaDevice::borrow_stream(void* native_handle) {
  auto* stream = static_cast<CUstream_st*>(native_handle);
  if (gpu::is_default_stream(stream))
    return std::make_shared<CudaStream>(*this, driver_, ambient_context(), stream);

  CUctx_st* context = nullptr;
  driver_.check(driver_.stream_context(stream, &context), "finding the context of the borrowed stream");
  const ContextScope scope(driver_, context);
  if (const int owner = current_device(); owner != handle_) {
    throw InputError(
        fmt::format("the borrowed stream belongs to cuda:{0}, not cuda:{1}; pass Device::cuda({0})", owner,
                    properties_.index));
  }
  return std::make_shared<CudaStream>(*this, driver_, context, stream);
}

void CudaDevice::assemble(std::string loadable, KernelImage& image) {
  image.assembly = std::move(loadable);
  if (!takes_cubins_ || image.target != properties_.target) return leave_to_driver(driver_, image);
  if (const std::optional<Ptxas> ptxas = find_ptxas()) {
    try {
      return run_ptxas(*ptxas, image);
    } catch (const SystemError& error) {
      // An old toolkit that happens to be on the PATH should not stop a driver that can do the job.
      if (ptxas->chosen_by_user) throw;
      warn_once("ptxas", fmt::format("using the driver's assembler, because {}", error.what()));
    }
  }
  const ContextScope scope(driver_, ambient_context());
  const RelaxedCapture relaxed(driver_);
  run_driver_jit(driver_, image);
}

}  // namespace tilewright::detail::cuda
