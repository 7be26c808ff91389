// The two products are tuned apart: each has a short list of tiles, likeliest first, and a config is a pair.
#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/common/integers.h"
#include "kernels/gemm/cost_model.h"
#include "kernels/moe/shape.h"

namespace tilewright::kernels {
namespace {

using Tiles = std::vector<MatmulKnobs>;

/// Deeper rings gain nothing, and take the room of the next launch's blocks.
constexpr int most_stages = 8;
constexpr int line_bytes = 128;
/// Two warp groups hold so many rows of a tile that is 128 wide.
constexpr int tallest = 160;

class Planner {
 public:
  Planner(const MoeShape& shape, const DeviceProperties& device, std::int64_t m)
      : shape(shape), device(device), m(m) {}

 protected:
  const MoeShape& shape;
  const DeviceProperties& device;
  std::int64_t m;
  bool is_hopper = multiplies_in_warp_groups(device);
  int step = shape.usual_step();
};

class SortedPlanner : Planner {
 public:
  using Planner::Planner;

  Tiles up_tiles() const {
    Tiles tiles;
    for (const int rows : heights_) {
      const int usual = up_width(rows);
      for (const int width : {usual, usual == 128 && rows <= 128 ? 256 : usual / 2}) {
        const int split = split_for(rows, width);
        for (const int parts :
             {split, std::min(split + (split + 1) / 2, most_parts(rows)), (split * 2 + 2) / 3})
          add(tiles, {rows, width, step, group(rows), 1, parts}, true);
        if (rows != heights_.front() && rows < 64) break;
      }
    }
    return tiles;
  }

  Tiles down_tiles() const {
    const bool is_deep = shape.n > std::int64_t{8} * step;
    Tiles tiles;
    for (const int rows : heights_) {
      const int unroll = !is_hopper || rows > (is_deep ? 128 : 32) || (is_deep && !is_by_blocks_) ? 1
                         : is_deep                                                                ? 4
                                                                                                  : 2;
      const bool is_wide = is_deep && rows == 128 && !is_by_blocks_;
      for (const int width : {is_wide ? 256 : 128, 64, is_wide ? 128 : 256}) {
        add(tiles, {rows, width, step, 1, unroll}, false);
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
      add(tiles, {rows, width, step, group(rows)}, true);
      if (tiles.empty()) continue;
      MatmulKnobs& tile = tiles.front();
      tile.num_stages = std::min(tile.num_stages, 4);
      all.push_back({tile, tile});
    }
    return all;
  }

 private:
  /// An expert's blocks share its weights, so they run together. With narrow experts they do so anyway.
  int group(int rows) const { return mean_rows_ > 2 * rows && shape.n > 2048 ? 8 : 1; }

  /// The first takes nearly every expert's rows in one block, so that their weights are read once.
  std::array<int, 3> heights() const {
    const int least = is_hopper ? 8 : 16;
    const int most = is_hopper ? 128 : 64;
    const double rows = std::min(mean_rows_ + 2.5 * std::sqrt(mean_rows_), static_cast<double>(m));
    if (is_hopper && rows > most && rows <= tallest) return {tallest, most, most / 2};
    if (is_hopper && shape.scaling.packed && rows > 64 && rows <= 96) return {96, most, most / 2};
    const int usual = std::clamp(
        static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::min(rows, 128.0)))), least, most);
    return {usual, usual == most ? usual / 2 : usual * 2, std::max(usual / 2, least)};
  }

  /// A tile of one scale group from each half quantises its own result, which saves a launch.
  int up_width(int rows) const {
    if (rows > 128 || (!is_hopper && device.kind != DeviceKind::cpu)) return 128;
    return is_by_blocks_ ? std::clamp(2 * shape.scaling.block_k, 64, 256) : 256;
  }

  /// One block receives all the others' sums, and clusters of over 6 leave many multiprocessors out.
  int most_parts(int rows) const {
    if (!is_hopper || rows > 32) return 1;
    return static_cast<int>(
        std::clamp<std::int64_t>(ceil_div(shape.hidden, step) / 4, 1, std::min(64 / rows, 6)));
  }

  /// Half of the multiprocessors draw nearly all of the memory's bandwidth.
  int split_for(int rows, int width) const {
    const auto experts = static_cast<double>(shape.experts);
    const double blocks = std::max(experts * (1 - std::exp(-mean_rows_)), experts * mean_rows_ / rows);
    const double tiles = blocks * static_cast<double>(ceil_div(2 * shape.n, width));
    return std::clamp(static_cast<int>(std::lround(device.processors / 2.0 / tiles)), 1, most_parts(rows));
  }

  /// With each depth of ring that is worth trying. Nothing, if it does not fit.
  void add(Tiles& tiles, MatmulTiling tiling, bool is_up) const {
    const int elements = tiling.block_m * tiling.block_n;
    const int sums = is_by_blocks_ && !(is_hopper && is_up) ? 2 * elements : elements;
    int warps = elements > 64 * 128 || (!is_hopper && sums > 64 * 128) ? 8 : 4;
    if (shape.scaling.packed && device.kind == DeviceKind::cuda) {
      // Each warp converts 16 rows of each dot's weights, and holds a step of them beside its sums.
      const int width = tiling.block_n / (is_up ? 2 : 1);
      warps = std::min(width / 16, 8);
      if (warps < 4 || elements > (is_hopper ? 128 : 64) * 32 * warps) return;
      if (elements > (is_hopper ? 64 : 32) * 32 * warps) tiling.block_k = chunk_columns;
      tiling.unroll = 1;
    }
    const auto keep = [&](const MatmulKnobs& knobs) {
      if (knobs.num_stages >= 2 && std::ranges::count(tiles, knobs) == 0) tiles.push_back(knobs);
    };
    if (device.kind == DeviceKind::cpu) return keep({tiling});
    if ((is_hopper ? elements / 2 : sums) > 64 * 32 * 8) return;
    if (device.kind == DeviceKind::hip) return keep({tiling, warps, 2});
    const auto fitting = [&](int resident, int most) {
      return MatmulKnobs{tiling, warps,
                         std::min(shape.loop(tiling, warps, is_up).stages_that_fit(device, resident), most)};
    };
    const bool may_share = warps == 4 && fitting(2, most_stages).num_stages >= 3;
    if (!is_up) keep(fitting(may_share ? 2 : 1, 4));
    keep(fitting(!is_up && may_share ? 2 : 1, most_stages));
    if (may_share) keep(fitting(2, is_up ? most_stages : 2));
  }

