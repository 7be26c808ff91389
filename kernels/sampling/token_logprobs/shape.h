// The knobs, files, search space and cost model of token_logprobs.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/common/own_files.h"
#include "tilewright/dtype.h"

namespace tilewright::kernels {

constexpr int least_logit_chunk = 1024;
constexpr int greatest_logit_chunk = 32768;

struct LogprobsKnobs : ListedKnobs<LogprobsKnobs> {
  int chunk = least_logit_chunk;  ///< The logits of one program of the first launch.
  int num_warps = 4;
  int finish_warps = 4;

  std::array<Knob, 3> list() {
    return {Knob{"BLOCK_SIZE_N", &chunk, greatest_logit_chunk, true, true}, warps_knob(num_warps),
            Knob{"finish_warps", &finish_warps, 16, true, true}};
  }
};

struct LogprobsShape : OwnFileShape<LogprobsKnobs> {
  std::int64_t vocabulary = 0;
  int top = 0;  ///< As `rounded_top` gives it.
  DType dtype = f32;

  /// Values of k share a variant: 0, or a power of two from 8.
  static int rounded_top(std::int64_t k);

  std::string file_name(const DeviceProperties& device) const;
  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> candidates(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> neighbours(const DeviceProperties& device, std::int64_t m, const Knobs& leader) const;

  auto operator<=>(const LogprobsShape&) const = default;
};

}  // namespace tilewright::kernels
