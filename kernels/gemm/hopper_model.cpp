#include "kernels/gemm/hopper_model.h"

#include <algorithm>
#include <cmath>

#include "kernels/common/integers.h"

namespace tilewright::kernels::hopper {
namespace {

// Nanoseconds. They are fitted to an H100 so as to rank configs well, and mean less one by one than together.
// A line is 128 bytes of one row.
constexpr double launch_time = 2080;
constexpr double cycle_time = 0.713;      // Of the tensor cores.
constexpr double scaling_time = 0.00221;  // For each sum, in each step.
constexpr double line_time = 1.56;        // Into one multiprocessor.
/// TMA's zeros for rows past the edge are far slower than real rows, and slow all multiprocessors together.
constexpr double absent_line_time = 0.0372;
constexpr double byte_time = 0.000237;    // From or to memory.
constexpr double summing_time = 0.00429;  // For each sum of each part of a split tile.
constexpr double storing_time = 0.013;    // For each element of a tile.

constexpr int group_rows = 64;

/// A tile as the tensor cores take it: one side in whole groups of 64 rows.
struct Padded {
  int rows;
  int columns;
  int cycles;  ///< Of one step. An instruction takes as long as its arithmetic, or as reading its operands.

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
  const Padded swapped = taking(knobs.tiling.block_n, knobs.tiling.block_m);
  return swapped.cycles < plain.cycles ? swapped : plain;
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
  const auto bytes = static_cast<int>(shape.loop(device, knobs).shared_bytes(device, knobs.num_stages));
  const int resident = can_share_processor(knobs) ? std::clamp(device.shared_bytes / bytes, 1, 3) : 1;
  const std::int64_t programs = program_count(shape, m, tiling), blocks = programs * tiling.blocks();
  // The busiest multiprocessor's. Clusters of over two leave some others out.
  const std::int64_t tiles =
      std::max(ceil_div(programs, programs_at_once(device, tiling, resident)),
               ceil_div(blocks, device.processors * (tiling.blocks() > 2 ? 10 : 11) / 11));
  const double lines_deep =
      real(step_count(shape, tiling)) * tiling.block_k * size_in_bytes(shape.input) / 128;

  const double multiplying =
      (cycle_time * tile.cycles) + (shape.is_scaled() ? scaling_time * tile.elements() : 0);
  const double working =
      real(tiles) * lines_deep * std::max(multiplying, line_time * (tiling.block_m + tiling.block_n));
  const double covered_rows =
      real(round_up(std::max<std::int64_t>(m, 1), std::int64_t{tiling.block_m} * tiling.cluster_m));
  const double absent_lines = real(blocks) * lines_deep * tiling.block_m * (1 - real(m) / covered_rows);
  const double moved = (real(m + shape.n) * real(shape.k) * size_in_bytes(shape.input)) +
                       (real(m) * real(shape.n) * size_in_bytes(shape.output));
  // The three overlap, but not wholly.
  return launch_time + std::hypot(working, absent_line_time * absent_lines, byte_time * moved) +
         (storing_time * real(tiles) * tiling.block_m * tiling.block_n) +
         (tiling.split_k > 1 ? summing_time * real(blocks) * tile.elements() : 0);
}

}  // namespace tilewright::kernels::hopper
