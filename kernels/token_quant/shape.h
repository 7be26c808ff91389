// The per-token quantiser's knobs, files, search space and cost model.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/own_files.h"
#include "tilewright/call.h"

namespace tilewright::kernels {

struct TokenQuantKnobs : ListedKnobs<TokenQuantKnobs> {
  int block_m = 0;
  int block_k = 0;
  int num_warps = 4;
  int num_stages = 1;

  std::array<Knob, 4> list() {
    return {Knob{"BLOCK_SIZE_M", &block_m, 1024, true}, Knob{"BLOCK_SIZE_K", &block_k, 65536, true},
            warps_knob(num_warps), stages_knob(num_stages)};
  }
  LaunchOptions launch_options() const { return {.num_warps = num_warps, .num_stages = num_stages}; }
};

struct TokenQuantShape : OwnFileShape<TokenQuantKnobs> {
  std::int64_t k = 0;
  DType input = bf16;
  DType output = i8;

  std::string file_name(const DeviceProperties& device) const;
  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> candidates(const DeviceProperties& device, std::int64_t m) const;

  auto operator<=>(const TokenQuantShape&) const = default;
};

}  // namespace tilewright::kernels
