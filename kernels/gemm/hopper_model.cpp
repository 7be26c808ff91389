#include "kernels/gemm/hopper_model.h"

#include <algorithm>
#include <cmath>

#include "kernels/common/integers.h"

namespace tilewright::kernels::hopper {
namespace {

// Nanoseconds, and bytes a nanosecond. They are a least-squares fit to an H100's times for block FP8, and
// so mean less one by one than together. A step is 128 bytes deep.
constexpr double launch_time = 2250;
constexpr double cluster_launch_time = 77;
constexpr double matrix_cycle_time = 0.56;
constexpr double step_latency = 71;
constexpr double scaling_time = 0.0014;      // For each element of a warp group.
constexpr double scale_product_time = 2.95;  // For each run of columns with a scale, in 64 rows.
constexpr double swapped_time = 0.018;       // For each element, whose scale then differs by column.
constexpr double overlapped_share = 0.5;     // Of those latencies, what is left where steps overlap.
// For each line of a step's operands, where blocks wait for one another's multicasts.
constexpr double shared_weights_time = 1.08;
constexpr double shared_activations_time = 1.35;
constexpr double fetch_latency = 708;
constexpr double tile_time = 27;
constexpr double store_time = 0.03;  // For each element.
constexpr double sum_latency = 553;
constexpr double sum_time = 0.2;  // For each element.
constexpr double processor_rate = 123;
constexpr double cache_rate = 18'200;
constexpr double memory_rate = 2900;
constexpr double last_store_rate = 5650;

constexpr int group_rows = 64;
/// What sums and products may take of a thread's registers.
constexpr int sum_registers = 200;

/// A tile as the tensor cores take it: one side in whole groups of 64 rows.
struct Padded {
  int rows;
  int columns;
  int cycles;  ///< Of one step. An instruction takes as long as its arithmetic, or as reading its operands.
  bool swapped;

  int elements() const { return rows * columns; }
};

Padded padded(const MatmulKnobs& knobs) {
  const int groups = std::max(knobs.num_warps / 4, 1);
  const auto taking = [&](int rows, int columns, bool swapped) {
    const auto passes = static_cast<int>(ceil_div(rows, group_rows));
    const auto width = static_cast<int>(round_up(ceil_div(columns, std::max(groups / passes, 1)), 8));
    return Padded{passes * group_rows, static_cast<int>(round_up(columns, 8)),
                  std::max(passes, groups) * std::max(2 * width, group_rows + width), swapped};
  };
  const Padded plain = taking(knobs.tiling.block_m, knobs.tiling.block_n, false);
  const Padded swapped = taking(knobs.tiling.block_n, knobs.tiling.block_m, true);
  return swapped.cycles < plain.cycles ? swapped : plain;
}

int step_bytes(const MatmulShape& shape, const MatmulTiling& tiling) {
  return tiling.block_k * size_in_bytes(shape.input);
}

}  // namespace

std::int64_t programs_at_once(const DeviceProperties& device, const MatmulTiling& tiling, int resident) {
  // A cluster lies within one group of about 16 multiprocessors, and some groups are short of that.
  constexpr int group = 16;
  constexpr double usable = 0.91;
  const int blocks = tiling.blocks();
  if (blocks <= 2) return std::max(device.processors * resident / blocks, 1);
  const int in_a_group = group * resident / blocks;
  return std::max<std::int64_t>(std::llround(std::floor(usable * device.processors / group * in_a_group)), 1);
}

std::int64_t program_count(const MatmulShape& shape, std::int64_t m, const MatmulTiling& tiling) {
  return ceil_div(m, std::int64_t{tiling.block_m} * tiling.cluster_m) *
         ceil_div(shape.n, std::int64_t{tiling.block_n} * tiling.cluster_n);
}

std::int64_t step_count(const MatmulShape& shape, const MatmulTiling& tiling) {
  return ceil_div(ceil_div(shape.k, tiling.block_k), tiling.split_k);
}

bool can_share_processor(const MatmulKnobs& knobs) {
  // A thread holds its sums and a product, or two products where unrolled steps overlap.
  const int sums = padded(knobs).elements() / (32 * knobs.num_warps) * (knobs.tiling.unroll > 1 ? 3 : 2);
  return sums <= (knobs.num_warps <= 4 ? 128 : 48);
}

double estimated_nanoseconds(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                             const MatmulKnobs& knobs) {
  const auto real = [](auto number) { return static_cast<double>(number); };
  const MatmulTiling& tiling = knobs.tiling;
  const Padded tile = padded(knobs);
  const double depth = step_bytes(shape, tiling) / 128.0;
  const double groups = std::max(knobs.num_warps / 4, 1);
  const double rows = real(std::min<std::int64_t>(tiling.block_m, m));
  const double scaled_elements = shape.is_scaled() ? tile.elements() : 0;

  // A step takes this much of its multiprocessor, and this long even if nothing else runs there.
  const double multiplying = tile.cycles * matrix_cycle_time * depth;
  const double scale_products =
      scale_product_time * shape.scale_runs(tiling) * tile.elements() / tiling.block_n / group_rows;
  const double multicast_time =
      (tiling.cluster_m > 1 ? shared_weights_time : 0) + (tiling.cluster_n > 1 ? shared_activations_time : 0);
  const double busy =
      std::max({multiplying + scale_products + (tile.swapped ? swapped_time * scaled_elements : 0),
                (rows + tiling.block_n) * step_bytes(shape, tiling) / processor_rate,
                multicast_time * (tile.rows + tile.columns)});
  const bool overlaps = tiling.unroll > 1 && 3 * tile.elements() <= sum_registers * 32 * knobs.num_warps;
  const double alone =
      std::max(multiplying / groups + (step_latency + scaling_time * scaled_elements / groups) *
                                          (overlaps ? overlapped_share : 1),
               fetch_latency / knobs.num_stages);
  const double ending = tile_time +
                        store_time * rows * tiling.block_n / std::min(tiling.split_k, knobs.num_warps) +
                        (tiling.split_k > 1 ? sum_latency + sum_time * tile.elements() : 0);

  const auto bytes = static_cast<int>(shape.loop(device, knobs).shared_bytes(device, knobs.num_stages));
  const int resident = can_share_processor(knobs) ? std::clamp(device.shared_bytes / bytes, 1, 3) : 1;
  const std::int64_t programs = program_count(shape, m, tiling);
  const double rounds =
      real(std::max<std::int64_t>(ceil_div(programs, programs_at_once(device, tiling, resident)), 1));
  const double tiles = std::max(
      rounds,
      real(ceil_div(programs * tiling.blocks(), device.processors * (tiling.blocks() > 2 ? 10 : 11) / 11)));
  const double steps = real(step_count(shape, tiling));
  const double computing = std::max(rounds * alone, tiles * busy) * steps + rounds * ending;

  const double lines = rows / tiling.cluster_n + real(tiling.block_n) / tiling.cluster_m;
  const double cached =
      real(programs * tiling.blocks()) * steps * lines * step_bytes(shape, tiling) / cache_rate;
  const double stored = real(m) * real(shape.n) * size_in_bytes(shape.output);
  const double memory =
      (real(m + shape.n) * real(shape.k) * size_in_bytes(shape.input) + stored) / memory_rate;
  // The three overlap, but not wholly.
  const double overlapped = std::cbrt(std::pow(computing, 3) + std::pow(cached, 3) + std::pow(memory, 3));
  return launch_time + (tiling.blocks() > 1 ? cluster_launch_time : 0) + overlapped +
         stored / rounds / last_store_rate;
}

}  // namespace tilewright::kernels::hopper
