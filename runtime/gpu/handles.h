// HIP follows CUDA's driver API call for call, so what is in this folder serves both.
//
// A `Driver` has the entry points under our names, `check`, `forget_error`, and:
// - `api`, its name in messages;
// - `Context`, what must be current for a call, and `Scope`, which makes it so;
// - `enter_to_release(context, action)`, which does the same but never throws;
// - the types `Pointer`, `StreamHandle`, `Event`, `Graph` and `GraphInstance`.
#pragma once

namespace tilewright::detail::gpu {

// The vendors agree on these.
constexpr int success = 0;
constexpr int error_out_of_memory = 2;
constexpr int stream_non_blocking = 1;
constexpr int capture_status_none = 0;
constexpr int capture_mode_thread_local = 1;
constexpr int capture_mode_relaxed = 2;

/// Whether static destruction has begun, after which a driver may be gone.
bool process_is_exiting();
/// For an exit from another thread. Call it once a driver has started, so that it runs before that driver's
/// own handlers.
void watch_for_exit();

/// Lets this thread allocate, load and free while a stream is being captured, by it or by another thread.
template <typename Driver>
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Driver& driver)
      : driver_(driver), exchanged_(driver.capture_mode_exchange(&mode_) == success) {}
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() {
    if (exchanged_) driver_.capture_mode_exchange(&mode_);
  }

 private:
  const Driver& driver_;
  int mode_ = capture_mode_relaxed;
  bool exchanged_;
};

/// Owns a driver handle. When it is given back, errors are dropped, and at exit nothing is done.
template <typename Driver, typename Handle>
class Owned {
 public:
  Owned(const Driver& driver, Driver::Context context, int (*destroy)(Handle))
      : driver_(driver), context_(context), destroy_(destroy) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { reset(); }

  Handle get() const { return handle_; }
  /// Where the creating call puts the handle.
  Handle* out() { return &handle_; }
  void reset() noexcept {
    if (handle_ != Handle{} && !process_is_exiting()) {
      driver_.enter_to_release(context_, [this] {
        const RelaxedCapture relaxed(driver_);
        destroy_(handle_);
      });
    }
    handle_ = {};
  }

 private:
  const Driver& driver_;
  Driver::Context context_;
  int (*destroy_)(Handle);
  Handle handle_{};
};

}  // namespace tilewright::detail::gpu
