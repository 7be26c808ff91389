#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "runtime/cuda/api.h"

namespace tilewright::detail::cuda {

/// The driver's entry points.
struct Driver {
#define TILEWRIGHT_DECLARE(name, symbol, parameters) Result(*name) parameters = nullptr;
  TILEWRIGHT_CUDA_FUNCTIONS(TILEWRIGHT_DECLARE)
#undef TILEWRIGHT_DECLARE

  /// Finds every entry point with `find_symbol` and starts the driver. Throws `SystemError`.
  explicit Driver(const std::function<void*(const char*)>& find_symbol);

  /// "CUDA_ERROR_OUT_OF_MEMORY (out of memory)".
  std::string describe(Result result) const;
  /// Throws `SystemError` saying that `action` failed, unless `result` is success.
  void check(Result result, std::string_view action) const {
    if (result != success) fail(result, action);
  }
  [[noreturn]] void fail(Result result, std::string_view action) const;

  std::string version;  ///< The newest CUDA that it supports: "12.4".
};

/// Makes a context current for a scope, and then restores the thread's own.
class ContextScope {
 public:
  ContextScope(const Driver& driver, CUctx_st* context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  const Driver& driver_;
  bool pushed_ = false;
};

/// Lets this thread allocate, load and free while a stream is being captured, by it or by another thread.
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

/// Whether static destruction has begun, after which the driver may be gone.
bool process_is_exiting();

/// Gives `handle` back with `destroy`, for destructors: errors are dropped, and nothing is done at exit.
/// `context` is null for a handle that belongs to none.
template <typename Handle>
void release(const Driver& driver, CUctx_st* context, Result (*destroy)(Handle), Handle handle) noexcept {
  if (process_is_exiting()) return;
  if (context != nullptr && driver.context_push(context) != success) return;
  {
    const RelaxedCapture relaxed(driver);
    destroy(handle);
  }
  if (context != nullptr) driver.context_pop(&context);
}

/// Owns a driver handle, and releases it on destruction.
template <typename Handle>
class Owned {
 public:
  Owned(const Driver& driver, CUctx_st* context, Result (*destroy)(Handle))
      : driver_(driver), context_(context), destroy_(destroy) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { reset(); }

  Handle get() const { return handle_; }
  /// Where the creating call puts the handle.
  Handle* out() { return &handle_; }
  void reset() {
    if (handle_ != Handle{}) release(driver_, context_, destroy_, handle_);
    handle_ = {};
  }

 private:
  const Driver& driver_;
  CUctx_st* context_;
  Result (*destroy_)(Handle);
  Handle handle_{};
};

}  // namespace tilewright::detail::cuda
