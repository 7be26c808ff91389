// The rotary embedding's knobs, files, search space and cost model. The batch size is the tokens.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/common/own_files.h"
#include "tilewright/dtype.h"

namespace tilewright::kernels {

struct RopeKnobs : ListedKnobs<RopeKnobs> {
  int rows = 1;  ///< The heads of one program, over all its tokens.
  int num_warps = 4;

  std::array<Knob, 2> list() { return {Knob{"BLOCK_SIZE_M", &rows, 256, true, true}, warps_knob(num_warps)}; }
};

struct RopeShape : OwnFileShape<RopeKnobs> {
  std::int64_t q_heads = 0;
  std::int64_t k_heads = 0;
  std::int64_t nope_width = 0;
  std::int64_t pe_width = 0;
  bool shares_k_pe = false;
  bool interleaved = false;
  DType dtype = bf16;

  std::string file_name(const DeviceProperties& device) const;
  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> candidates(const DeviceProperties& device, std::int64_t m) const;

  auto operator<=>(const RopeShape&) const = default;
};

}  // namespace tilewright::kernels
