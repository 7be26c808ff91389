// Which tiles prefill attention can run, and its default.
#include "kernels/attention/prefill/kernel.h"
#include "kernels/common/integers.h"
#include "kernels/gemm/cost_model.h"

namespace tilewright::kernels {
namespace {

struct Tiling {
  int block_m, block_n, num_warps, num_stages;
};

bool fits(const Sizes& sizes, const Tiling& tiling, const DeviceProperties& device) {
  if (device.kind == DeviceKind::cpu) return true;
  const auto [block_m, block_n, num_warps, num_stages] = tiling;
  const auto depth = static_cast<int>(round_up(sizes.size("key_size"), 16));
  const auto width = static_cast<int>(round_up(sizes.size("value_size"), 16));
  const bool is_amd = device.kind == DeviceKind::hip, is_hopper = multiplies_in_warp_groups(device);
  // Only WGMMA leaves the queries in shared memory.
  const int registers = block_m * (width + block_n + (is_hopper ? 0 : depth / 2));
  if (registers > (is_hopper ? 160 : 176) * num_warps * (is_amd ? 64 : 32)) return false;
  const bool is_fp8 = sizes.is_on("kv_dtype") && !is_amd;
  // Where warps share a row, its weights pass through shared memory.
  const int weights = block_m < 16 * num_warps || is_amd ? block_m * block_n : 0;
  const int widened = is_fp8 ? block_n * std::max(depth, width) : 0;
  constexpr int reduction_bytes = 2048;
  const DotLoop loop{.rows = 0,
                     .columns = block_n,
                     .step_bytes = (depth + width) * (is_fp8 ? 1 : 2),
                     .num_warps = 1,
                     .held_bytes = (2 * ((block_m * depth) + weights + widened)) + reduction_bytes};
  return loop.stages_that_fit(device) >= (is_amd ? 1 : num_stages);
}

bool allows(const Sizes& sizes, const Knobs& knobs, const DeviceProperties& device) {
  return fits(sizes, {knobs["BLOCK_M"], knobs["BLOCK_N"], knobs["num_warps"], knobs["num_stages"]}, device);
}

/// Cuts the stages. False if a smaller tile is needed.
bool fit(const Sizes& sizes, Knobs& knobs, const DeviceProperties& device) {
  while (!allows(sizes, knobs, device)) {
    if (knobs["num_stages"] <= 2) return false;
    knobs.set("num_stages", knobs["num_stages"] - 1);
  }
  return true;
}

/// The largest tile that fits, with 16 rows for each warp. It depends on no length, so one variant serves
/// all.
Config default_config(const Sizes& sizes, const DeviceProperties& device) {
  const bool is_hopper = multiplies_in_warp_groups(device);
  // A step within a page comes by TMA, which is worth a shorter one.
  const int page_size = sizes.size("page_size");
  const int longest = is_hopper && (page_size % 64 != 0 || page_size % 128 == 0) ? 128 : 64;
  const auto choice = [&]() -> Tiling {
    for (const int num_stages : {2, 1}) {
      for (const int block_m : {is_hopper ? 128 : 64, 64, 32, 16}) {
        for (int block_n = longest; block_n >= std::min(block_m / 2, 32); block_n /= 2) {
          const Tiling tiling{block_m, std::max(block_n, 16), std::max(block_m / 16, 4), num_stages};
          if (fits(sizes, tiling, device)) return tiling;
        }
      }
    }
    return {16, 16, 4, 1};
  };
  auto [block_m, block_n, num_warps, num_stages] = choice();
  // A short step gives a fetch less time.
  if (is_hopper && block_n <= 64 && fits(sizes, {block_m, block_n, num_warps, 3}, device)) num_stages = 3;
  return {{"BLOCK_M", block_m}, {"BLOCK_N", block_n}, {"num_warps", num_warps}, {"num_stages", num_stages}};
}

}  // namespace

OperationDescription with_prefill_tiles(OperationDescription description) {
  description.knobs = {{"BLOCK_M", {64, 128, 32, 16}, 256},
                       {"BLOCK_N", {64, 128, 32, 16}, 256},
                       {"num_warps", {4, 8}},
                       {"num_stages", {2, 3, 1}}};
  description.allows = allows;
  description.default_config = default_config;
  description.fit = fit;
  return description;
}

}  // namespace tilewright::kernels
