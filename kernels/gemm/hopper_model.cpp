#include "kernels/gemm/hopper_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/common/integers.h"

namespace tilewright::kernels::hopper {
namespace {

// Nanoseconds. They are fitted so as to rank configs well, and mean less one by one than together. A line is
// 128 bytes of one row, and a step is one line deep.
constexpr double launch_time = 2200;
constexpr double cycle_time = 0.701;    // Of the tensor cores.
constexpr double scale_time = 6.02;     // For each scale that a warp group's threads take in a step.
constexpr double idle_time = 149;       // Between the dots of a lone warp group, unless they overlap.
constexpr double line_time = 1.38;      // Into one multiprocessor.
constexpr double trimming_time = 49.7;  // For each step of a tile that is mostly past an edge.
constexpr double fetch_time = 1130;     // From a slot's release until it is full again.
constexpr double byte_time = 0.00022;   // From or to an H100's memory.
constexpr double crossing_time =
    0.00352;  // For each sum of each block of a split tile, since all share the wires.
constexpr double storing_time = 0.0222;   // For each element of a tile.
constexpr double swapping_time = 0.0247;  // More, for each element of a swapped one.
constexpr double piece_time = 0.283;  // For each piece of a row, of up to 64 columns, that it is stored in.

/// For each line that a step takes from the L2 cache, at the power limit. Larger tiles and clusters take
/// fewer.
constexpr double streaming_time = 0.4;

/// Blocks that could split a last wave are slower in all the others.
constexpr double cluster_toll = 1.077;

/// The compiler trims a tile that lacks so many rows.
constexpr int fewest_trimmed_rows = 32;
constexpr int group_rows = 64;

/// A tile as the tensor cores take it: one side in whole groups of 64 rows.
struct Padded {
  int rows;
  int columns;
  int cycles;  ///< Of one step. An instruction takes as long as its arithmetic, or as reading its operands.

  bool is_swapped = false;

