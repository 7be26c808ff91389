// The knobs, search space and default choice of shrink and expand.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/common/fitting.h"
#include "kernels/common/integers.h"
#include "kernels/common/planner.h"
#include "kernels/lora/kernel.h"
#include "kernels/lora/segments.h"

namespace tilewright::kernels {

enum class LoraStep : std::uint8_t { shrink, expand };

template <LoraStep Step>
struct LoraKnobs {
  /// An entry of SGLang's has neither `block_m` nor `spread`. No tile is made taller than the chunk size.
  LoraTiling tiling = {.block_m = max_lora_chunk_size};
  int num_warps = 4;
  int num_stages = 3;

  static constexpr int max_spread = Step == LoraStep::shrink ? 8 : 64;

  std::array<Knob, 6> list() {
    return {Knob{"BLOCK_M", &tiling.block_m, max_lora_chunk_size},
            Knob{"BLOCK_N", &tiling.block_n, 1024, true},
            Knob{"BLOCK_K", &tiling.block_k, 1024, true},
            warps_knob(num_warps),
            stages_knob(num_stages),
            Knob{Step == LoraStep::shrink ? "SPLIT_K" : "COLUMN_STEPS", &tiling.spread, max_spread}};
  }
  LoraKnobs within(int chunk_size) const {
    LoraKnobs knobs = *this;
    knobs.tiling.block_m = std::min(tiling.block_m, chunk_size);
    return knobs;
  }
  /// Such an entry's key is a chunk size, and any other's a token count.
  bool is_sglang_entry() const { return tiling.spread == 0; }

  bool operator==(const LoraKnobs&) const = default;
};

template <LoraStep Step>
struct LoraShape {
  using Knobs = LoraKnobs<Step>;

  std::int64_t k = 0;  ///< As in SGLang's files: the columns of shrink's input, or of expand's output.
  int max_rank = 0;
  int slices = 0;

  /// SGLang's kernels take a whole chunk and one tile for each program.
  std::optional<Config> portable_entry(const Knobs& knobs) const {
    const auto& [block_m, block_n, block_k, spread] = knobs.tiling;
    if (block_m < max_lora_chunk_size || spread > 1 || !is_power_of_two_within(block_n, 16, 128) ||
        !is_power_of_two_within(block_k, 16, 256) || !is_power_of_two_within(knobs.num_warps, 4, 8) ||
        knobs.num_stages > 4) {
      return std::nullopt;
    }
    return Config{{"BLOCK_N", block_n},
                  {"BLOCK_K", block_k},
                  {"num_warps", knobs.num_warps},
                  {"num_stages", knobs.num_stages}};
  }

  Knobs with_usual_stages(const DeviceProperties& device, Knobs knobs) const {
    if (device.kind != DeviceKind::cpu)
      knobs.num_stages = std::clamp(stages_that_fit(device, knobs), 1, knobs.num_stages);
    return knobs;
  }

  std::optional<Knobs> fitted(const DeviceProperties& device, const Knobs& knobs) const {
    if (!knobs.is_sglang_entry()) return with_stages_at_most(device, knobs, stages_that_fit(device, knobs));
    // Its stages are cut once the chunk size is known, but its tile must do for the greatest.
    Knobs largest = knobs;
    largest.tiling.spread = 2;
    return stages_that_fit(device, largest) >= 1 ? std::optional(knobs) : std::nullopt;
  }

  /// Gives an entry of SGLang's a spread, and no more stages than fit.
  Knobs completed(const DeviceProperties& device, std::int64_t m, int chunk_size, Knobs knobs) const {
    if (!knobs.is_sglang_entry()) return knobs;
    knobs = knobs.within(chunk_size);
    knobs.tiling.spread = spread_for(std::int64_t{programs_a_processor(knobs.tiling)} * device.processors,
                                     standard_batch_size_for(m), knobs.tiling);
    return with_usual_stages(device, knobs);
  }

  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const {
    const int chunk_size = lora_chunk_size(m);
    Knobs knobs{.num_stages = Step == shrink ? 4 : 2};
    LoraTiling& tiling = knobs.tiling;
    if (Step == shrink) {
      const int columns = padded(std::max(slices * max_rank, 1));
      if (chunk_size >= 64) {
        tiling = {columns > 64 ? chunk_size : 64, std::min(columns, 64), 64};
      } else {
        tiling = {16, chunk_size > 16 && columns >= 64 ? 64 : 16, 128};
      }
    } else {
      const int widest = max_rank > 64 ? (device.shared_bytes > 128 * 1024 ? 64 : 32) : 128;
      const int tallest = max_rank > 128 && widest == 32 ? 32 : 64;
      const bool is_wide = chunk_size >= 64 || max_rank <= 16;
      tiling = {std::min(chunk_size, tallest), std::min(widest, is_wide ? 128 : 64), expand_block_k()};
    }
    tiling.spread = spread_for(std::int64_t{programs_a_processor(tiling)} * device.processors, m, tiling);
    knobs.num_warps = warps_for(tiling.block_m, tiling.block_n);
    return with_usual_stages(device, knobs);
  }

