#include "tests/simulator/fault.h"

namespace tilewright::simulator {

void throw_fault(fmt::string_view format, fmt::format_args arguments) {
  throw Fault(fmt::vformat(format, arguments));
}

}  // namespace tilewright::simulator
