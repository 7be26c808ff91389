#include "kernels/fused_moe/routing.h"

#include <algorithm>
#include <bit>

#include "kernels/operands.h"
#include "kernels/token_quant/kernel.h"
#include "tilewright/tilewright.h"

namespace tilewright::kernels {
namespace {

/// Up to so many comparisons, each program counts all experts' pairs sooner than a launch would.
constexpr std::int64_t most_comparisons = 16'384;
constexpr std::int64_t summed_columns = 1024;
constexpr LaunchOptions dependent = {.dependent_launch = true};

std::int64_t known(const View& view, int axis) { return view.constant_extent(axis).value_or(0); }

/// Whole tokens, with about so many pairs.
Shape chunk_of(const View& experts, std::int64_t pairs) {
  const auto slots = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(known(experts, 1))));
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
    counts.store({expert}, sum(hits_by_place(experts, expert, chunk_of(experts, 1024), 4), 0));
}

Tile histogram(const View& experts, std::int64_t expert_count) {
  const Shape chunk = chunk_of(experts, std::min<std::int64_t>(2048 / expert_count, 128));
  Tile hits = zeros({expert_count, chunk.size()}, i32);
  for (const Index& t : range(0, experts.extent(0), chunk[0]))
    hits += experts.load({t, 0}, chunk, -1).reshape({1, chunk.size()}) == arange(expert_count).unsqueeze(1);
  return sum(hits, 1);
}

void list_blocks(const View& blocks, int table, int block_rows, const Index& expert, const Tile& counts,
                 const Tile& begin, const Tile& end) {
  constexpr int at_once = 32;
  const Tile is_earlier = arange(counts.shape()[0]) < expert;
  const Tile first = 1 + sum(select(is_earlier, (counts + (block_rows - 1)) / block_rows, 0), 0);
  const Tile count = (end - begin + (block_rows - 1)) / block_rows;
  for (const Index& done : range(0, count, at_once)) {
    const Tile index = done + arange(at_once);
    const Tile row = (begin + index * block_rows).unsqueeze(1);
    const Tile column = arange(block_columns);
    blocks.store({table, select(index < count, first + index, -1), 0},
                 select(column == int{block_expert}, expert,
                        select(column == int{block_begin}, row, minimum(row + block_rows, end))));
  }
  when(expert == counts.shape()[0] - 1, [&] { blocks.store({table, 0, 0}, first + count - 1); });
}

struct Sorting {
  std::array<int, 2> block_rows;
  bool is_counted;
  bool quantises;
  int group_size;

  int quantised_rows() const {
    return group_size == 0 ? 1 : std::max((is_counted ? 4096 : 1024) / group_size, 1);
  }
  bool operator==(const Sorting&) const = default;
};

/// Each place in a chunk gets a run of the expert's rows, so that the second pass needs no scan.
void place_pairs(const Sorting& c, const Index& expert, const View& experts, const View& counted,
                 const View& tokens, const View& rows, const View& blocks) {
  const std::int64_t expert_count = known(counted, 0);
  const Shape chunk = chunk_of(experts, c.is_counted ? 1024 : 128);
  const int unroll = c.is_counted ? 4 : 1;
  const Tile counts = c.is_counted ? counted.load({0}, {expert_count}) : histogram(experts, expert_count);
  const Tile hits = hits_by_place(experts, expert, chunk, unroll);
  const Tile begin = sum(select(arange(expert_count) < expert, counts, 0), 0);
  const Tile end = sum(select(arange(expert_count) <= expert, counts, 0), 0);

  Tile next = (begin + cumsum(hits, 0) - hits).reshape(chunk);
  for (const Index& t : range(0, select(end > begin, experts.extent(0), 0), chunk[0]).unroll(unroll)) {
    const Tile is_hit = experts.load({t, 0}, chunk, -1) == expert;
    const Tile token = t + arange(chunk[0]).unsqueeze(1);
    (tokens.pointer() + next).store(token, is_hit);
    (rows.pointer() + token * rows.stride(0) + arange(chunk[1])).store(next, is_hit);
    next += is_hit;
  }
  for (const int table : {0, 1}) list_blocks(blocks, table, c.block_rows[table], expert, counts, begin, end);
}

