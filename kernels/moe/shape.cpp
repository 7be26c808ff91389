#include "kernels/moe/shape.h"

#include <algorithm>

#include "kernels/common/fitting.h"

namespace tilewright::kernels {
namespace {

/// The second product of the unsorted form takes all of a token's experts as the rows of a tile.
MatmulTiling tiling_of(const MoeShape& shape, const MoeKnobs& knobs, bool is_up) {
  MatmulTiling tiling = (is_up ? knobs.up : knobs.down).tiling;
  if (!is_up && !knobs.sorts()) tiling.block_m = shape.top_k;
  return tiling;
}

void cut_stages(const MoeShape& shape, const DeviceProperties& device, MoeKnobs& knobs, bool is_up) {
  if (device.kind != DeviceKind::cuda) return;
  MatmulKnobs& product = is_up ? knobs.up : knobs.down;
  const DotLoop loop = shape.loop(tiling_of(shape, knobs, is_up), product.num_warps, is_up);
  product.num_stages = std::clamp(loop.stages_that_fit(device), 1, product.num_stages);
}

}  // namespace

Config spelled_out_for_moe(const Config& given) {
  Config config = with_own_sharing(given, {"BLOCK_SIZE_M", "BLOCK_SIZE_N"},
                                   {"split_k", "unroll", "down_split_k", "down_unroll"});
  for (const auto& [first, second] : {std::pair{"BLOCK_SIZE_M", "down_block_m"},
                                      {"BLOCK_SIZE_N", "down_block_n"},
                                      {"BLOCK_SIZE_K", "down_block_k"},
                                      {"num_warps", "down_warps"},
                                      {"num_stages", "down_stages"}}) {
    if (const auto value = config.find(first)) config.set(second, config.find(second).value_or(*value));
  }
  return config;
}

std::optional<Config> MoeShape::portable_entry(const Knobs& knobs) const {
  if (scaling.packed) return as_config(knobs);  // No engine reads those files.
  // SGLang takes one scale for a step, whatever its length. No engine has blocks of another size.
  const bool suits_scales =
      !is_upstream_extent(scaling.block_k) || knobs.up.tiling.block_k == scaling.block_k;
  return suits_scales && knobs.up == knobs.down ? knobs.up.upstream_entry() : std::nullopt;
}

MoeKnobs MoeShape::with_usual_stages(const DeviceProperties& device, Knobs knobs) const {
  cut_stages(*this, device, knobs, true);
  cut_stages(*this, device, knobs, false);
  return knobs;
}

std::optional<MoeKnobs> MoeShape::fitted(const DeviceProperties& device, const Knobs& knobs) const {
  const auto fit = [&](bool is_up) -> std::optional<MatmulKnobs> {
    const MatmulKnobs& product = is_up ? knobs.up : knobs.down;
    DotLoop dots = loop(tiling_of(*this, knobs, is_up), product.num_warps, is_up);
    const int beside_output = dots.stages_that_fit(device);
    dots.output_bytes = 0;
    // Room to stage the output is worth more than a third stage, but not more than a second.
    return with_stages_at_most(device, product,
                               std::min(dots.stages_that_fit(device), std::max(beside_output, 2)));
  };
  const std::optional<MatmulKnobs> up = fit(true), down = fit(false);
  return up && down ? std::optional(Knobs{*up, *down}) : std::nullopt;
}

}  // namespace tilewright::kernels
