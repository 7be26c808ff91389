#include "kernels/gemm/shape.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "kernels/common/fitting.h"
#include "kernels/gemm/amd.h"
#include "kernels/gemm/cost_model.h"
#include "kernels/gemm/hopper.h"
#include "kernels/gemm/hopper_model.h"
#include "tilewright/error.h"

namespace tilewright::kernels {

bool is_upstream_extent(int extent) {
  return extent >= 16 && extent <= 256 && std::has_single_bit(static_cast<unsigned>(extent));
}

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

void reset_if_changed(Config& config, std::initializer_list<std::string_view> causes,
                      std::initializer_list<std::string_view> knobs) {
  if (std::ranges::none_of(causes, [&](std::string_view name) { return config.find(name).has_value(); }))
    return;
  for (const std::string_view knob : knobs) config.set(knob, config.find(knob).value_or(1));
}

OperationDescription as_matmul(MatmulShape (*shape_of)(const Sizes&), OperationDescription description) {
  description.symbols = {{"N", 512, "columns of the output"}, {"K", 256, "columns of the activations"}};
  description.flops = "2 * M * N * K";
  description.spelled_out = [](const Config& given) {
    Config config = with_own_split(given);
    // How the model shares a program among blocks suits only its own tile.
    reset_if_changed(config, {"BLOCK_SIZE_M", "BLOCK_SIZE_N", "split_k", "cluster_m", "cluster_n"},
                     {"split_k", "cluster_m", "cluster_n", "unroll"});
    return config;
  };
  return planned(shape_of, std::move(description));
}

Config MatmulKnobs::upstream_entry() const {
  return as_config(*this, [](std::string_view name) {
    return name != "unroll" && name != "split_k" && !name.starts_with("cluster_");
  });
}

bool MatmulShape::is_known_upstream() const { return is_upstream_extent(scale_k); }

std::optional<Config> MatmulShape::portable_entry(const Knobs& knobs) const {
  if (!is_known_upstream()) return as_config(knobs);
  const MatmulTiling& tiling = knobs.tiling;
  // Any other BLOCK_SIZE_K gives wrong numbers, or is changed, in some release of SGLang.
  const bool is_portable = is_upstream_extent(tiling.block_m) && is_upstream_extent(tiling.block_n) &&
                           tiling.block_k == scale_k && tiling.unroll == 1 && tiling.blocks() == 1 &&
                           (knobs.num_warps == 4 || knobs.num_warps == 8) &&
                           knobs.num_stages <= max_upstream_stages;
  return is_portable ? std::optional(knobs.upstream_entry()) : std::nullopt;
}

MatmulKnobs MatmulShape::with_usual_stages(const DeviceProperties& device, Knobs knobs) const {
  if (device.kind != DeviceKind::cuda) return knobs;
  knobs.num_stages = multiplies_in_warp_groups(device)
                         ? hopper::stages_that_fit(*this, device, knobs)
                         : std::clamp(stages_that_fit(*this, device, knobs.tiling), 1, knobs.num_stages);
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
