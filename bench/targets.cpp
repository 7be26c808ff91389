// Checks and times block FP8 matmul on one Hopper GPU as the code of other targets: cp.async with mma.sync
// (sm_80 and sm_89), TMA with mma.sync (sm_90, which is Blackwell's), and its own. See docs/benchmarks.md.
#include <fmt/format.h>

#include <cstdio>

#include "runtime/cuda/device.h"
#include "tuner/measure/trials.h"
#include "tuner/operations/catalog.h"

namespace tilewright {
namespace {

void print_row(Device device, const std::string& n, const std::string& k) {
  const auto workload = tuner::library_kernel("block_fp8_matmul").workload({{"N", n}, {"K", k}});
  std::string row = fmt::format("| {} x {} | {} |", n, k, device.properties().target);
  for (const tuner::Trial& trial :
       tuner::run_trials(*workload, device,
                         {.purpose = tuner::Purpose::timing, .batch_sizes = {1, 7, 45, 200, 900, 4096}})) {
    if (trial.is_failure()) throw std::runtime_error(fmt::format("M = {}: {}", trial.m, trial.message()));
    row += fmt::format(" {:.1f} |", trial.microseconds.value());
  }
  fmt::print("{}\n", row);
}

void measure() {
  const Device gpu = Device::cuda();
  const auto& real = static_cast<detail::cuda::CudaDevice&>(RuntimeAccess::backend(gpu));
  std::vector<Device> devices;
  // Never destroyed: handles are valid for the life of the process.
  for (const char* target : {"sm_80", "sm_89", "sm_90"})
    devices.push_back(RuntimeAccess::handle(*new detail::cuda::CudaDevice(real, target)));
  devices.push_back(gpu);
  fmt::print("| N x K | Target | M = 1 | 7 | 45 | 200 | 900 | 4096 |\n|---|---|--:|--:|--:|--:|--:|--:|\n");
  for (const auto& [n, k] :
       {std::pair{"6144", "4096"}, {"5120", "25600"}, {"7168", "2048"}, {"2112", "7168"}}) {
    for (const Device device : devices) print_row(device, n, k);
  }
}

}  // namespace
}  // namespace tilewright

int main() {
  try {
    tilewright::measure();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
