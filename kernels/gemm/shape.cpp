#include "kernels/gemm/shape.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "kernels/common/fitting.h"
#include "kernels/gemm/cost_model.h"
#include "tilewright/error.h"

namespace tilewright::kernels {

bool is_upstream_extent(int extent) {
  return extent >= 16 && extent <= 256 && std::has_single_bit(static_cast<unsigned>(extent));
}

Config with_own_sharing(const Config& given, std::initializer_list<std::string_view> causes,
                        std::initializer_list<std::string_view> sharing) {
  Config own;
  for (const auto& [name, value] : given) {
    if (name != "SPLIT_K") {
      own.set(name, value);
    } else if (value < 1) {
      throw InputError(fmt::format("\"SPLIT_K\" is {}, but must be at least 1", value));
    } else if (!given.find("split_k")) {
      own.set("split_k", std::min<std::int64_t>(value, max_split));
    }
  }
  if (std::ranges::any_of(causes, [&](std::string_view name) { return own.find(name).has_value(); })) {
    for (const std::string_view knob : sharing) own.set(knob, own.find(knob).value_or(1));
  }
  return own;
}

OperationDescription with_matmul_flags(OperationDescription description) {
  description.symbols = {{"N", 512, "columns of the output"}, {"K", 256, "columns of the activations"}};
  description.flops = "2 * M * N * K";
  description.spelled_out = [](const Config& given) {
    return with_own_sharing(
        given, {"BLOCK_SIZE_M", "BLOCK_SIZE_N", "split_k", "cluster_m", "cluster_n", "last_wave_split"},
        {"split_k", "cluster_m", "cluster_n", "last_wave_split", "unroll"});
  };
  return description;
}

OperationDescription as_matmul(MatmulShape (*shape_of)(const Sizes&), OperationDescription description) {
  return planned(shape_of, with_matmul_flags(std::move(description)));
}

std::optional<Config> MatmulKnobs::upstream_entry() const {
  if (!is_upstream_extent(tiling.block_m) || !is_upstream_extent(tiling.block_n) ||
      !is_upstream_extent(tiling.block_k) || tiling.unroll != 1 || tiling.blocks() != 1 ||
      tiling.last_wave_split != 1 || num_stages > max_upstream_stages)
    return std::nullopt;
  return as_config(*this, [](std::string_view name) {
    return name != "unroll" && name != "split_k" && name != "last_wave_split" &&
           !name.starts_with("cluster_");
  });
}

std::optional<Config> MatmulShape::portable_entry(const Knobs& knobs) const {
  if (!is_known_upstream()) return as_config(knobs);
  // Any other BLOCK_SIZE_K gives wrong numbers, or is changed, in some release of SGLang.
  const bool is_portable = knobs.tiling.block_k == scale_k && (knobs.num_warps == 4 || knobs.num_warps == 8);
  return is_portable ? knobs.upstream_entry() : std::nullopt;
}

int MatmulShape::scale_runs(const MatmulTiling& tiling) const {
  return is_scaled() ? tiling.block_n / std::gcd(tiling.block_n, scale_n) : 0;
}

DotLoop MatmulShape::loop(const DeviceProperties& device, const Knobs& knobs) const {
  const MatmulTiling& tiling = knobs.tiling;
  // Each channel's scale and bias are fetched ahead too, two tiles at a time.
  const int channel_bytes = has_channel_scales ? 2 * 4 * (tiling.block_m + 2 * tiling.block_n) : 0;
  return {.rows = tiling.block_m,
          .columns = tiling.block_n,
          .step_bytes = tiling.block_k * size_in_bytes(input),
          .num_warps = knobs.num_warps,
          .split = tiling.split_k,
          .scales = is_scaled() ? tiling.block_m + scale_runs(tiling) : 0,
          .held_bytes = channel_bytes,
          .output_bytes = multiplies_in_warp_groups(device)
                              ? tiling.block_m * tiling.block_n * size_in_bytes(output)
                              : 0};
}

MatmulKnobs MatmulShape::with_usual_stages(const DeviceProperties& device, Knobs knobs) const {
  if (device.kind == DeviceKind::cuda)
    knobs.num_stages = std::clamp(loop(device, knobs).stages_that_fit(device), 1, knobs.num_stages);
  return knobs;
}

std::optional<MatmulKnobs> MatmulShape::fitted(const DeviceProperties& device, const Knobs& knobs) const {
  DotLoop unstaged = loop(device, knobs);
  unstaged.output_bytes = 0;
  return with_stages_at_most(device, knobs, unstaged.stages_that_fit(device));
}

}  // namespace tilewright::kernels
