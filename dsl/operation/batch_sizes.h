#pragma once

#include <array>
#include <cstdint>

namespace tilewright {

/// The batch sizes that SGLang and vLLM tune for.
constexpr std::array<std::int64_t, 18> standard_batch_sizes = {
    1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 1536, 2048, 3072, 4096};

}  // namespace tilewright
