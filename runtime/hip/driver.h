#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "runtime/hip/api.h"

namespace tilewright::detail::hip {

class DeviceScope;

/// The entry points of libamdhip64.
struct Driver {
  static constexpr std::string_view api = "HIP";
  using Context = int;  ///< A device's index.
  using Scope = DeviceScope;
  using Pointer = void*;
  using StreamHandle = ihipStream_t*;
  using Event = ihipEvent_t*;
  using Graph = ihipGraph*;
  using GraphInstance = hipGraphExec*;

#define TILEWRIGHT_DECLARE(name, symbol, parameters) Result(*name) parameters = nullptr;
  TILEWRIGHT_HIP_FUNCTIONS(TILEWRIGHT_DECLARE)
#undef TILEWRIGHT_DECLARE
  ErrorText* error_name = nullptr;
  ErrorText* error_string = nullptr;

  /// Finds every entry point with `find_symbol`. `library` is for messages. Throws `SystemError`.
  Driver(const std::string& library, const std::function<void*(const char*)>& find_symbol);

  /// Throws `SystemError` saying that `action` failed, unless `result` is success.
  void check(Result result, std::string_view action) const {
    if (result != success) fail(result, action);
  }
  [[noreturn]] void fail(Result result, std::string_view action) const;
  /// HIP keeps a thread's last error, which the host program would take for one of its own.
  void forget_error() const { take_last_error(); }
  /// A handle knows its device, so none needs to be current.
  template <typename Action>
  void enter_to_release(Context /*device*/, Action action) const {
    action();
  }

  std::string version;  ///< "6.3"
};

/// Makes a device current for a scope, and then restores the thread's own.
class DeviceScope {
 public:
  DeviceScope(const Driver& driver, int device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  const Driver& driver_;
  int device_;
  int previous_ = 0;
};

}  // namespace tilewright::detail::hip
