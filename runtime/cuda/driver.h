#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "runtime/cuda/api.h"
#include "runtime/gpu/handles.h"

namespace tilewright::detail::cuda {

class ContextScope;

/// The driver's entry points.
struct Driver {
  static constexpr std::string_view api = "CUDA";
  using Context = CUctx_st*;
  using Scope = ContextScope;
  using Pointer = DevicePointer;
  using StreamHandle = CUstream_st*;
  using Event = CUevent_st*;
  using Graph = CUgraph_st*;
  using GraphInstance = CUgraphExec_st*;

#define TILEWRIGHT_DECLARE(name, symbol, parameters) Result(*name) parameters = nullptr;
  TILEWRIGHT_CUDA_FUNCTIONS(TILEWRIGHT_DECLARE)
  TILEWRIGHT_CUDA_NEWER_FUNCTIONS(TILEWRIGHT_DECLARE)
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
  /// The driver API keeps no last error.
  void forget_error() const {}
  /// `context` is null for a handle that belongs to none.
  template <typename Action>
  void enter_to_release(Context context, Action action) const {
    if (context != nullptr && context_push(context) != success) return;
    action();
    if (context != nullptr) context_pop(&context);
  }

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

using RelaxedCapture = gpu::RelaxedCapture<Driver>;
template <typename Handle>
using Owned = gpu::Owned<Driver, Handle>;

}  // namespace tilewright::detail::cuda
