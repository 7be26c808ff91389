// The two products are tuned apart: each has a short list of tiles, likeliest first, and a config is a pair.
#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/common/integers.h"
#include "kernels/gemm/cost_model.h"
#include "kernels/moe/unsorted_space.h"

namespace tilewright::kernels {
namespace {

using Tiles = std::vector<MatmulKnobs>;

/// Deeper rings gain nothing, and take the room of the next launch's blocks.
constexpr int most_stages = 8;
constexpr int line_bytes = 128;
/// Two warp groups hold so many rows of a tile that is 128 wide.
constexpr int tallest = 160;

class SortedPlanner {
 public:
  SortedPlanner(const MoeShape& shape, const DeviceProperties& device, std::int64_t m)
      : shape_(shape),
        device_(device),
        m_(m),
        is_hopper_(multiplies_in_warp_groups(device)),
        is_by_blocks_(shape.scaling.kind == MoeScaling::Kind::block),
        mean_rows_(static_cast<double>(m) * shape.top_k / static_cast<double>(shape.experts)) {}

  Tiles up_tiles() const {
    Tiles tiles;
    for (const int rows : heights_) {
      const int usual = up_width(rows);
      for (const int width : {usual, usual == 128 && rows <= 128 ? 256 : usual / 2}) {
        const int split = split_for(rows, width);
        for (const int parts :
             {split, std::min(split + (split + 1) / 2, most_parts(rows)), (split * 2 + 2) / 3})
          add(tiles, {rows, width, step_, group(rows), 1, parts}, true);
        if (rows != heights_.front() && rows < 64) break;
      }
    }
    return tiles;
  }

  Tiles down_tiles() const {
    const bool is_deep = shape_.n > std::int64_t{8} * step_;
    Tiles tiles;
    for (const int rows : heights_) {
      const int unroll = !is_hopper_ || rows > (is_deep ? 128 : 32) || (is_deep && !is_by_blocks_) ? 1
                         : is_deep                                                                 ? 4
                                                                                                   : 2;
      const bool is_wide = is_deep && rows == 128 && !is_by_blocks_;
      for (const int width : {is_wide ? 256 : 128, 64, is_wide ? 128 : 256}) {
        add(tiles, {rows, width, step_, 1, unroll}, false);
        if (rows != heights_.front()) break;
      }
    }
    return tiles;
  }

  /// Those that upstream's files can hold: one tile for both products.
  std::vector<MoeKnobs> portable() const {
    std::vector<MoeKnobs> all;
    for (const int width : {128, 256, 64}) {
      const int rows = std::clamp(heights_.front(), 16, 128);
      Tiles tiles;
      add(tiles, {rows, width, step_, group(rows)}, true);
      if (tiles.empty()) continue;
      MatmulKnobs& tile = tiles.front();
      tile.num_stages = std::min(tile.num_stages, 4);
      all.push_back({tile, tile});
    }
    return all;
  }

 private:
  /// An expert's blocks share its weights, so they run together. With narrow experts they do so anyway.
  int group(int rows) const { return mean_rows_ > 2 * rows && shape_.n > 2048 ? 8 : 1; }

  /// The first takes nearly every expert's rows in one block, so that their weights are read once.
  std::array<int, 3> heights() const {
    const int least = is_hopper_ ? 8 : 16;
    const int most = is_hopper_ ? 128 : 64;
    const double rows = std::min(mean_rows_ + 2.5 * std::sqrt(mean_rows_), static_cast<double>(m_));
    if (is_hopper_ && rows > most && rows <= tallest) return {tallest, most, most / 2};
    if (is_hopper_ && shape_.scaling.packed && rows > 64 && rows <= 96) return {96, most, most / 2};
    const int usual = std::clamp(
        static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::min(rows, 128.0)))), least, most);
    return {usual, usual == most ? usual / 2 : usual * 2, std::max(usual / 2, least)};
  }

  /// A tile of one scale group from each half quantises its own result, which saves a launch.
  int up_width(int rows) const {
    if (rows > 128 || (!is_hopper_ && device_.kind != DeviceKind::cpu)) return 128;
    return is_by_blocks_ ? std::clamp(2 * shape_.scaling.block_k, 64, 256) : 256;
  }

  /// One block receives all the others' sums, and clusters of over 6 leave many multiprocessors out.
  int most_parts(int rows) const {
    if (!is_hopper_ || rows > 32) return 1;
    return static_cast<int>(
        std::clamp<std::int64_t>(ceil_div(shape_.hidden, step_) / 4, 1, std::min(64 / rows, 6)));
  }

  /// Half of the multiprocessors draw nearly all of the memory's bandwidth.
  int split_for(int rows, int width) const {
    const auto experts = static_cast<double>(shape_.experts);
    const double blocks = std::max(experts * (1 - std::exp(-mean_rows_)), experts * mean_rows_ / rows);
    const double tiles = blocks * static_cast<double>(ceil_div(2 * shape_.n, width));
    return std::clamp(static_cast<int>(std::lround(device_.processors / 2.0 / tiles)), 1, most_parts(rows));
  }

  /// With each depth of ring that is worth trying. Nothing, if it does not fit.
  void add(Tiles& tiles, MatmulTiling tiling, bool is_up) const {
    const int elements = tiling.block_m * tiling.block_n;
    const int sums = is_by_blocks_ && !(is_hopper_ && is_up) ? 2 * elements : elements;
    int warps = elements > 64 * 128 || (!is_hopper_ && sums > 64 * 128) ? 8 : 4;
    if (shape_.scaling.packed && device_.kind == DeviceKind::cuda) {
      // Each warp converts 16 rows of each dot's weights, and holds a step of them beside its sums.
      const int width = tiling.block_n / (is_up ? 2 : 1);
      warps = std::min(width / 16, 8);
      if (warps < 4 || elements > (is_hopper_ ? 128 : 64) * 32 * warps) return;
      if (elements > (is_hopper_ ? 64 : 32) * 32 * warps) tiling.block_k = chunk_columns;
      tiling.unroll = 1;
    }
    const auto keep = [&](const MatmulKnobs& knobs) {
      if (knobs.num_stages >= 2 && std::ranges::count(tiles, knobs) == 0) tiles.push_back(knobs);
    };
    if (device_.kind == DeviceKind::cpu) return keep({tiling});
    if ((is_hopper_ ? elements / 2 : sums) > 64 * 32 * 8) return;
    if (device_.kind == DeviceKind::hip) return keep({tiling, warps, 2});
    const auto fitting = [&](int resident, int most) {
      return MatmulKnobs{
          tiling, warps,
          std::min(shape_.loop(tiling, warps, is_up).stages_that_fit(device_, resident), most)};
    };
    const bool may_share = warps == 4 && fitting(2, most_stages).num_stages >= 3;
    if (!is_up) keep(fitting(may_share ? 2 : 1, 4));
    keep(fitting(!is_up && may_share ? 2 : 1, most_stages));
    if (may_share) keep(fitting(2, is_up ? most_stages : 2));
  }

  const MoeShape& shape_;
  const DeviceProperties& device_;
  std::int64_t m_;
  bool is_hopper_;
  bool is_by_blocks_;
  double mean_rows_;  ///< Of an expert.
  int step_ = shape_.usual_step();
  std::array<int, 3> heights_ = heights();
};

