// The two products are tuned apart: each has a short list of tiles, likeliest first, and a config is a pair.
#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/fused_moe/shape.h"
#include "kernels/matmul_cost_model.h"
#include "kernels/operands.h"

namespace tilewright::kernels {
namespace {

using Tiles = std::vector<MatmulKnobs>;

/// Deeper rings gain nothing, and take the room of the next launch's blocks.
constexpr int most_stages = 8;
constexpr int line_bytes = 128;

class Planner {
 public:
  Planner(const MoeShape& shape, const DeviceProperties& device, std::int64_t m)
      : shape_(shape),
        device_(device),
        m_(m),
        is_hopper_(multiplies_in_warp_groups(device)),
        is_by_blocks_(shape.scaling.kind == MoeScaling::Kind::block),
        mean_rows_(static_cast<double>(m) * shape.top_k / static_cast<double>(shape.experts)) {}

  Tiles up_tiles() const {
    // A tile of one scale group from each half quantises its own result, which saves a launch.
    const int whole_groups = is_by_blocks_ ? std::clamp(2 * shape_.scaling.block_k, 64, 256) : 0;
    Tiles tiles;
    for (const int rows : heights()) {
      const bool is_wide = is_hopper_ ? is_by_blocks_ || rows >= 64 : device_.kind == DeviceKind::cpu;
      for (const int width :
           is_wide ? std::array{whole_groups > 0 ? whole_groups : 256, 128} : std::array{128, 256}) {
        const int split = split_for(rows, width);
        for (const int parts : {split, std::min(2 * split, most_parts(rows)), std::max(split / 2, 1)})
          add(tiles, {rows, width, step(), group(rows), 1, parts}, true);
        if (rows != heights().front()) break;
      }
    }
    return tiles;
  }

  Tiles down_tiles() const {
    // With few steps a tile is mostly its store, which a second block on the multiprocessor can hide.
    const bool is_shallow = shape_.n <= std::int64_t{8} * step();
    const int usual = std::min(heights().front(), is_shallow ? 64 : 128);
    Tiles tiles;
    for (const int rows : {usual, heights()[0], heights()[1]}) {
      for (const int width :
           usual == 128 && !is_by_blocks_ ? std::array{256, 128, 64} : std::array{128, 256, 64}) {
        add(tiles, {rows, width, step(), 1, is_by_blocks_ && !is_shallow && is_hopper_ ? 4 : 1}, false);
        if (rows != usual) break;
      }
    }
    return tiles;
  }

  /// Those that upstream's files can hold: one tile for both products.
  std::vector<MoeKnobs> portable() const {
    std::vector<MoeKnobs> all;
    for (const int width : {128, 256, 64}) {
      const int rows = std::max(heights().front(), 16);
      Tiles tiles;
      add(tiles, {rows, width, step(), group(rows)}, true);
      if (tiles.empty()) continue;
      MatmulKnobs& tile = tiles.front();
      tile.num_stages = std::min(tile.num_stages, 4);
      all.push_back({tile, tile});
    }
    return all;
  }

 private:
  int step() const {
    const int group_size = shape_.scaling.block_k;
    return group_size >= 16 && group_size <= 256 ? group_size : line_bytes / size_in_bytes(shape_.weights);
  }

  /// An expert's blocks share its weights, so they run together.
  int group(int rows) const { return mean_rows_ > 2 * rows ? 8 : 1; }

  /// The first takes most experts' rows in one block, so that their weights are read once.
  std::array<int, 3> heights() const {
    const int least = is_hopper_ ? 8 : 16;
    const int most = is_hopper_ ? 128 : 64;
    const double rows = std::min({mean_rows_ + 2 * std::sqrt(mean_rows_), static_cast<double>(m_), 128.0});
    const int usual = std::clamp(static_cast<int>(std::bit_ceil(static_cast<unsigned>(rows))), least, most);
    return {usual, usual == most ? usual / 2 : usual * 2, std::max(usual / 2, least)};
  }

  /// One block receives all the others' sums.
  int most_parts(int rows) const {
    const std::int64_t steps = ceil_div(shape_.hidden, step());
    if (!is_hopper_ || rows > 32) return 1;
    return static_cast<int>(
        std::bit_floor(static_cast<unsigned>(std::clamp<std::int64_t>(steps / 4, 1, 64 / rows))));
  }

