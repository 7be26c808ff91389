// Lesson 6: letting an autotuner find the best knobs for a kernel of your own.
#pragma once

#include <vector>

#include "04_matmul.h"
#include "tilewright/autotuner.h"

namespace lessons {

/// The first is the default, which stays unless another is clearly faster.
inline std::vector<tw::Config> matmul_configs() {
  return {{{"rows", 64}, {"columns", 64}, {"depth", 64}, {"warps", 4}},
          {{"rows", 64}, {"columns", 128}, {"depth", 64}, {"warps", 4}},
          {{"rows", 128}, {"columns", 128}, {"depth", 64}, {"warps", 8}},
          {{"rows", 128}, {"columns", 256}, {"depth", 256}, {"warps", 8}}};  // Too large for a GPU.
}

/// The matmul of lesson 4, with its knobs left open.
inline tw::TunableCall tunable_matmul(const tw::TensorView& a, const tw::TensorView& b,
                                      const tw::TensorView& out) {
  const auto bind = [=](const tw::Config& config) {
    const auto knob = [&](const char* name) { return static_cast<int>(config.find(name).value()); };
    return matmul(a, b, out,
                  {.block_m = knob("rows"),
                   .block_n = knob("columns"),
                   .block_k = knob("depth"),
                   .num_warps = knob("warps")});
  };
  // The tuner compares what each config writes, and then puts the old content back. A tensor that the kernel
  // also reads would go under `in_place`.
  return {.bind = bind, .outputs = {out}};
}

}  // namespace lessons
