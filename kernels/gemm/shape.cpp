#include "kernels/gemm/shape.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "dsl/operation/knobs.h"
#include "kernels/common/fitting.h"
#include "kernels/gemm/amd.h"
#include "kernels/gemm/cost_model.h"
#include "kernels/gemm/hopper.h"
#include "kernels/gemm/hopper_model.h"
#include "runtime/config/file.h"
#include "tilewright/error.h"

namespace tilewright::kernels {
namespace {

constexpr int max_split = 8;
constexpr int max_tile_extent = 1024;

/// Upstream's knobs come first, in its order.
std::array<Knob, 10> knobs_of(MatmulKnobs& knobs) {
  MatmulTiling& tiling = knobs.tiling;
  return {Knob{"BLOCK_SIZE_M", &tiling.block_m, max_tile_extent, true},
          Knob{"BLOCK_SIZE_N", &tiling.block_n, max_tile_extent, true},
          Knob{"BLOCK_SIZE_K", &tiling.block_k, max_tile_extent, true},
          Knob{"GROUP_SIZE_M", &tiling.group_m, 1024, true},
          warps_knob(knobs.num_warps),
          stages_knob(knobs.num_stages),
          Knob{"unroll", &tiling.unroll, 16},
          Knob{"split_k", &tiling.split_k, max_split},
          Knob{"cluster_m", &tiling.cluster_m, 8},
          Knob{"cluster_n", &tiling.cluster_n, 8}};
}
constexpr int upstream_knob_count = 6;

bool is_upstream_extent(int extent) {
  return extent >= 16 && extent <= 256 && std::has_single_bit(static_cast<unsigned>(extent));
}

}  // namespace

Config with_own_split(const Config& entry) {
  Config own;
  for (const auto& [name, value] : entry) {
    if (name != "SPLIT_K") {
      own.set(name, value);
    } else if (value < 1) {
      throw InputError(fmt::format("\"SPLIT_K\" is {}, but must be at least 1", value));
    } else if (!entry.find("split_k")) {
      own.set("split_k", std::min<std::int64_t>(value, max_split));
    }
  }
  return own;
}

MatmulKnobs MatmulKnobs::from_entry(const Config& entry) {
  MatmulKnobs knobs;
  set_knobs_from_entry(knobs_of(knobs), with_own_split(entry));
  knobs.amd.set(entry);
  return knobs;
}

Config MatmulKnobs::to_config() const {
  MatmulKnobs copy = *this;
  return amd.added_to(knobs_to_config(knobs_of(copy)));
}

bool MatmulShape::is_known_upstream() const { return is_upstream_extent(scale_k); }

std::string MatmulShape::file_name(const DeviceProperties& device) const {
  const std::string place = fmt::format("N={},K={},device_name={}", n, k, device_name_in_files(device.name));
  if (!is_scaled() && input == i8) return fmt::format("int8_scaled_matmul,{}.json", place);
  if (!is_scaled()) return fmt::format("matmul,{},dtype={}.json", place, name_of(input));
  const char* format = input == i8 ? "int8" : "fp8";
  return fmt::format("{}{},dtype={}_w8a8,block_shape=[{}, {}].json",
                     is_known_upstream() ? "" : fmt::format("block_{}_matmul,", format), place, format,
                     scale_n, scale_k);
}

std::optional<Config> MatmulShape::portable_entry(const Knobs& knobs) const {
  if (!is_known_upstream()) return knobs.to_config();
  const MatmulTiling& tiling = knobs.tiling;
  // Any other BLOCK_SIZE_K gives wrong numbers, or is changed, in some release of SGLang.
  const bool is_portable = is_upstream_extent(tiling.block_m) && is_upstream_extent(tiling.block_n) &&
                           tiling.block_k == scale_k && tiling.unroll == 1 && tiling.blocks() == 1 &&
                           (knobs.num_warps == 4 || knobs.num_warps == 8) &&
                           knobs.num_stages <= max_upstream_stages;
  if (!is_portable) return std::nullopt;
  Knobs copy = knobs;
  const auto all = knobs_of(copy);
  return knobs.amd.added_to(knobs_to_config(std::span(all).first(upstream_knob_count)));
}

MatmulKnobs MatmulShape::overridden(const DeviceProperties& device, Knobs knobs, const Config& given) const {
  const Config overrides = with_own_split(given);
  // How the model shares a program among blocks suits only its own tile.
  const auto is_given = [&](const char* name) { return overrides.find(name).has_value(); };
  if (std::ranges::any_of(std::array{"BLOCK_SIZE_M", "BLOCK_SIZE_N", "split_k", "cluster_m", "cluster_n"},
                          is_given))
    knobs.tiling.split_k = knobs.tiling.cluster_m = knobs.tiling.cluster_n = knobs.tiling.unroll = 1;
  set_knobs(knobs_of(knobs), overrides);
  if (device.kind == DeviceKind::hip) knobs.amd.set(overrides);
  if (device.kind == DeviceKind::cuda && !overrides.find("num_stages")) {
    knobs.num_stages = multiplies_in_warp_groups(device)
                           ? hopper::stages_that_fit(*this, device, knobs)
                           : std::clamp(stages_that_fit(*this, device, knobs.tiling), 1, knobs.num_stages);
  }
  return knobs;
}

std::optional<MatmulKnobs> MatmulShape::fitted(const DeviceProperties& device, const Knobs& knobs) const {
  if (device.kind == DeviceKind::hip)
    return amd::fits(*this, device, knobs.tiling) ? std::optional(knobs) : std::nullopt;
  if (!multiplies_in_warp_groups(device)) {
    const auto [rows, columns] =
        padded_tile(device, knobs.tiling.block_m, knobs.tiling.block_n, knobs.num_warps);
    constexpr int mbarriers = 512;
    const int scales = is_scaled() ? 4 * (rows + 32) : 0;
    const int channels = input == i8 && !is_scaled() ? 8 * (rows + (2 * columns)) : 0;
    const int stage = ((rows + columns) * knobs.tiling.block_k * size_in_bytes(input)) + scales;
    return with_stages_at_most(device, knobs, (device.shared_bytes - mbarriers - channels) / stage);
  }
  // The compiler stages the output only if there is room.
  const int room = device.shared_bytes + hopper::staged_output_bytes(*this, knobs);
  Knobs fewer = knobs;
  while (fewer.num_stages > 0 && hopper::shared_bytes(*this, fewer) > room) --fewer.num_stages;
  return with_stages_at_most(device, knobs, fewer.num_stages);
}

}  // namespace tilewright::kernels
