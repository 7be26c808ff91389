#include "kernels/group_quant/shape.h"

#include <fmt/format.h>

#include "kernels/operands.h"
#include "runtime/config_file.h"

namespace tilewright::kernels {

std::string GroupQuantShape::file_name(const DeviceProperties& device) const {
  return fmt::format("group_quant,K={},group_size={},device_name={},dtype={}_to_{}.json", k, group_size,
                     device_name_in_files(device.name), name_of(input), name_of(output));
}

/// The tallest tile that gives a thread at most 32 elements and leaves every processor several tiles.
GroupQuantKnobs GroupQuantShape::model_choice(const DeviceProperties& device, std::int64_t m) const {
  auto is_good = [&](std::int64_t block_m) {
    const std::int64_t elements = block_m * group_size;
    const std::int64_t tiles = ceil_div(m, block_m) * (k / group_size);
    return block_m <= 128 && elements <= 4096 &&
           (elements <= 1024 || tiles >= std::int64_t{4} * device.processors);
  };
  int block_m = 1;
  while (is_good(std::int64_t{2} * block_m)) block_m *= 2;
  return {.block_m = block_m};
}

std::vector<GroupQuantKnobs> GroupQuantShape::candidates(const DeviceProperties& device,
                                                         std::int64_t m) const {
  const std::vector<int> warp_counts =
      device.kind == DeviceKind::cpu ? std::vector{4} : std::vector{4, 8, 2, 1};
  std::vector<Knobs> candidates;
  for (int block_m = 1; block_m <= 128 && block_m < 2 * m; block_m *= 2) {
    for (int warps : warp_counts) {
      const std::int64_t per_thread = ceil_div(std::int64_t{block_m} * group_size, std::int64_t{32} * warps);
      if (per_thread <= 64 && (per_thread >= 4 || warps == 4))
        candidates.push_back({.block_m = block_m, .num_warps = warps});
    }
  }
  return candidates;
}

std::vector<GroupQuantKnobs> GroupQuantShape::neighbours(const DeviceProperties& device, std::int64_t /*m*/,
                                                         const Knobs& leader) {
  if (device.kind == DeviceKind::cpu) return {};
  return {{{}, leader.block_m, leader.num_warps, 2}, {{}, leader.block_m, leader.num_warps, 4}};
}

}  // namespace tilewright::kernels