void sort_and_quantise(const Sorting& c, const View& experts, const View& counts, const View& tokens,
                       const View& rows, const View& blocks, const View& x, const View& q,
                       const View& scales) {
  const Index job = program_id(0) - counts.extent(0);
  const auto quantise = [&] {
    if (!c.quantises) return;
    const Index m = job / scales.extent(1) * c.quantised_rows();
    const Index group = job % scales.extent(1);
    const Quantised part =
        c.group_size == 0
            ? quantise_tokens(x.load({m, 0}, {1, known(x, 1)}), q.dtype())
            : quantise_rows(x.load({m, group * c.group_size}, {c.quantised_rows(), c.group_size}), q.dtype());
    q.store({m, group * c.group_size}, part.values);
    scales.store({m, group}, part.scales);
  };
  when(job < 0, [&] { place_pairs(c, program_id(0), experts, counts, tokens, rows, blocks); }, quantise);
}

void sum_pairs(const View& products, const View& experts, const View& weights, const View& rows,
               const Scalar<std::int32_t>& expert_count, const Scalar<float>& scaling, const View& out) {
  for (const auto& [t, n] : tiles_of(out, {1, summed_columns})) {
    Tile total = zeros({1, summed_columns}, f32);
    for (int slot = 0; slot < known(experts, 1); ++slot) {
      const Tile expert = experts.load({t, slot}, {});
      const Tile is_here = expert >= 0 && expert < expert_count;
      const Tile product = products.load({select(is_here, rows.load({t, slot}, {}), -1), n}, total.shape());
      total = fma(product.to(f32), select(is_here, weights.load({t, slot}, {}), 0), total);
    }
    out.store({t, n}, (total * scaling).to(out.dtype()));
  }
}

ViewArgument wide(const TensorView& matrix) { return ViewArgument(matrix).with_constant_extents({1}); }

}  // namespace

std::vector<Call> bind_sort(const TensorView& experts, std::array<int, 2> block_rows,
                            const std::optional<QuantisingJob>& job, const SortedPairs& sorted) {
  static const auto counting = kernel("moe_count", count_pairs);
  static const auto sorting = kernel("moe_sort", sort_and_quantise);
  const std::int64_t expert_count = sorted.counts.shape()[0];
  const Sorting c{block_rows, experts.shape().size() * expert_count > most_comparisons, job.has_value(),
                  job ? job->group_size : 0};
  const ViewArgument ids = c.is_counted ? wide(experts) : wide(experts).with_any_layout();
  const ViewArgument counts = ViewArgument(sorted.counts).with_constant_extents({0});
  LaunchOptions options = dependent;
  options.grid = {expert_count +
                  (job ? ceil_div(experts.shape()[0], c.quantised_rows()) * job->scales.shape()[1] : 0)};
  const auto of_job = [&](TensorView QuantisingJob::* operand) { return job ? wide(*job.*operand) : ids; };

  std::vector<Call> calls;
  if (c.is_counted) calls.push_back(counting.bind(dependent, ids, counts));
  calls.push_back(sorting.bind(options, c, ids, counts, ViewArgument(sorted.tokens).with_any_layout(),
                               wide(sorted.rows).with_any_layout(), sorted.blocks, of_job(&QuantisingJob::x),
                               of_job(&QuantisingJob::q), of_job(&QuantisingJob::scales).with_any_layout()));
  return calls;
}

Call bind_weighted_sum(const TensorView& products, const MoeRouting& routing, const SortedPairs& sorted,
                       float scaling, const TensorView& out) {
  static const auto summing = kernel("moe_sum", sum_pairs);
  return summing.bind(dependent, wide(products), wide(routing.experts).with_any_layout(),
                      wide(routing.weights).with_any_layout(), wide(sorted.rows).with_any_layout(),
                      static_cast<std::int32_t>(sorted.counts.shape()[0]), scaling, wide(out));
}

}  // namespace tilewright::kernels
