// Memory, streams and graphs. `handles.h` says what a `Driver` is.
#pragma once

#include <fmt/format.h>

#include <atomic>
#include <mutex>
#include <set>
#include <utility>

#include "runtime/backend.h"
#include "runtime/gpu/handles.h"
#include "tilewright/error.h"

namespace tilewright::detail::gpu {

/// Null, the legacy stream and the per-thread stream stand for a stream of whichever context is current.
inline bool is_default_stream(const void* stream) { return reinterpret_cast<std::uintptr_t>(stream) <= 2; }

template <typename Driver>
std::shared_ptr<void> allocate(const Driver& driver, typename Driver::Context context, DeviceBackend& device,
                               std::size_t bytes) {
  const typename Driver::Scope scope(driver, context);
  const RelaxedCapture relaxed(driver);
  const auto memory =
      std::make_shared<Owned<Driver, typename Driver::Pointer>>(driver, context, driver.memory_free);
  const int result = driver.memory_allocate(memory->out(), bytes);
  if (result == error_out_of_memory) {
    driver.forget_error();
    throw SystemError(fmt::format("{}: out of memory for {} more bytes; the device has {} in all",
                                  RuntimeAccess::handle(device).id(), bytes,
                                  device.properties().memory_bytes));
  }
  driver.check(result, "allocating GPU memory");
  return {memory, reinterpret_cast<void*>(memory->get())};
}

template <typename Driver>
class GpuStream final : public StreamBackend {
 public:
  using Context = Driver::Context;
  using Handle = Driver::StreamHandle;

  /// Borrows a stream.
  GpuStream(DeviceBackend& device, const Driver& driver, Context context, Handle stream)
      : StreamBackend(device),
        driver_(driver),
        context_(context),
        owned_(driver, context, driver.stream_destroy),
        stream_(stream) {}

  /// Creates one.
  GpuStream(DeviceBackend& device, const Driver& driver, Context context)
      : GpuStream(device, driver, context, nullptr) {
    const Scope scope(driver_, context_);
    driver_.check(driver_.stream_create(owned_.out(), stream_non_blocking), "creating a stream");
    stream_ = owned_.get();
  }

  Handle handle() const { return stream_; }
  Context context() const { return context_; }
  void* native_handle() const override { return stream_; }

  bool is_capturing() const override {
    const Scope scope(driver_, context_);
    int status = capture_status_none;
    driver_.check(driver_.capture_status(stream_, &status), "querying a stream");
    return status != capture_status_none;
  }

  std::shared_ptr<void> allocate(std::size_t bytes) override {
    return gpu::allocate(driver_, context_, device(), bytes);
  }

  void synchronize() override {
    const Scope scope(driver_, context_);
    const RelaxedCapture relaxed(driver_);
    driver_.check(driver_.stream_synchronize(stream_), "waiting for the work on a stream");
  }

  double time(const std::function<void()>& enqueue) override {
    Event start(driver_, context_, driver_.event_destroy);
    Event stop(driver_, context_, driver_.event_destroy);
    {
      const Scope scope(driver_, context_);
      for (Event* event : {&start, &stop})
        driver_.check(driver_.event_create(event->out(), 0), "creating an event");
    }
    // The caller's code runs in the caller's context.
    record(start);
    enqueue();
    record(stop);

    const Scope scope(driver_, context_);
    const RelaxedCapture relaxed(driver_);
    driver_.check(driver_.event_synchronize(stop.get()), "waiting for the timed work");
    float milliseconds = 0;
    driver_.check(driver_.event_elapsed(&milliseconds, start.get(), stop.get()), "reading a timer");
    return milliseconds * 1e-3;
  }

  void write(void* destination, std::span<const std::byte> source) override {
    const Scope scope(driver_, context_);
    const RelaxedCapture relaxed(driver_);
    driver_.check(driver_.copy_to_device(on_device(destination), source.data(), source.size(), stream_),
                  "copying to the GPU");
    synchronize();
  }

