#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace tilewright {

/// The batch sizes that SGLang and vLLM tune for.
constexpr std::array<std::int64_t, 18> standard_batch_sizes = {
    1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 1536, 2048, 3072, 4096};

/// The cost model is asked only about these, which bounds the variants that it can call for. Rounding up
/// keeps a batch within the tiles that it reckoned with.
inline std::int64_t standard_batch_size_for(std::int64_t m) {
  return *std::lower_bound(standard_batch_sizes.begin(), standard_batch_sizes.end() - 1, m);
}

}  // namespace tilewright
