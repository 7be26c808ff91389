#include "kernels/moe/shape.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "dsl/operation/knobs.h"
#include "kernels/common/fitting.h"
#include "runtime/config/file.h"

namespace tilewright::kernels {
namespace {

constexpr int max_tile_extent = 1024;
constexpr int upstream_knob_count = 6;

std::array<Knob, 15> knobs_of(MoeKnobs& knobs) {
  auto& [up, down] = knobs;
  return {Knob{"BLOCK_SIZE_M", &up.tiling.block_m, max_tile_extent, true},
          Knob{"BLOCK_SIZE_N", &up.tiling.block_n, max_tile_extent, true},
          Knob{"BLOCK_SIZE_K", &up.tiling.block_k, max_tile_extent, true},
          Knob{"GROUP_SIZE_M", &up.tiling.group_m, 1024, true},
          warps_knob(up.num_warps),
          stages_knob(up.num_stages),
          Knob{"unroll", &up.tiling.unroll, 16},
          Knob{"split_k", &up.tiling.split_k, 8},
          Knob{"down_block_m", &down.tiling.block_m, max_tile_extent},
          Knob{"down_block_n", &down.tiling.block_n, max_tile_extent},
          Knob{"down_block_k", &down.tiling.block_k, max_tile_extent},
          Knob{"down_warps", &down.num_warps, 16, false, true},
          Knob{"down_stages", &down.num_stages, 32},
          Knob{"down_unroll", &down.tiling.unroll, 16},
          Knob{"down_split_k", &down.tiling.split_k, 8}};
}

/// Sets what `config` names. The second product follows the first in whatever is named only for that.
void set_both(MoeKnobs& knobs, const Config& config) {
  auto& [up, down] = knobs;
  set_knobs(knobs_of(knobs), config);
  if (config.find("BLOCK_SIZE_M")) down.tiling.block_m = up.tiling.block_m;
  if (config.find("BLOCK_SIZE_N")) down.tiling.block_n = up.tiling.block_n;
  if (config.find("BLOCK_SIZE_K")) down.tiling.block_k = up.tiling.block_k;
  if (config.find("num_warps")) down.num_warps = up.num_warps;
  if (config.find("num_stages")) down.num_stages = up.num_stages;
  set_knobs(knobs_of(knobs), config);
  down.tiling.group_m = up.tiling.group_m;
}

/// The second product of the unsorted form takes all of a token's experts as the rows of a tile.
MatmulTiling tiling_of(const MoeShape& shape, const MoeKnobs& knobs, bool is_up) {
  MatmulTiling tiling = (is_up ? knobs.up : knobs.down).tiling;
  if (!is_up && !knobs.sorts()) tiling.block_m = shape.top_k;
  return tiling;
}

void cut_stages(const MoeShape& shape, const DeviceProperties& device, MoeKnobs& knobs, bool is_up) {
  if (device.kind != DeviceKind::cuda) return;
  MatmulKnobs& product = is_up ? knobs.up : knobs.down;
  const MatmulTiling tiling = tiling_of(shape, knobs, is_up);
  product.num_stages = std::clamp(shape.stages_that_fit(device, tiling, is_up, 1), 1, product.num_stages);
}

bool is_upstream_extent(int extent) {
  return extent >= 16 && extent <= 256 && std::has_single_bit(static_cast<unsigned>(extent));
}

}  // namespace

MoeKnobs MoeKnobs::from_entry(const Config& entry) {
  MoeKnobs knobs;
  const Config own = with_own_split(entry);
  set_knobs_from_entry(knobs_of(knobs), own);
  set_both(knobs, own);
  knobs.up.amd.set(entry);
  knobs.down.amd = knobs.up.amd;
  return knobs;
}

Config MoeKnobs::to_config() const {
  MoeKnobs copy = *this;
  return up.amd.added_to(knobs_to_config(knobs_of(copy)));
}

std::string MoeShape::file_name(const DeviceProperties& device) const {
  std::string name = fmt::format("E={},N={},device_name={}", experts, n, device_name_in_files(device.name));
  if (scaling.kind == MoeScaling::Kind::none) return name + ".json";
  name += weights == i8 ? ",dtype=int8_w8a8" : ",dtype=fp8_w8a8";
  if (scaling.kind == MoeScaling::Kind::channel) return name + ",per_channel_quant=True.json";
  return name + fmt::format(",block_shape=[{}, {}].json", scaling.block_n, scaling.block_k);
}

std::optional<Config> MoeShape::portable_entry(const Knobs& knobs) const {
  const MatmulTiling& tiling = knobs.up.tiling;
  Knobs copy = knobs;
  const auto all = knobs_of(copy);
  const Config entry = knobs.up.amd.added_to(knobs_to_config(std::span(all).first(upstream_knob_count)));
  // SGLang takes one scale for a step, whatever its length. No engine has blocks of another size.
  const bool suits_scales = !is_upstream_extent(scaling.block_k) || tiling.block_k == scaling.block_k;
  const bool is_portable = is_upstream_extent(tiling.block_m) && is_upstream_extent(tiling.block_n) &&
                           is_upstream_extent(tiling.block_k) && suits_scales &&
                           knobs.up.num_stages <= max_upstream_stages && Knobs::from_entry(entry) == knobs;
  return is_portable ? std::optional(entry) : std::nullopt;
}

MoeKnobs MoeShape::overridden(const DeviceProperties& device, Knobs knobs, const Config& overrides) const {
  if (overrides.begin() == overrides.end()) return knobs;
  auto& [up, down] = knobs;
  // How the model shares a program among blocks suits only its own tile.
  if (overrides.find("BLOCK_SIZE_M") || overrides.find("BLOCK_SIZE_N"))
    up.tiling.split_k = up.tiling.unroll = down.tiling.split_k = down.tiling.unroll = 1;
  set_both(knobs, with_own_split(overrides));
  if (device.kind == DeviceKind::hip) up.amd.set(overrides);
  down.amd = up.amd;
  if (overrides.find("num_stages")) return knobs;
  cut_stages(*this, device, knobs, true);
  if (!overrides.find("down_stages")) cut_stages(*this, device, knobs, false);
  return knobs;
}

std::optional<MoeKnobs> MoeShape::fitted(const DeviceProperties& device, const Knobs& knobs) const {
  const auto fit = [&](bool is_up) -> std::optional<MatmulKnobs> {
    const MatmulKnobs& product = is_up ? knobs.up : knobs.down;
    const MatmulTiling tiling = tiling_of(*this, knobs, is_up);
    // The first product is two dots, of half the width each.
    const int dots = is_up ? 2 : 1;
    const auto [rows, columns] =
        padded_tile(device, tiling.block_m, tiling.block_n / dots, product.num_warps);
    const int operands = (rows + (dots * columns)) * step_bytes(tiling);
    if (device.kind == DeviceKind::hip)
      return with_stages_at_most(device, product, device.shared_bytes / operands);
    constexpr int mbarriers = 2048;
    const int received_sums = (tiling.split_k - 1) * 4 * std::max(tiling.block_m, 8) * tiling.block_n;
    const int most = (device.shared_bytes - mbarriers - received_sums) / (operands + (4 * rows) + 128);
    // Room to stage the output is worth more than a third stage, but not more than a second.
    return with_stages_at_most(device, product,
                               std::min(most, std::max(stages_that_fit(device, tiling, is_up, 1), 2)));
  };
  const std::optional<MatmulKnobs> up = fit(true), down = fit(false);
  return up && down ? std::optional(Knobs{*up, *down}) : std::nullopt;
}

}  // namespace tilewright::kernels
