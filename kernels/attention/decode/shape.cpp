#include "kernels/attention/decode/shape.h"

#include <bit>

#include "kernels/common/fitting.h"
#include "kernels/common/integers.h"
#include "kernels/gemm/cost_model.h"

namespace tilewright::kernels {
namespace {

constexpr int element_bytes = 2;
constexpr int reduction_bytes = 1024;
constexpr int max_sums_a_thread = 128;
/// More stages would only hold more bytes than the memory's latency calls for.
constexpr int most_useful_stages = 6;

/// The tensor cores pad a tile of fewer heads.
int least_block_h(const DeviceProperties& device) { return multiplies_in_warp_groups(device) ? 8 : 16; }

int power_of_two_for(std::int64_t count, int least, int greatest) {
  return static_cast<int>(
      std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(count, least, greatest))));
}

}  // namespace

int AttentionShape::stages_that_fit(const DeviceProperties& device, const Knobs& knobs, int resident) const {
  if (device.kind == DeviceKind::cpu) return 1;
  const bool is_amd = device.kind == DeviceKind::hip;
  // With few heads NVIDIA's warps share out the tokens, 16 to each, and a shorter step is padded.
  const std::int64_t rows =
      is_amd || knobs.block_h >= 64 ? knobs.block_n : std::max(knobs.block_n, 16 * knobs.num_warps);
  const bool share_a_buffer = values_in_keys && !is_amd && rows == knobs.block_n && value_size % 128 == 0;
  const std::int64_t depth = round_up(key_size, 16);
  const std::int64_t values = share_a_buffer ? 0 : round_up(value_size, 16 * knobs.num_warps);
  const std::int64_t weights = std::int64_t{std::max(knobs.block_h, 16)} * knobs.block_n;
  // FP8 is widened into shared memory.
  const std::int64_t widened = is_fp8 ? rows * std::max(depth, values) : 0;
  // The loop of the scores. The values travel beside the keys, as if those were wider.
  const int stages =
      DotLoop{.rows = 0,
              .columns = static_cast<int>(rows),
              .step_bytes = static_cast<int>(depth + values) * (is_fp8 && !is_amd ? 1 : element_bytes),
              .num_warps = 1,
              .held_bytes =
                  static_cast<int>(std::max(knobs.block_h, 16) * depth + weights + widened) * element_bytes +
                  reduction_bytes}
          .stages_that_fit(device, resident);
  // On AMD's GPUs the steps that are fetched ahead lie in registers.
  return is_amd && stages > 0 ? 2 : stages;
}

AttentionKnobs AttentionShape::for_tile(const DeviceProperties& device, std::int64_t m, int block_h,
                                        int block_n, int resident) const {
  Knobs knobs{.block_h = block_h, .block_n = block_n};
  const std::int64_t sums = block_h * value_size;
  if (device.kind == DeviceKind::cuda) {
    knobs.num_warps =
        std::max(std::min(block_n / 16, 4), power_of_two_for(ceil_div(sums, 32 * max_sums_a_thread), 1, 8));
  }
  knobs.num_stages = std::min(stages_that_fit(device, knobs, resident), most_useful_stages);
  const std::int64_t tiles = kv_heads * ceil_div(heads / kv_heads, block_h);
  const std::int64_t parts = std::int64_t{device.processors} * resident / tiles;
  knobs.parts = static_cast<int>(std::clamp<std::int64_t>(parts, 1, most_attention_parts(heads)));
  // Taking all of a request's parts at once saves waiting, but takes more programs. Past a few on each
  // processor, their instructions cost more.
  const std::int64_t requests = std::max<std::int64_t>(m / queries, 1);
  const auto affordable = static_cast<std::int64_t>(
      std::bit_floor(merged_elements * 4 * device.processors / (requests * heads * value_size)));
  knobs.merge_parts = power_of_two_for(std::min(knobs.parts / requests + 2, affordable), 4, 256);
  return knobs;
}

/// Hopper has the registers for 64 heads.
int AttentionShape::widest_block_h(const DeviceProperties& device) const {
  const int most =
      multiplies_in_warp_groups(device) ? (value_size > 512 ? 32 : 64) : (value_size > 128 ? 16 : 32);
  return power_of_two_for(heads / kv_heads, least_block_h(device), most);
}

AttentionKnobs AttentionShape::with_usual_stages(const DeviceProperties& device, Knobs knobs) const {
  knobs.num_stages = std::max(1, std::min(knobs.num_stages, stages_that_fit(device, knobs, 1)));
  return knobs;
}

std::optional<AttentionKnobs> AttentionShape::fitted(const DeviceProperties& device,
                                                     const Knobs& knobs) const {
  return with_stages_at_most(device, knobs, stages_that_fit(device, knobs, 1));
}

/// The kernel is bound by memory, so the aim is to fetch each token once and always have a step on its way.
/// Of two programs on a processor, one fetches while the other changes requests. The stages fill the shared
/// memory: with room for a third program, an H100 was a tenth slower.
AttentionKnobs AttentionShape::model_choice(const DeviceProperties& device, std::int64_t m) const {
  // With few requests and wide values, the parts' results outweigh their tokens. Half a tile halves them.
  const bool has_heavy_results = m / queries * kv_heads <= 8 && value_size >= 512;
  const int block_h = std::max(widest_block_h(device) / (has_heavy_results ? 2 : 1), least_block_h(device));
  for (const int least_stages : {2, 1}) {
    for (const int block_n : {128, 64, 32, 16}) {
      // A step of FP8 has half the bytes to hide its barriers under.
      if (block_n > 64 && !(is_fp8 && multiplies_in_warp_groups(device) && block_h <= 16 && key_size <= 128))
        continue;
      for (const int resident : {2, 1}) {
        const Knobs knobs = for_tile(device, m, block_h, block_n, resident);
        if (knobs.num_stages >= least_stages && (resident == 1 || block_h < 64)) return knobs;
      }
    }
  }
  Knobs smallest = for_tile(device, m, 16, 16, 1);
  smallest.num_stages = 1;
  return smallest;
}

std::vector<AttentionKnobs> AttentionShape::candidates(const DeviceProperties& device, std::int64_t m) const {
  std::vector<Knobs> all = {model_choice(device, m)};
  if (device.kind == DeviceKind::cpu) return all;
  const int widest = widest_block_h(device);
  for (int block_h = widest; block_h >= std::max(widest / 4, least_block_h(device)); block_h /= 2) {
    for (const int block_n : {64, 128, 32}) {
      for (const int resident : {2, 1, 3}) {
        const Knobs knobs = for_tile(device, m, block_h, block_n, resident);
        if (knobs.num_stages >= 2 && std::ranges::count(all, knobs) == 0) all.push_back(knobs);
      }
    }
  }
  return all;
}

std::vector<AttentionKnobs> AttentionShape::neighbours(const DeviceProperties& device, std::int64_t /*m*/,
                                                       const Knobs& leader) const {
  if (device.kind == DeviceKind::cpu) return {};
  std::vector<Knobs> all;
  const auto add = [&](int Knobs::* knob, int value, std::int64_t least, std::int64_t greatest) {
    if (value < least || value > greatest) return;
    all.push_back(leader);
    all.back().*knob = value;
  };
  for (const int halves : {1, 4}) {
    add(&Knobs::least_steps, leader.least_steps * halves / 2, 1, 4);
    add(&Knobs::merge_parts, leader.merge_parts * halves / 2, 4, std::min(leader.parts, 256));
  }
  return all;
}

}  // namespace tilewright::kernels
