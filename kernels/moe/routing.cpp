#include "kernels/moe/routing.h"

#include <algorithm>
#include <bit>

#include "kernels/common/integers.h"
#include "kernels/common/view_arguments.h"
#include "kernels/quant/token_quant/kernel.h"

namespace tilewright::kernels {
namespace {

/// Up to so many comparisons, each program counts all experts' pairs sooner than a launch would.
constexpr std::int64_t most_comparisons = 16'384;
/// Past that, a program has more warps, and takes this many pairs at once.
constexpr std::int64_t long_chunk = 2048;
constexpr LaunchOptions dependent = {.dependent_launch = true};
constexpr LaunchOptions for_long_chunks = {.num_warps = 8, .dependent_launch = true};

/// Whole tokens, with about so many pairs.
Shape chunk_of(const View& experts, std::int64_t pairs) {
  const std::int64_t slots = std::bit_ceil<std::uint64_t>(known_extent(experts, 1));
  return {std::max<std::int64_t>(pairs / slots, 1), slots};
}

/// For each place in a chunk, how many chunks have `expert` there.
Tile hits_by_place(const View& experts, const Index& expert, const Shape& chunk, int unroll) {
  Tile hits = zeros(chunk, i32);
  for (const Index& t : range(0, experts.extent(0), chunk[0]).unroll(unroll))
    hits += experts.load({t, 0}, chunk, -1) == expert;
  return hits.reshape({chunk.size()});
}

void count_pairs(const View& experts, const View& counts) {
  for (const auto& [expert] : tiles_of(counts, {1}))
    counts.store({expert}, sum(hits_by_place(experts, expert, chunk_of(experts, long_chunk), 4), 0));
}

Tile histogram(const View& experts, std::int64_t expert_count) {
  const Shape chunk = chunk_of(experts, std::min<std::int64_t>(2048 / expert_count, 128));
  Tile hits = zeros({expert_count, chunk.size()}, i32);
  for (const Index& t : range(0, experts.extent(0), chunk[0]))
    hits += experts.load({t, 0}, chunk, -1).reshape({1, chunk.size()}) == arange(expert_count).unsqueeze(1);
  return sum(hits, 1);
}

/// Lists the expert's blocks after the `earlier` ones.
void list_blocks(const View& blocks, int table, int block_rows, const Index& expert, const Tile& is_last,
                 const Tile& earlier, const Tile& begin, const Tile& end) {
  constexpr int at_once = 32;
  const Tile count = (end - begin + (block_rows - 1)) / block_rows;
  for (const Index& done : range(0, count, at_once)) {
    const Tile index = done.to(i32) + arange(at_once);
    const Tile row = (begin + index * block_rows).unsqueeze(1);
    const Tile column = arange(block_columns);
    blocks.store({table, select(index < count, 1 + earlier + index, -1), 0},
                 select(column == int{block_expert}, expert.to(i32),
                        select(column == int{block_begin}, row, minimum(row + block_rows, end))));
  }
  when(is_last, [&] {
    blocks.store({table, 0, 0}, select(arange(block_columns) == int{block_end}, end, earlier + count));
  });
}

struct Sorting {
  std::array<int, 2> block_rows;
  bool is_counted;
  bool quantises;
  int group_size;

  int quantised_rows() const {
    return group_size == 0 ? 1 : std::max((is_counted ? 8192 : 1024) / group_size, 1);
  }
  bool operator==(const Sorting&) const = default;
};

/// Each place in a chunk gets a run of the expert's rows, so that the second pass needs no scan.
void place_pairs(const Sorting& c, const Index& expert, const View& experts, const View& weights,
                 const View& counted, const View& tokens, const View& row_weights, const View& rows,
                 const View& blocks) {
  const std::int64_t expert_count = known_extent(counted, 0);
  const Shape chunk = chunk_of(experts, c.is_counted ? long_chunk : 128);
  const Tile counts = c.is_counted ? counted.load({0}, {expert_count}) : histogram(experts, expert_count);
  const Tile hits = hits_by_place(experts, expert, chunk, c.is_counted ? 4 : 1);
  const Tile earlier = select(arange(expert_count) < expert, counts, 0);
  const auto blocks_in = [&](int table) {
    return (earlier + (c.block_rows[table] - 1)) / c.block_rows[table];
  };
  const std::vector<Tile> sums =
      reduce_all({blocks_in(0), blocks_in(1), earlier, select(arange(expert_count) <= expert, counts, 0)}, 0,
                 [](const std::vector<Tile>& a, const std::vector<Tile>& b) {
                   return std::vector{a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]};
                 });
  const Tile &begin = sums[2], &end = sums[3];

