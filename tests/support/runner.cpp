#include "tests/support/runner.h"

#include <cstdlib>

#include "runtime/cuda/ptxas.h"
#include "tests/support/device.h"
#include "tests/support/environment.h"

namespace tilewright::testing {

std::string missing_requirement(const std::vector<std::string>& tags) {
  for (const std::string& tag : tags) {
    if (tag == "gpu" && !is_real_gpu(device())) return "a real GPU, named by TILEWRIGHT_TEST_DEVICE";
    if (tag == "nvidia" && device().properties().kind != DeviceKind::cuda) return "an NVIDIA GPU";
    if (tag == "ptxas" && !detail::cuda::find_ptxas()) return "ptxas";
    if (tag == "upstream-configs" && std::getenv("TILEWRIGHT_TEST_UPSTREAM_CONFIGS") == nullptr)
      return "SGLang's and vLLM's config files, in a folder named by TILEWRIGHT_TEST_UPSTREAM_CONFIGS";
    if (tag == "not-built") return "a header that was missing when the tests were built";
  }
  return {};
}

int with_private_cache(const std::function<int()>& run) {
  const TemporaryDirectory cache;
  const ScopedVariable variable("TILEWRIGHT_CACHE_DIR", cache.path());
  return run();
}

}  // namespace tilewright::testing
