#include "runtime/cuda/stream.h"

#include <utility>

#include "tilewright/error.h"

namespace tilewright::detail::cuda {
namespace {

DevicePointer on_device(const void* address) { return reinterpret_cast<DevicePointer>(address); }

class CudaGraph final : public GraphBackend {
 public:
  CudaGraph(const Driver& driver, const CudaStream& stream, CUgraph_st* graph,
            CudaStream::Executables launched)
      : driver_(driver),
        device_(stream.device()),
        launched_(std::move(launched)),
        instance_(driver, stream.context(), driver.graph_instance_destroy) {
    const ContextScope scope(driver, stream.context());
    const RelaxedCapture relaxed(driver);
    driver.check(driver.graph_instantiate(instance_.out(), graph, 0), "instantiating a graph");
  }

  void replay(const Stream& stream) override {
    check_stream_device(stream, device_, "the graph");
    const auto& queue = static_cast<const CudaStream&>(RuntimeAccess::backend(stream));
    const ContextScope scope(driver_, queue.context());
    const std::scoped_lock lock(mutex_);  // The driver does not synchronise graph objects.
    driver_.check(driver_.graph_launch(instance_.get(), queue.handle()), "replaying a graph");
  }

 private:
  const Driver& driver_;
  const DeviceBackend& device_;
  CudaStream::Executables launched_;
  Owned<CUgraphExec_st*> instance_;
  std::mutex mutex_;
};

}  // namespace

CudaStream::CudaStream(CudaDevice& device, CUctx_st* context, CUstream_st* stream)
    : StreamBackend(device),
      driver_(device.driver()),
      context_(context),
      owned_(driver_, context, driver_.stream_destroy),
      stream_(stream) {}

CudaStream::CudaStream(CudaDevice& device, CUctx_st* context) : CudaStream(device, context, nullptr) {
  const ContextScope scope(driver_, context_);
  driver_.check(driver_.stream_create(owned_.out(), stream_non_blocking), "creating a CUDA stream");
  stream_ = owned_.get();
}

bool CudaStream::is_capturing() const {
  const ContextScope scope(driver_, context_);
  int status = capture_status_none;
  driver_.check(driver_.capture_status(stream_, &status), "querying a CUDA stream");
  return status != capture_status_none;
}

std::shared_ptr<void> CudaStream::allocate(std::size_t bytes) {
  const ContextScope scope(driver_, context_);
  return device().allocate(bytes);
}

void CudaStream::synchronize() {
  const ContextScope scope(driver_, context_);
  const RelaxedCapture relaxed(driver_);
  driver_.check(driver_.stream_synchronize(stream_), "waiting for the work on a CUDA stream");
}

void CudaStream::record(Owned<CUevent_st*>& event) {
  const ContextScope scope(driver_, context_);
  driver_.check(driver_.event_record(event.get(), stream_), "recording a CUDA event");
}

double CudaStream::time(const std::function<void()>& enqueue) {
  Owned start(driver_, context_, driver_.event_destroy);
  Owned stop(driver_, context_, driver_.event_destroy);
  {
    const ContextScope scope(driver_, context_);
    driver_.check(driver_.event_create(start.out(), 0), "creating a CUDA event");
    driver_.check(driver_.event_create(stop.out(), 0), "creating a CUDA event");
  }
  // The caller's code runs in the caller's context.
  record(start);
  enqueue();
  record(stop);

  const ContextScope scope(driver_, context_);
  const RelaxedCapture relaxed(driver_);
  driver_.check(driver_.event_synchronize(stop.get()), "waiting for the timed work");
  float milliseconds = 0;
  driver_.check(driver_.event_elapsed(&milliseconds, start.get(), stop.get()), "reading a CUDA timer");
  return milliseconds * 1e-3;
}

void CudaStream::write(void* destination, std::span<const std::byte> source) {
  const ContextScope scope(driver_, context_);
  const RelaxedCapture relaxed(driver_);
  driver_.check(driver_.copy_to_device(on_device(destination), source.data(), source.size(), stream_),
                "copying to the GPU");
  synchronize();
}

void CudaStream::read(std::span<std::byte> destination, const void* source) {
  const ContextScope scope(driver_, context_);
  const RelaxedCapture relaxed(driver_);
  driver_.check(driver_.copy_to_host(destination.data(), on_device(source), destination.size(), stream_),
                "copying from the GPU");
  synchronize();
}

void CudaStream::fill(void* destination, std::byte value, std::size_t bytes) {
  const ContextScope scope(driver_, context_);
  driver_.check(driver_.fill(on_device(destination), static_cast<unsigned char>(value), bytes, stream_),
                "filling GPU memory");
}

void CudaStream::copy(void* destination, const void* source, std::size_t bytes) {
  const ContextScope scope(driver_, context_);
  driver_.check(driver_.copy_on_device(on_device(destination), on_device(source), bytes, stream_),
                "copying GPU memory");
}

std::shared_ptr<GraphBackend> CudaStream::capture(const std::function<void()>& enqueue) {
  if (reinterpret_cast<std::uintptr_t>(stream_) <= 1) {
    throw InputError("CUDA cannot capture its legacy default stream; capture on a Stream(device) instead");
  }
  {
    const ContextScope scope(driver_, context_);
    driver_.check(driver_.capture_begin(stream_, capture_mode_thread_local), "starting a graph capture");
  }
  recording_ = true;
  Executables launched;
  Owned graph(driver_, context_, driver_.graph_destroy);
  try {
    enqueue();
  } catch (...) {
    end_capture(graph, launched);
    throw;
  }
  driver_.check(end_capture(graph, launched), "ending a graph capture");
  return std::make_shared<CudaGraph>(driver_, *this, graph.get(), std::move(launched));
}

Result CudaStream::end_capture(Owned<CUgraph_st*>& graph, Executables& launched) {
  const std::scoped_lock lock(mutex_);
  recording_ = false;
  launched = std::exchange(recorded_, {});
  const ContextScope scope(driver_, context_);
  return driver_.capture_end(stream_, graph.out());
}

void CudaStream::note_launch(const Executable& executable) {
  if (!recording_) return;
  const std::scoped_lock lock(mutex_);
  if (recording_) recorded_.insert(executable.shared_from_this());
}

}  // namespace tilewright::detail::cuda
