#include "tests/support/device.h"

#include <cstdlib>

namespace tilewright::testing {

Device device() {
  static const Device chosen = [] {
    const char* name = std::getenv("TILEWRIGHT_TEST_DEVICE");
    return name == nullptr || *name == '\0' ? Device::cpu() : Device::parse(name);
  }();
  return chosen;
}

}  // namespace tilewright::testing