  Tile next = (begin + cumsum(hits, 0) - hits).reshape(chunk);
  Tile coming = experts.load({0, 0}, chunk, -1), coming_weights = weights.load({0, 0}, chunk);
  const int step = static_cast<int>(chunk[0]);
  for (const Index& t : range(0, select(end > begin, experts.extent(0), 0), step)) {
    const Tile is_hit = coming == expert;
    const Tile weight = select(is_hit, coming_weights, 0);  // It so takes the layout of the ids.
    coming = experts.load({t + step, 0}, chunk, -1);
    coming_weights = weights.load({t + step, 0}, chunk);
    const Tile token = (t + arange(step).unsqueeze(1)).to(i32);
    (tokens.pointer() + next).store(token, is_hit);
    (rows.pointer() + token * rows.stride(0) + arange(chunk[1])).store(next, is_hit);
    (row_weights.pointer() + next).store(weight, is_hit);
    next += is_hit;
  }
  for (const int table : {0, 1})
    list_blocks(blocks, table, c.block_rows[table], expert, expert == expert_count - 1, sums[table], begin,
                end);
}

void sort_and_quantise(const Sorting& c, const View& experts, const View& weights, const View& counts,
                       const View& tokens, const View& row_weights, const View& rows, const View& blocks,
                       const View& x, const View& q, const View& scales) {
  const Index job = program_id(0) - counts.extent(0);
  const auto quantise = [&] {
    if (!c.quantises) return;
    const Index m = job / scales.extent(1) * c.quantised_rows();
    const Index group = job % scales.extent(1);
    const Quantised part =
        c.group_size == 0
            ? quantise_tokens(x.load({m, 0}, {1, known_extent(x, 1)}), q.dtype())
            : quantise_rows(x.load({m, group * c.group_size}, {c.quantised_rows(), c.group_size}), q.dtype());
    q.store({m, group * c.group_size}, part.values);
    scales.store({m, group}, part.scales);
  };
  when(
      job < 0,
      [&] { place_pairs(c, program_id(0), experts, weights, counts, tokens, row_weights, rows, blocks); },
      quantise);
}

void sum_pairs(int columns, const View& products, const View& experts, const View& rows,
               const Scalar<std::int32_t>& expert_count, const View& out) {
  for (const auto& [t, n] : tiles_of(out, {1, columns})) {
    // All loads of a kind come before the first use of one, so that they wait together.
    const std::int64_t slots = known_extent(experts, 1);
    std::vector<Tile> ids(slots), places(slots), terms(slots);
    for (int i = 0; i < slots; ++i) {
      ids[i] = experts.load({t, i}, {});
      places[i] = rows.load({t, i}, {});
    }
    for (int i = 0; i < slots; ++i)
      terms[i] =
          products.load({select(ids[i] >= 0 && ids[i] < expert_count, places[i], -1), n}, {1, columns});
    Tile total = zeros({1, columns}, f32);
    for (const Tile& term : terms) total += term;
    out.store({t, n}, total.to(out.dtype()));
  }
}

}  // namespace

Calls bind_sort(const MoeRouting& routing, std::array<int, 2> block_rows,
                const std::optional<QuantisingJob>& job, const SortedPairs& sorted) {
  static const auto counting = kernel("moe_count", count_pairs);
  static const auto sorting = kernel("moe_sort", sort_and_quantise);
  const TensorView& experts = routing.experts;
  const std::int64_t expert_count = sorted.counts.shape()[0];
  const Sorting c{block_rows, experts.shape().size() * expert_count > most_comparisons, job.has_value(),
                  job ? job->group_size : 0};
  const ViewArgument ids =
      c.is_counted ? with_known_width(experts) : with_known_width(experts).with_any_layout();
  const ViewArgument counts = ViewArgument(sorted.counts).with_constant_extents({0});
  LaunchOptions options = c.is_counted ? for_long_chunks : dependent;
  options.grid = {expert_count +
                  (job ? ceil_div(experts.shape()[0], c.quantised_rows()) * job->scales.shape()[1] : 0)};
  const auto of_job = [&](TensorView QuantisingJob::* operand) {
    return job ? with_known_width(*job.*operand) : ids;
  };

  Calls calls;
  if (c.is_counted) calls.push_back(counting.bind(for_long_chunks, ids, counts));
  calls.push_back(sorting.bind(options, c, ids, any_layout(routing.weights), counts,
                               any_layout(sorted.tokens), any_layout(sorted.weights),
                               with_known_width(sorted.rows).with_any_layout(), sorted.blocks,
                               of_job(&QuantisingJob::x), of_job(&QuantisingJob::q),
                               of_job(&QuantisingJob::scales).with_any_layout()));
  return calls;
}

Call bind_token_sums(const TensorView& products, const TensorView& experts, const SortedPairs& sorted,
                     const TensorView& out) {
  static const auto summing = kernel("moe_sum", sum_pairs);
  // A small batch waits for its loads, and a thread that holds fewer elements makes them all at once.
  const int columns = out.shape().size() <= (1 << 18) ? 256 : 1024;
  return summing.bind(dependent, columns, with_known_width(products),
                      with_known_width(experts).with_any_layout(),
                      with_known_width(sorted.rows).with_any_layout(),
                      static_cast<std::int32_t>(sorted.counts.shape()[0]), with_known_width(out));
}

}  // namespace tilewright::kernels