  int split_for(int rows, int width) const {
    const auto experts = static_cast<double>(shape_.experts);
    const double blocks = std::max(experts * (1 - std::exp(-mean_rows_)), experts * mean_rows_ / rows);
    const double tiles = blocks * static_cast<double>(ceil_div(2 * shape_.n, width));
    int parts = 1;
    while (2 * parts <= most_parts(rows) && 2 * parts * tiles <= device_.processors) parts *= 2;
    return parts;
  }

  /// With each number of blocks on a multiprocessor that is worth trying. Nothing, if it does not fit.
  void add(Tiles& tiles, const MatmulTiling& tiling, bool is_up) const {
    const int elements = tiling.block_m * tiling.block_n;
    const int sums = is_by_blocks_ && !(is_hopper_ && is_up) ? 2 * elements : elements;
    MatmulKnobs knobs{tiling, sums > 128 * (is_hopper_ ? 128 : 64) || (is_up && elements > 64 * 128) ? 8 : 4,
                      2};
    const auto keep = [&] {
      if (knobs.num_stages >= 2 && std::ranges::count(tiles, knobs) == 0) tiles.push_back(knobs);
    };
    if (device_.kind == DeviceKind::cpu) knobs = {tiling};
    if (device_.kind == DeviceKind::cpu) return keep();
    if (!is_hopper_ && sums > 64 * 32 * 8) return;
    if (device_.kind == DeviceKind::hip) return keep();
    for (const int resident : is_up ? std::array{1, 2} : std::array{2, 1}) {
      knobs.num_stages = std::min(shape_.stages_that_fit(device_, tiling, is_up, resident), most_stages);
      if (resident == 1 || (knobs.num_warps == 4 && knobs.num_stages >= 3)) keep();
    }
  }

  const MoeShape& shape_;
  const DeviceProperties& device_;
  std::int64_t m_;
  bool is_hopper_;
  bool is_by_blocks_;
  double mean_rows_;  ///< Of an expert.
};

MoeKnobs paired(const MatmulKnobs& up, MatmulKnobs down) {
  down.tiling.block_k = up.tiling.block_k;
  down.tiling.group_m = up.tiling.group_m;
  return {up, down};
}

}  // namespace

int MoeShape::stages_that_fit(const DeviceProperties& device, const MatmulTiling& tiling, bool is_up,
                              int resident) const {
  constexpr int for_signals_and_system = 3072;
  const int rows = static_cast<int>(round_up(tiling.block_m, 16));
  const int stage = (rows + tiling.block_n) * tiling.block_k * size_in_bytes(weights) + (4 * rows) + 128;
  const int elements = tiling.block_m * tiling.block_n;
  const int output = is_up ? elements / 2 : 2 * elements;
  const int inbox =
      (tiling.split_k - 1) * 4 * std::max(tiling.block_m, weights == i8 ? 16 : 8) * tiling.block_n;
  return ((device.shared_bytes / resident) - output - inbox - for_signals_and_system) / stage;
}

MoeKnobs MoeShape::model_choice(const DeviceProperties& device, std::int64_t m) const {
  const Planner planner(*this, device, m);
  const auto first = [](const Tiles& tiles) {
    return tiles.empty() ? MatmulKnobs{{16, 64, 64}, 4, 2} : tiles.front();
  };
  return paired(first(planner.up_tiles()), first(planner.down_tiles()));
}

std::vector<MoeKnobs> MoeShape::candidates(const DeviceProperties& device, std::int64_t m) const {
  std::vector<Knobs> all = neighbours(device, m, model_choice(device, m));
  std::ranges::copy(Planner(*this, device, m).portable(), std::back_inserter(all));
  return all;
}

std::vector<MoeKnobs> MoeShape::neighbours(const DeviceProperties& device, std::int64_t m,
                                           const Knobs& leader) const {
  const Planner planner(*this, device, m);
  std::vector<Knobs> all;
  for (const MatmulKnobs& up : planner.up_tiles()) all.push_back(paired(up, leader.down));
  for (const MatmulKnobs& down : planner.down_tiles()) all.push_back(paired(leader.up, down));
  std::erase(all, leader);
  return all;
}

}  // namespace tilewright::kernels
