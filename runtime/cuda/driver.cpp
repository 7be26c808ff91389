#include "runtime/cuda/driver.h"

#include <fmt/format.h>

#include "tilewright/error.h"

namespace tilewright::detail::cuda {

Driver::Driver(const std::function<void*(const char*)>& find_symbol) {
  // The version comes first, since it explains a missing symbol.
  get_version = reinterpret_cast<decltype(get_version)>(find_symbol("cuDriverGetVersion"));
  int number = 0;
  if (get_version == nullptr || get_version(&number) != success) {
    throw SystemError("libcuda.so.1 does not give its version, so it is a stub or is damaged");
  }
  version = fmt::format("{}.{}", number / 1000, number % 1000 / 10);
  if (number < 12000) {
    throw SystemError(
        fmt::format("the NVIDIA driver supports CUDA {}, and 12.0 or later is needed; update it", version));
  }

  const auto bind = [&]<typename Function>(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(find_symbol(symbol));
    if (function == nullptr) {
      throw SystemError(
          fmt::format("libcuda.so.1 for CUDA {} has no {}; reinstall the driver", version, symbol));
    }
  };
#define TILEWRIGHT_BIND(name, symbol, parameters) bind(name, #symbol);
  TILEWRIGHT_CUDA_FUNCTIONS(TILEWRIGHT_BIND)
#undef TILEWRIGHT_BIND
#define TILEWRIGHT_BIND(name, symbol, parameters) \
  name = reinterpret_cast<decltype(name)>(find_symbol(#symbol));
  TILEWRIGHT_CUDA_NEWER_FUNCTIONS(TILEWRIGHT_BIND)
#undef TILEWRIGHT_BIND

  check(init(0), "starting the CUDA driver");
  gpu::watch_for_exit();
}

std::string Driver::describe(Result result) const {
  const char* name = nullptr;
  const char* text = nullptr;
  if (get_error_name(result, &name) != success || get_error_string(result, &text) != success) {
    return fmt::format("CUDA error {}", result);
  }
  return fmt::format("{} ({})", name, text);
}

void Driver::fail(Result result, std::string_view action) const {
  throw SystemError(fmt::format("{} failed with {}", action, describe(result)));
}

ContextScope::ContextScope(const Driver& driver, CUctx_st* context) : driver_(driver) {
  CUctx_st* current = nullptr;
  driver.check(driver.context_current(&current), "finding the current CUDA context");
  if (current == context) return;
  driver.check(driver.context_push(context), "entering a CUDA context");
  pushed_ = true;
}

ContextScope::~ContextScope() {
  CUctx_st* popped = nullptr;
  if (pushed_) driver_.context_pop(&popped);
}

}  // namespace tilewright::detail::cuda