  int elements() const { return rows * columns; }
};

Padded padded(const MatmulKnobs& knobs) {
  const int groups = std::max(knobs.num_warps / 4, 1);
  const auto taking = [&](int rows, int columns) {
    const auto passes = static_cast<int>(ceil_div(rows, group_rows));
    const auto width = static_cast<int>(round_up(ceil_div(columns, std::max(groups / passes, 1)), 8));
    return Padded{passes * group_rows, static_cast<int>(round_up(columns, 8)),
                  std::max(passes, groups) * std::max(2 * width, group_rows + width)};
  };
  const Padded plain = taking(knobs.tiling.block_m, knobs.tiling.block_n);
  Padded swapped = taking(knobs.tiling.block_n, knobs.tiling.block_m);
  swapped.is_swapped = true;
  return std::pair(swapped.cycles, swapped.elements()) < std::pair(plain.cycles, plain.elements()) ? swapped
                                                                                                   : plain;
}

/// Whether the weights stream through the L2 cache for so long that the GPU slows its clock.
bool reaches_power_limit(const MatmulShape& shape, std::int64_t m) {
  constexpr std::int64_t weights = 16'000'000, outputs = 8'000'000;
  return shape.n * shape.k > weights && m * shape.n > outputs;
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

bool can_share_processor(const MatmulShape& shape, const MatmulKnobs& knobs) {
  // With scales a thread holds its sums and a product, or two products where unrolled steps overlap.
  const int copies = !shape.is_scaled() ? 1 : knobs.tiling.unroll > 1 ? 3 : 2;
  return padded(knobs).elements() / (32 * knobs.num_warps) * copies <= (knobs.num_warps <= 4 ? 128
                                                                        : shape.is_scaled()  ? 48
                                                                                             : 56);
}

bool has_short_last_wave(const DeviceProperties& device, std::int64_t tiles, int parts) {
  const std::int64_t left = tiles % device.processors;
  return left > 0 && left * parts <= device.processors;
}

bool gains_by_multicast(const MatmulShape& shape, std::int64_t m) {
  // Weights of 16 bits were seen not to, and TMA needs aligned rows.
  return shape.is_scaled() && shape.k % 16 == 0 && reaches_power_limit(shape, m);
}

double estimated_nanoseconds(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                             const MatmulKnobs& knobs) {
  const auto real = [](auto number) { return static_cast<double>(number); };
  const MatmulTiling& tiling = knobs.tiling;
  const Padded tile = padded(knobs);
  const auto bytes = static_cast<int>(shape.loop(device, knobs).shared_bytes(device, knobs.num_stages));
  const int resident = can_share_processor(shape, knobs) ? std::clamp(device.shared_bytes / bytes, 1, 3) : 1;
  const std::int64_t programs = program_count(shape, m, tiling), blocks = programs * tiling.blocks();
  // The busiest multiprocessor's. Clusters of over two leave some others out.
  const double tiles = real(std::max(
      {ceil_div(programs, programs_at_once(device, tiling, resident)),
       ceil_div(blocks, device.processors * (tiling.blocks() > 2 ? 10 : 11) / 11), std::int64_t{1}}));
  const double together = std::min(real(resident), tiles);
  const int last_parts =
      has_short_last_wave(device, programs, tiling.last_wave_split) ? tiling.last_wave_split : 1;

  const int groups = std::max(knobs.num_warps / 4, 1);
  const int scales = !shape.is_scaled() ? 0
                     : tile.is_swapped  ? tile.elements() / (4 * group_rows)
                                        : groups * shape.scale_runs(tiling);
  const bool overlaps = !shape.is_scaled() || tile.elements() <= 64 * 32 * knobs.num_warps;
  const double idle = groups * together > 1 ? 0 : idle_time / (overlaps ? tiling.unroll : 1);
  const double turns = tiles - 1 + (1.0 / last_parts);
  const bool is_trimmed = std::max(round_up(m, tiling.block_m) - m,
                                   round_up(shape.n, tiling.block_n) - shape.n) >= fewest_trimmed_rows;
  const double loading = (line_time * (tiling.block_m + tiling.block_n)) +
                         (is_trimmed ? trimming_time / std::max(turns, 1.0) : 0);
  const double step = std::max({(cycle_time * tile.cycles) + (scale_time * scales) + idle, loading,
                                fetch_time / (knobs.num_stages * together)});
  const double steps = real(step_count(shape, tiling)) * tiling.block_k * size_in_bytes(shape.input) / 128;
  const int cached_lines =
      tiling.block_m + (tiling.block_n / (gains_by_multicast(shape, m) ? tiling.cluster_m : 1));
  const double working =
      turns * steps * (step + (reaches_power_limit(shape, m) ? streaming_time * cached_lines : 0));

  const double moved = (real(m + shape.n) * real(shape.k) * size_in_bytes(shape.input)) +
                       (real(m) * real(shape.n) * size_in_bytes(shape.output));
  const double memory_speed = device.name.find("H200") != std::string::npos ? 4.8 / 3.35 : 1;
  const int pieces = tiling.block_n / std::gcd(tiling.block_n, 64);
  const double element_time = storing_time + (tile.is_swapped ? swapping_time : 0);
  const double storing = tiles * tiling.block_m * ((element_time * tiling.block_n) + (piece_time * pieces));
  // With only one wave, splitting the last is a plain split, in which no block's sums are hidden.
  const std::int64_t in_last_wave = programs % device.processors * (tiles > 1 ? 1 : last_parts);
  const std::int64_t crossing = tiling.split_k > 1 ? blocks : last_parts > 1 ? in_last_wave : 0;
  const double summing = tile.elements() * crossing_time * real(crossing);
  // Multiplying and memory overlap, but not wholly.
  const double total =
      launch_time + std::hypot(working, byte_time * moved / memory_speed) + storing + summing;
  return tiling.last_wave_split > 1 ? total * cluster_toll : total;
}

}  // namespace tilewright::kernels::hopper
