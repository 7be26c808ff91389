#pragma once

#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/backend.h"

namespace tilewright::detail::cpu {

/// Runs work at once on the calling thread, or records it while being captured.
class CpuStream final : public StreamBackend {
 public:
  using Step = std::function<void()>;
  using StreamBackend::StreamBackend;

  void* native_handle() const override { return nullptr; }
  bool is_capturing() const override { return capturing_; }
  void synchronize() override {}
  double time(const std::function<void()>& enqueue) override;
  void write(void* destination, std::span<const std::byte> source) override;
  void read(std::span<std::byte> destination, const void* source) override;
  void fill(void* destination, std::byte value, std::size_t bytes) override;
  void copy(void* destination, const void* source, std::size_t bytes) override;
  std::shared_ptr<GraphBackend> capture(const std::function<void()>& enqueue) override;

  /// Runs `step`, or adds it to the graph being captured.
  void submit(Step step);

 private:
  std::vector<Step> end_capture();

  std::atomic<bool> capturing_ = false;
  std::mutex mutex_;
  std::vector<Step> recorded_;
};

}  // namespace tilewright::detail::cpu
