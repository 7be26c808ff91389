#include "runtime/hip/driver.h"

#include <fmt/format.h>

#include "tilewright/error.h"

namespace tilewright::detail::hip {

Driver::Driver(const std::string& library, const std::function<void*(const char*)>& find_symbol) {
  const auto bind = [&]<typename Function>(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(find_symbol(symbol));
    if (function == nullptr) {
      throw SystemError(fmt::format(
          "{} has no {}, so it is not that of ROCm 6 or later; install ROCm 6.1 or later", library, symbol));
    }
  };
#define TILEWRIGHT_BIND(name, symbol, parameters) bind(name, #symbol);
  TILEWRIGHT_HIP_FUNCTIONS(TILEWRIGHT_BIND)
#undef TILEWRIGHT_BIND
  bind(error_name, "hipGetErrorName");
  bind(error_string, "hipGetErrorString");

  int number = 0;
  // Some releases will not say without a GPU.
  const bool is_known = get_version(&number) == success;
  version = is_known ? fmt::format("{}.{}", number / 10'000'000, number / 100'000 % 100) : "6 or later";
  // Its loader rejects hidden_dynamic_lds_size, an argument of every kernel that uses LDS.
  if (is_known && number < 60'100'000)
    throw SystemError(fmt::format("{} is HIP {}, which cannot load our kernels; install ROCm 6.1 or later",
                                  library, version));
}

void Driver::fail(Result result, std::string_view action) const {
  forget_error();
  throw SystemError(fmt::format("{} failed with {} ({})", action, error_name(result), error_string(result)));
}

DeviceScope::DeviceScope(const Driver& driver, int device) : driver_(driver), device_(device) {
  driver.check(driver.device_current(&previous_), "finding the current HIP device");
  if (previous_ != device) driver.check(driver.device_choose(device), "choosing a HIP device");
}

DeviceScope::~DeviceScope() {
  if (previous_ != device_) driver_.device_choose(previous_);
}

}  // namespace tilewright::detail::hip