  std::vector<Knobs> candidates(const DeviceProperties& device, std::int64_t m) const {
    const int chunk_size = lora_chunk_size(m);
    const int block_k = Step == expand ? expand_block_k() : (chunk_size >= 64 ? 64 : 128);
    std::vector<Knobs> all;
    auto add = [&](const Knobs& knobs) {
      if (std::ranges::find(all, knobs) == all.end()) all.push_back(knobs);
    };
    for (const int block_n : {32, 64}) {
      add(with_usual_stages(device, {{max_lora_chunk_size, block_n, block_k, 1}, 4, 3}));
    }
    if (device.kind == DeviceKind::cpu) return all;

    std::vector<int> widths = {32, 64, 128};
    if (Step == shrink) {
      const int columns = padded(std::int64_t{slices} * max_rank);
      widths = {16, 32, 64, padded(columns / 2), columns};
      std::erase_if(widths,
                    [&](int width) { return width > columns || width < chunk_size / 8 * columns / 48; });
    }
    for (int block_m = chunk_size; block_m >= std::max(16, chunk_size / 4); block_m /= 2) {
      for (const int block_n : widths) {
        for (const int each_processor : Step == shrink ? std::array{1, 3} : std::array{2, 8}) {
          Knobs knobs{{block_m, block_n, block_k}, warps_for(block_m, block_n), Step == shrink ? 4 : 2};
          knobs.tiling.spread = spread_for(std::int64_t{each_processor} * device.processors, m, knobs.tiling);
          knobs = with_usual_stages(device, knobs);
          if (is_sensible(device, knobs)) add(knobs);
        }
      }
    }
    return all;
  }

  std::vector<Knobs> neighbours(const DeviceProperties& device, std::int64_t m, const Knobs& leader) const {
    if (device.kind == DeviceKind::cpu) return {};
    std::vector<Knobs> all;
    auto add = [&](auto change) {
      Knobs knobs = leader;
      change(knobs);
      if (knobs != leader && is_sensible(device, knobs.within(lora_chunk_size(m)))) all.push_back(knobs);
    };
    for (const int halves : {4, 1}) {
      add([&](Knobs& knobs) { knobs.num_warps = knobs.num_warps * halves / 2; });
      add([&](Knobs& knobs) { knobs.num_stages = knobs.num_stages * halves / 2; });
      add([&](Knobs& knobs) { knobs.tiling.spread = knobs.tiling.spread * halves / 2; });
      if (Step == shrink)
        add([&](Knobs& knobs) { knobs.tiling.block_k = knobs.tiling.block_k * halves / 2; });
    }
    return all;
  }

 private:
  using enum LoraStep;

  static constexpr int element_bytes = 2;
  /// How many adapters a batch is taken to use.
  static constexpr std::int64_t usual_adapters = 8;

  /// To a whole number of the tensor cores' steps.
  static int padded(std::int64_t extent) { return static_cast<int>(round_up(extent, 16)); }

  static bool is_power_of_two_within(int value, int least, int greatest) {
    return value >= least && value == power_of_two_below(value, greatest);
  }

  /// Four warps share 64 rows, or in shrink 64 columns. Fewer take shorter tiles without padding.
  static int warps_for(int block_m, int block_n) {
    if (block_m < 64 && (Step == expand || block_n < 64)) return 2;
    return block_m >= 128 && block_n >= 128 ? 8 : 4;
  }

  /// How many programs for each processor did best on an H100. Wide tiles of shrink leave room for few.
  static int programs_a_processor(const LoraTiling& tiling) {
    if (Step == expand) return 4;
    if (tiling.block_n >= 64) return 1;
    return tiling.block_m >= 64 ? 2 : 3;
  }

  /// For SGLang's kernel, since ours ignores it.
  int expand_block_k() const { return max_rank > 16 ? 32 : 16; }

  /// The spread that makes about this many programs' worth of work.
  int spread_for(std::int64_t programs, std::int64_t m, const LoraTiling& tiling) const {
    const std::int64_t row_tiles =
        std::max({std::int64_t{1}, std::min(m, usual_adapters), m / tiling.block_m});
    const std::int64_t columns = std::max<std::int64_t>(Step == shrink ? slices * max_rank : k, 1);
    const std::int64_t tiles = row_tiles * ceil_div(columns, tiling.block_n);
    if (Step == expand) return power_of_two_below(tiles / programs, 8);
    return power_of_two_below(std::min(programs / tiles, k / tiling.block_k), Knobs::max_spread);
  }

  int stages_that_fit(const DeviceProperties& device, const Knobs& knobs) const {
    const auto& [block_m, block_n, block_k, spread] = knobs.tiling;
    const int step_bytes = padded(Step == shrink ? block_k : std::max(max_rank, 1)) * element_bytes;
    // Expand keeps its input in one place if it is aligned, and in another if not.
    const int unaligned_input = Step == expand && slices > 1 ? std::max(block_m, 16) * step_bytes : 0;
    return DotLoop{.rows = block_m,
                   .columns = block_n,
                   .step_bytes = step_bytes,
                   .num_warps = knobs.num_warps,
                   .split = Step == shrink ? spread : 1,
                   .held_bytes = 2048 + unaligned_input,
                   .holds_left = Step == expand}
        .stages_that_fit(device);
  }

  bool is_sensible(const DeviceProperties& device, const Knobs& knobs) const {
    const auto& [block_m, block_n, block_k, spread] = knobs.tiling;
    const int sums_a_thread = block_m * block_n / (32 * std::max(knobs.num_warps, 1));
    const bool fits = block_n >= 16 && block_n <= 256 && spread >= 1 && knobs.num_warps >= 1 &&
                      knobs.num_warps <= 8 && knobs.num_stages >= 2 && knobs.num_stages <= 16 &&
                      with_usual_stages(device, knobs) == knobs;
    if (Step == expand) return fits && block_n >= 32 && spread <= Knobs::max_spread && sums_a_thread <= 64;
    return fits && block_k >= 32 && block_k <= 512 && spread <= Knobs::max_spread && sums_a_thread <= 128;
  }
};

}  // namespace tilewright::kernels
