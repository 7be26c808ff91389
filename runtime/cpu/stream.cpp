#include "runtime/cpu/stream.h"

#include <chrono>
#include <cstring>

namespace tilewright::detail::cpu {
namespace {

class CpuGraph final : public GraphBackend {
 public:
  CpuGraph(const DeviceBackend& device, std::vector<CpuStream::Step> steps)
      : device_(device), steps_(std::move(steps)) {}

  void replay(const Stream& stream) override {
    check_stream_device(stream, device_, "the graph");
    for (const CpuStream::Step& step : steps_) step();
  }

 private:
  const DeviceBackend& device_;
  std::vector<CpuStream::Step> steps_;
};

}  // namespace

double CpuStream::time(const std::function<void()>& enqueue) {
  const auto start = std::chrono::steady_clock::now();
  enqueue();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void CpuStream::write(void* destination, std::span<const std::byte> source) {
  std::memmove(destination, source.data(), source.size());
}

void CpuStream::read(std::span<std::byte> destination, const void* source) {
  std::memmove(destination.data(), source, destination.size());
}

void CpuStream::fill(void* destination, std::byte value, std::size_t bytes) {
  submit([=] { std::memset(destination, static_cast<int>(value), bytes); });
}

void CpuStream::copy(void* destination, const void* source, std::size_t bytes) {
  submit([=] { std::memcpy(destination, source, bytes); });
}

void CpuStream::submit(Step step) {
  {
    const std::scoped_lock lock(mutex_);
    if (capturing_) return recorded_.push_back(std::move(step));
  }
  step();
}

std::shared_ptr<GraphBackend> CpuStream::capture(const std::function<void()>& enqueue) {
  capturing_ = true;
  try {
    enqueue();
  } catch (...) {
    end_capture();
    throw;
  }
  return std::make_shared<CpuGraph>(device(), end_capture());
}

std::vector<CpuStream::Step> CpuStream::end_capture() {
  const std::scoped_lock lock(mutex_);
  capturing_ = false;
  return std::exchange(recorded_, {});
}

}  // namespace tilewright::detail::cpu
