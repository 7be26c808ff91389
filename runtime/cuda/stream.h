#pragma once

#include <atomic>
#include <mutex>
#include <set>

#include "runtime/cuda/device.h"

namespace tilewright::detail::cuda {

/// Null, `CU_STREAM_LEGACY` and `CU_STREAM_PER_THREAD` stand for a stream of whichever context is current.
inline bool is_default_stream(CUstream_st* stream) { return reinterpret_cast<std::uintptr_t>(stream) <= 2; }

class CudaStream final : public StreamBackend {
 public:
  /// Creates a stream.
  CudaStream(CudaDevice& device, CUctx_st* context);
  /// Borrows one.
  CudaStream(CudaDevice& device, CUctx_st* context, CUstream_st* stream);

  void* native_handle() const override { return stream_; }
  bool is_capturing() const override;
  std::shared_ptr<void> allocate(std::size_t bytes) override;
  void synchronize() override;
  double time(const std::function<void()>& enqueue) override;
  void write(void* destination, std::span<const std::byte> source) override;
  void read(std::span<std::byte> destination, const void* source) override;
  void fill(void* destination, std::byte value, std::size_t bytes) override;
  void copy(void* destination, const void* source, std::size_t bytes) override;
  std::shared_ptr<GraphBackend> capture(const std::function<void()>& enqueue) override;

  CUstream_st* handle() const { return stream_; }
  CUctx_st* context() const { return context_; }
  /// If `capture` is running, its graph will keep `executable` loaded.
  void note_launch(const Executable& executable);

  using Executables = std::set<std::shared_ptr<const Executable>>;

 private:
  void record(Owned<CUevent_st*>& event);
  Result end_capture(Owned<CUgraph_st*>& graph, Executables& launched);

  const Driver& driver_;
  CUctx_st* context_;
  Owned<CUstream_st*> owned_;
  CUstream_st* stream_;
  std::atomic<bool> recording_ = false;
  std::mutex mutex_;
  Executables recorded_;
};

}  // namespace tilewright::detail::cuda