  void read(std::span<std::byte> destination, const void* source) override {
    const Scope scope(driver_, context_);
    const RelaxedCapture relaxed(driver_);
    driver_.check(driver_.copy_to_host(destination.data(), on_device(source), destination.size(), stream_),
                  "copying from the GPU");
    synchronize();
  }

  void fill(void* destination, std::byte value, std::size_t bytes) override {
    const Scope scope(driver_, context_);
    driver_.check(driver_.fill(on_device(destination), static_cast<unsigned char>(value), bytes, stream_),
                  "filling GPU memory");
  }

  void copy(void* destination, const void* source, std::size_t bytes) override {
    const Scope scope(driver_, context_);
    driver_.check(driver_.copy_on_device(on_device(destination), on_device(source), bytes, stream_),
                  "copying GPU memory");
  }

  std::shared_ptr<GraphBackend> capture(const std::function<void()>& enqueue) override {
    if (reinterpret_cast<std::uintptr_t>(stream_) <= 1) {
      throw InputError(fmt::format(
          "{} cannot capture its legacy default stream; capture on a Stream(device) instead", Driver::api));
    }
    {
      const Scope scope(driver_, context_);
      driver_.check(driver_.capture_begin(stream_, capture_mode_thread_local), "starting a graph capture");
    }
    recording_ = true;
    Executables launched;
    Recording graph(driver_, context_, driver_.graph_destroy);
    try {
      enqueue();
    } catch (...) {
      if (end_capture(graph, launched) != success) driver_.forget_error();
      throw;
    }
    driver_.check(end_capture(graph, launched), "ending a graph capture");
    return std::make_shared<GpuGraph>(*this, graph, std::move(launched));
  }

  /// If `capture` is running, its graph will keep `executable` loaded.
  void note_launch(const Executable& executable) {
    if (!recording_) return;
    const std::scoped_lock lock(mutex_);
    if (recording_) recorded_.insert(executable.shared_from_this());
  }

 private:
  using Scope = Driver::Scope;
  using Event = Owned<Driver, typename Driver::Event>;
  using Recording = Owned<Driver, typename Driver::Graph>;
  using Executables = std::set<std::shared_ptr<const Executable>>;

  class GpuGraph final : public GraphBackend {
   public:
    GpuGraph(const GpuStream& stream, const Recording& graph, Executables launched)
        : driver_(stream.driver_),
          device_(stream.device()),
          launched_(std::move(launched)),
          instance_(driver_, stream.context(), driver_.graph_instance_destroy) {
      const Scope scope(driver_, stream.context());
      const RelaxedCapture relaxed(driver_);
      driver_.check(driver_.graph_instantiate(instance_.out(), graph.get(), 0), "instantiating a graph");
    }

    void replay(const Stream& stream) override {
      check_stream_device(stream, device_, "the graph");
      const auto& queue = static_cast<const GpuStream&>(RuntimeAccess::backend(stream));
      const Scope scope(driver_, queue.context());
      const std::scoped_lock lock(mutex_);  // The driver does not synchronise graph objects.
      driver_.check(driver_.graph_launch(instance_.get(), queue.handle()), "replaying a graph");
    }

   private:
    const Driver& driver_;
    const DeviceBackend& device_;
    Executables launched_;
    Owned<Driver, typename Driver::GraphInstance> instance_;
    std::mutex mutex_;
  };

  static Driver::Pointer on_device(const void* address) {
    return reinterpret_cast<Driver::Pointer>(const_cast<void*>(address));
  }

  void record(Event& event) {
    const Scope scope(driver_, context_);
    driver_.check(driver_.event_record(event.get(), stream_), "recording an event");
  }

  int end_capture(Recording& graph, Executables& launched) {
    const std::scoped_lock lock(mutex_);
    recording_ = false;
    launched = std::exchange(recorded_, {});
    const Scope scope(driver_, context_);
    return driver_.capture_end(stream_, graph.out());
  }

  const Driver& driver_;
  Context context_;
  Owned<Driver, Handle> owned_;
  Handle stream_;
  std::atomic<bool> recording_ = false;
  std::mutex mutex_;
  Executables recorded_;
};

}  // namespace tilewright::detail::gpu