MoeKnobs paired(const MatmulKnobs& up, MatmulKnobs down) {
  down.tiling.group_m = up.tiling.group_m;
  return {up, down};
}

MoeKnobs first_choice(const auto& planner) {
  const auto first = [](const Tiles& tiles) {
    return tiles.empty() ? MatmulKnobs{{16, 64, 64}, 4, 2} : tiles.front();
  };
  return paired(first(planner.up_tiles()), first(planner.down_tiles()));
}

/// Those that differ from the leader in one product.
std::vector<MoeKnobs> near(const auto& planner, const MoeKnobs& leader) {
  std::vector<MoeKnobs> all;
  for (const MatmulKnobs& up : planner.up_tiles()) all.push_back(paired(up, leader.down));
  for (const MatmulKnobs& down : planner.down_tiles()) all.push_back(paired(leader.up, down));
  std::erase(all, leader);
  return all;
}

}  // namespace

int MoeShape::usual_step() const {
  if (scaling.packed) return 2 * chunk_columns;
  return scaling.block_k >= 16 && scaling.block_k <= 256 ? scaling.block_k
                                                         : line_bytes / size_in_bytes(weights);
}

int MoeShape::step_bytes(const MatmulTiling& tiling) const {
  if (scaling.packed) return scaling.packed->code_bytes(whole_chunks(tiling.block_k));
  const bool is_cut = scaling.block_k != 0 && std::min(n, hidden) > scaling.block_k;
  return (is_cut ? std::min(tiling.block_k, std::max(scaling.block_k, 32)) : tiling.block_k) *
         size_in_bytes(weights);
}

DotLoop MoeShape::loop(const MatmulTiling& tiling, int num_warps, bool is_up) const {
  const int dots = is_up ? 2 : 1, elements = tiling.block_m * tiling.block_n;
  DotLoop loop{.rows = tiling.block_m,
               .columns = tiling.block_n / dots,
               .step_bytes = step_bytes(tiling),
               .num_warps = num_warps,
               .dots = dots,
               .split = tiling.split_k,
               .stage_bytes = (4 * std::max(tiling.block_m, 16)) + 128,  // The gathered scales.
               .held_bytes = 1536,
               .output_bytes = is_up ? elements / 2 : 2 * elements,
               .mixes_sums = is_up && scaling.kind == MoeScaling::Kind::block};
  if (!scaling.packed) return loop;
  const int step = whole_chunks(tiling.block_k);
  loop.column_bytes = std::exchange(loop.step_bytes, 2 * step);
  loop.stage_bytes = tiling.block_n * scaling.packed->group_bytes(step);
  // Weights that do not share out among the warps pass through shared memory once they are converted.
  loop.held_bytes += (16 + (loop.columns % (16 * num_warps) == 0 ? 0 : 2 * step)) * tiling.block_n;
  loop.output_bytes = is_up ? elements : 2 * elements;
  return loop;
}

MoeKnobs MoeShape::model_choice(const DeviceProperties& device, std::int64_t m) const {
  const UnsortedPlanner unsorted(*this, device, m);
  return unsorted.is_likely() ? first_choice(unsorted) : first_choice(SortedPlanner(*this, device, m));
}

std::vector<MoeKnobs> MoeShape::candidates(const DeviceProperties& device, std::int64_t m) const {
  const SortedPlanner sorted(*this, device, m);
  const UnsortedPlanner unsorted(*this, device, m);
  std::vector<Knobs> firsts = {first_choice(sorted)};
  if (unsorted.is_plausible()) firsts.push_back(first_choice(unsorted));
  std::vector<Knobs> all = firsts;
  for (const Knobs& first : firsts) std::ranges::copy(neighbours(device, m, first), std::back_inserter(all));
  std::ranges::copy(sorted.portable(), std::back_inserter(all));
  std::erase(all, model_choice(device, m));
  return all;
}

std::vector<MoeKnobs> MoeShape::neighbours(const DeviceProperties& device, std::int64_t m,
                                           const Knobs& leader) const {
  return leader.sorts() ? near(SortedPlanner(*this, device, m), leader)
                        : near(UnsortedPlanner(*this, device, m), leader);
}

}  // namespace tilewright::kernels
