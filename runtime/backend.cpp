#include "runtime/backend.h"

#include <fmt/format.h>

#include "tilewright/error.h"

namespace tilewright::detail {

std::shared_ptr<void> StreamBackend::allocate(std::size_t bytes) { return device_.allocate(bytes); }

void check_stream_device(const Stream& stream, const DeviceBackend& device, std::string_view subject) {
  if (&RuntimeAccess::backend(stream).device() == &device) return;
  throw InputError(fmt::format("{0} is on {1}, but the stream is on {2}; use a stream on {1}", subject,
                               RuntimeAccess::handle(const_cast<DeviceBackend&>(device)).id(),
                               stream.device().id()));
}

void check_launch(const Stream& stream, const DeviceBackend& device, const std::string& kernel,
                  const compiler::LaunchInfo& launch, const GridSize& grid, std::size_t argument_count) {
  check_stream_device(stream, device, kernel);
  if (argument_count != static_cast<std::size_t>(launch.argument_count)) {
    throw InternalError(fmt::format("{} takes {} argument slots, but was launched with {}", kernel,
                                    launch.argument_count, argument_count));
  }
  if (grid[0] < 1 || grid[1] < 1 || grid[2] < 1) {
    throw InputError(fmt::format("{}: the grid is {}x{}x{}, but every axis must be at least 1", kernel,
                                 grid[0], grid[1], grid[2]));
  }
}

void remark_on_spills(int spilled_bytes, std::vector<std::string>& remarks) {
  if (spilled_bytes <= 0) return;
  remarks.push_back(fmt::format(
      "each thread spills {} B of registers to memory; use smaller tiles, more warps or less unrolling",
      spilled_bytes));
}

}  // namespace tilewright::detail