  bool is_by_blocks_ = shape.scaling.kind == MoeScaling::Kind::block;
  /// Of an expert.
  double mean_rows_ = static_cast<double>(m) * shape.top_k / static_cast<double>(shape.experts);
  std::array<int, 3> heights_ = heights();
};

/// The two launches overlap, so their rings are sized to lie on one multiprocessor together.
class UnsortedPlanner : Planner {
 public:
  using Planner::Planner;

  /// Whether the tuner should try it at all.
  bool is_plausible() const {
    // The CPU would pay for the rows that the second product throws away.
    const bool has_whole_steps = shape.scaling.block_k == 0 || shape.scaling.block_k == step;
    return device.kind != DeviceKind::cpu && has_whole_steps && shape.top_k <= 16 &&
           (m == 1 || 2 * m * shape.top_k <= shape.experts);
  }

  /// Whether it should beat sorting. Two tokens that share an expert read it twice, from the cache if at
  /// once.
  bool is_likely() const {
    const bool seldom_shares =
        4 * m * shape.top_k <= shape.experts && up_tile_count(256) <= device.processors;
    return is_hopper && is_plausible() && (m == 1 || seldom_shares);
  }

  Tiles up_tiles() const {
    Tiles tiles;
    std::array rings = {std::pair{128, 80}, std::pair{256, 96}, std::pair{256, 192}, std::pair{64, 40}};
    const bool suits_longest_split = shape.n % 128 == 0 && split_for(up_tile_count(256), 1, 6) == 6;
    if (suits_longest_split) std::swap(rings[0], rings[1]);
    for (const auto& [width, kilobytes] : rings) {
      const bool is_wide = width == 256;
      const std::int64_t most = std::min<std::int64_t>(is_wide ? 6 : 4, ceil_div(shape.hidden, step) / 8);
      const int split = split_for(up_tile_count(width), is_wide ? 1 : 2, most);
      for (const int parts : {split, std::max(split - 1, 1)})
        add(tiles, {1, width, step, 1, 1, parts}, kilobytes, true);
    }
    return tiles;
  }

  Tiles down_tiles() const {
    Tiles tiles;
    const auto add_with = [&](int width, int steps, int kilobytes, int fewer_parts) {
      const int depth = steps * step;
      const std::int64_t most =
          shape.n > std::int64_t{2} * depth ? std::min<std::int64_t>(ceil_div(shape.n, depth), 4) : 1;
      const int split = split_for(m * ceil_div(shape.hidden, width), 2, most);
      add(tiles, {1, width, depth, 1, shape.scaling.packed ? 1 : 4, std::max(split - fewer_parts, 1)},
          kilobytes, false);
    };
    // Where each multiprocessor gets one whole tile, it fetches as much of it as it can before it may begin.
    if (shape.n <= std::int64_t{4} * step && m * ceil_div(shape.hidden, 64) <= device.processors)
      add_with(64, 2, 112, 0);
    for (const int kilobytes : {96, 112, 64}) add_with(64, 2, kilobytes, 0);
    add_with(64, 2, 96, 1);
    for (const int width : {128, 32}) add_with(width, 2, 96, 0);
    if (size_in_bytes(shape.weights) > 1 && !shape.scaling.packed) {
      for (const int kilobytes : {96, 128}) add_with(64, 4, kilobytes, 0);
    }
    return tiles;
  }

 private:
  std::int64_t up_tile_count(int width) const { return m * shape.top_k * ceil_div(2 * shape.n, width); }

  /// As many parts as can all run at once. Clusters of over two leave some multiprocessors out.
  int split_for(std::int64_t tiles, int blocks_a_processor, std::int64_t most) const {
    if (!is_hopper) return 1;
    const std::int64_t places = std::int64_t{device.processors} * blocks_a_processor;
    tiles = std::max<std::int64_t>(tiles, 1);
    const std::int64_t parts = std::max(std::min<std::int64_t>(places / tiles, 2), places * 9 / 10 / tiles);
    return static_cast<int>(std::max<std::int64_t>(std::min(parts, most), 1));
  }

  void add(Tiles& tiles, const MatmulTiling& tiling, int ring_kilobytes, bool is_up) const {
    const int stage = std::max(tiling.block_n, 64) * shape.step_bytes(tiling);
    const int warps = shape.scaling.packed && tiling.block_n >= (is_up ? 256 : 128) ? 8 : 4;
    const int fitting = shape.loop(tiling, warps, is_up).stages_that_fit(device);
    const bool lie_in_registers = device.kind == DeviceKind::hip;
    if (fitting < (lie_in_registers ? 1 : 2)) return;
    const MatmulKnobs knobs{
        tiling, warps,
        lie_in_registers ? 2 : std::clamp(ring_kilobytes * 1024 / stage, 2, std::min(fitting, 16))};
    if (std::ranges::count(tiles, knobs) == 0) tiles.push_back(knobs);
  }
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
