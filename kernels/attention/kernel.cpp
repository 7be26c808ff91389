// The tokens of all requests are laid end to end and cut into equal parts, so programs have equal work
// however ragged the batch is. A request that lies within one part is finished there. The others are merged
// afterwards. Places on that line are sums of lengths, so `kv_indptr` need not rise.
#include "kernels/attention/kernel.h"

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/common/integers.h"
#include "kernels/common/view_arguments.h"
#include "tilewright/tilewright.h"

namespace tilewright::kernels {
namespace {

using Int = Scalar<std::int32_t>;
using Float = Scalar<float>;

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float lowest_float = std::numeric_limits<float>::lowest();

/// One request, or a block of them. One whose end is before its start is empty.
struct Request {
  Request(const View& indptr, const Tile& tokens, const Tile& request, const Shape& shape, int step)
      : start(clamp(indptr.load({request}, shape), 0, tokens)),
        length(maximum(clamp(indptr.load({request + 1}, shape), 0, tokens) - start, 0)),
        steps((length + (step - 1)) / step) {}

  /// The steps that it takes up on the line. The last is a gap, and stands for the cost of starting it.
  Tile span() const { return steps + 1; }

  Tile start, length, steps;
};

/// A run of the line of all requests' steps.
struct Part {
  Part(const View& indptr, const Tile& tokens, const Tile& least_steps, int step) {
    constexpr int block = 128;
    const Tile batch = indptr.extent(0) - 1;
    const auto spans = [&](const Index& first) {
      return select(first + arange(block) < batch, Request(indptr, tokens, first, {block}, step).span(), 0);
    };
    Tile all = zeros({block}, tokens.dtype());
    for (const Index& first : range(0, batch, block)) all += spans(first);
    size = maximum((sum(all, 0) + num_programs(2) - 1) / num_programs(2), least_steps);
    begin = program_id(2) * size;

    Tile passed = zeros({}, tokens.dtype());
    first_request = end_request = first_place = passed;
    for (const Index& first : range(0, batch, block)) {
      const Tile span = spans(first), end = passed + cumsum(span, 0);
      // Only its gap may lie in the part.
      const Tile is_before = end - 1 <= begin && end - span < begin && span > 0;
      const std::vector<Tile> sums =
          reduce_all({is_before.to(i32), (end - span < begin + size && span > 0).to(i32),
                      select(is_before, span, 0), span},
                     0, [](const std::vector<Tile>& a, const std::vector<Tile>& b) {
                       return std::vector{a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]};
                     });
      first_request += sums[0];
      end_request += sums[1];
      first_place += sums[2];
      passed += sums[3];
    }
  }

  Tile begin, size;
  Tile first_request, end_request;  ///< Those that reach into it.
  Tile first_place;                 ///< Where the first of them starts on the line.
};

/// Only two requests can reach beyond a part: one that began before it, and one that begins in it.
Tile scratch_row(const Tile& part, const Tile& begins_in_it) { return 2 * part + begins_in_it; }

/// With no weight at all, a mean is zero.
Tile reciprocal(const Tile& total) { return select(total == 0, 0, 1 / total); }

/// To a whole number of the tensor cores' steps.
std::int64_t padded_columns(const View& view) { return round_up(known_extent(view, view.rank() - 1), 16); }

/// Heads are [KV head, head in its group], and the cache is [KV head, slot, column]. Logarithms are to
/// base 2.
void attend(int block_h, int block_n, bool values_in_keys, const View& q, const View& k, const View& v,
            const View& kv_indptr, const View& kv_indices, const Int& least_steps, const Float& scale,
            const Float& cap, const View& out, const View& partial, const View& log_totals,
            const View& cuts) {
  const Index head = program_id(0) * block_h;
  const Index kv_head = program_id(1);
  const Index part = program_id(2);
  const std::int64_t width = padded_columns(v);
  // Columns that are values too get a tile of their own, which both dots use.
  const std::int64_t front = values_in_keys ? width : padded_columns(k);
  const std::int64_t rest = padded_columns(k) - front;
  const Part own(kv_indptr, kv_indices.extent(0), least_steps, block_n);
  const Tile lists_requests = cuts.extent(0) == kv_indptr.extent(0) - 1;
  const auto list = [&](const Tile& is_wanted, const Tile& row, const Tile& entry) {
    cuts.store({select(is_wanted && head == 0 && kv_head == 0, row, -1), 0}, entry.to(i32));
  };
  list(!lists_requests, part, zeros({cut_columns}, i32));

  Tile next_place = own.first_place;
  for (const Index& b : range(own.first_request, own.end_request)) {
    const Request request(kv_indptr, kv_indices.extent(0), b, {}, block_n);
    const Tile skipped = own.begin - next_place;
    const Tile last_part = (next_place + maximum(request.steps - 1, 0)) / own.size;
    next_place += request.span();
    // Of the requests that begin in a part only the last can be cut, so it may overwrite the others.
    const Tile column = arange(cut_columns);
    list(skipped <= 0, select(lists_requests, b, part),
         select(column == int{cut_request}, b, select(column == int{cut_first_part}, part, last_part)));
    const Tile begin = request.start + maximum(skipped, 0) * block_n;
    const Tile end =
        request.start + minimum(minimum(skipped + own.size, request.steps) * block_n, request.length);
    const View pages = kv_indices.pointer().view({end}, {kv_indices.stride(0)});

    Tile next_slots = pages.load({begin}, {block_n}, -1);
    const Tile queries = q.load({b, kv_head, head, 0}, {block_h, front});
    const Tile other_queries = rest > 0 ? q.load({b, kv_head, head, front}, {block_h, rest}) : queries;
    Tile largest = full({block_h, 1}, lowest_float, f32);  // Finite, since every slot may be skipped.
    Tile totals = zeros({block_h, block_n}, f32);          // Summing each row can wait until the end.
    Tile acc = zeros({block_h, width}, f32);
    for (const Index& n : range(begin, end, block_n)) {
      // Slots are loaded a step ahead, so that no fetch waits for them.
      const Tile slots = next_slots;
      next_slots = pages.load({n + block_n}, {block_n}, -1);
      const Tile keys = k.load({kv_head, slots, 0}, {block_n, front});
      const Tile other_keys = rest > 0 ? k.load({kv_head, slots, front}, {block_n, rest}) : keys;
      Tile scores = dot(queries, keys.t());
      if (rest > 0) scores += dot(other_queries, other_keys.t());
      when(cap > 0, [&] { scores = tanh(scores * (scale / cap)); });
      scores *= select(cap > 0, cap, scale) * std::numbers::log2e;
      // In a tall tile a thread has many slots, and loads them again from the cache rather than keep them.
      const Tile listed = block_h < 64 ? slots : pages.load({n}, {block_n}, -1);
      scores = select(listed >= 0 && listed < k.extent(1), scores, -infinity);

      const Tile new_largest = maximum(largest, max(scores, 1, keep_axis));
      const Tile weights = exp2(scores - new_largest);
      const Tile correction = exp2(largest - new_largest);
      largest = new_largest;
      totals = totals * correction + weights;
      const Tile values = values_in_keys ? keys : v.load({kv_head, slots, 0}, {block_n, width});
      acc = acc * correction + dot(weights.to(v.dtype()), values);
    }
    const Tile total = sum(totals, 1, keep_axis);
    const Tile mean = acc * reciprocal(total);
    const Tile row = scratch_row(part, skipped <= 0);
    when(
        end - begin == request.length, [&] { out.store({b, kv_head, head, 0}, mean.to(out.dtype())); },
        [&] {
          partial.store({row, kv_head, head, 0}, mean);
          log_totals.store({row, kv_head, head, 0}, largest + log2(total));
        });
  }
}

/// `tile` is parts by heads by columns.
void merge(const Shape& tile, const View& partial, const View& log_totals, const View& cuts,
           const View& out) {
  for (const auto& [row, head, column] :
       tiles_of({cuts.extent(0), out.extent(1), out.extent(2)}, {1, tile[1], tile[2]})) {
    const Tile b = cuts.load({row, int{cut_request}}, {});
    const Tile first_part = cuts.load({row, int{cut_first_part}}, {});
    const Tile last_part = cuts.load({row, int{cut_last_part}}, {});
    continue_if(first_part == last_part);
    Tile largest = full({1, tile[1], 1}, lowest_float, f32);
    Tile total = zeros({1, tile[1], 1}, f32);
    Tile acc = zeros({1, tile[1], tile[2]}, f32);
    for (const Index& first : range(first_part, last_part + 1, tile[0])) {
      const Tile part = first + arange(tile[0]);
      const Tile rows = select(part <= last_part, scratch_row(part, part == first_part), -1);
      const Tile logs = log_totals.load({rows, head, 0}, {tile[0], tile[1], 1}, -infinity);
      const Tile means = partial.load({rows, head, column}, tile);
      const Tile new_largest = maximum(largest, max(logs, 0, keep_axis));
      const Tile weights = exp2(logs - new_largest);
      const Tile correction = exp2(largest - new_largest);
      largest = new_largest;
      total = total * correction + sum(weights, 0, keep_axis);
      acc = acc * correction + sum(weights * means, 0, keep_axis);
    }
    out.store({b, head, column}, (acc * reciprocal(total)).to(out.dtype()));
  }
}

/// [rows, heads, columns] as [rows, KV heads, group, columns].
ViewArgument by_group(const TensorView& x, std::int64_t kv_heads) {
  const std::int64_t group = x.shape()[1] / kv_heads;
  const Shape& strides = x.strides();
  return ViewArgument({x.device(),
                       x.data(),
                       x.dtype(),
                       {x.shape()[0], kv_heads, group, x.shape()[2]},
                       {strides[0], group * strides[1], strides[1], strides[2]}})
      .with_constant_extents({1, 2, 3});
}

ViewArgument by_head(const TensorView& pool) {
  const auto swapped = [](const Shape& axes) { return Shape{axes[1], axes[0], axes[2]}; };
  return ViewArgument(
             {pool.device(), pool.data(), pool.dtype(), swapped(pool.shape()), swapped(pool.strides())})
      .with_constant_extents({0, 2});
}

Shape merge_tile(int parts, std::int64_t heads, std::int64_t value_size) {
  constexpr std::int64_t columns_a_warp = 128;
  const auto each_part = static_cast<std::int64_t>(std::bit_floor(merged_elements / parts));
  const std::int64_t columns = std::min({each_part, round_up(value_size, 16), columns_a_warp});
  return {parts, std::min(each_part / columns, heads), columns};
}

}  // namespace

Calls bind_decode_attention(const Operands& operands, const Knobs& given) {
  static const auto attending = kernel("decode_attention", attend);
  static const auto merging = kernel("decode_attention_merge", merge);
  const auto knobs = as_struct<AttentionKnobs>(given);
  const TensorView &q = operands["q"], &k = operands["k"], &out = operands["out"],
                   &scratch = operands["scratch"];
  const std::int64_t heads = q.shape()[1], kv_heads = k.shape()[1], value_size = out.shape()[2];
  const std::optional<TensorView>& v = operands.find("v");
  const float scale =
      operands.number_if_given("scale").value_or(1 / std::sqrt(static_cast<float>(q.shape()[2])));
  const std::int64_t parts = std::min<std::int64_t>(knobs.parts, most_attention_parts(heads));
  const std::int64_t logs_start = 2 * parts * heads * value_size * size_in_bytes(f32);
  const TensorView partial(scratch.device(), scratch.data(), f32, {2 * parts, heads, value_size});
  const TensorView log_totals(scratch.device(), scratch.slice(0, logs_start, scratch.shape()[0]).data(), f32,
                              {2 * parts, heads, 1});
  const std::int64_t cuts_start = logs_start + (2 * parts * heads * size_in_bytes(f32));
  const ViewArgument cuts = any_layout({scratch.device(),
                                        scratch.slice(0, cuts_start, scratch.shape()[0]).data(),
                                        i32,
                                        {std::min(parts, q.shape()[0]), cut_columns}});

  Calls launches = attending.bind(
      {.num_warps = knobs.num_warps,
       .num_stages = knobs.num_stages,
       .grid = {ceil_div(heads / kv_heads, knobs.block_h), kv_heads, q.shape()[0] > 0 ? parts : 0},
       .dependent_launch = true},
      knobs.block_h, knobs.block_n, operands.is_on("mla"), by_group(q, kv_heads), by_head(k),
      by_head(v ? *v : k.slice(2, 0, value_size)), any_layout(operands["kv_indptr"]),
      any_layout(operands["kv_indices"]), knobs.least_steps, scale, operands.number("logit_cap"),
      by_group(out, kv_heads), by_group(partial, kv_heads), by_group(log_totals, kv_heads).with_any_layout(),
      cuts);
  if (parts == 1) return launches;
  launches.push_back(merging.bind({.dependent_launch = true},
                                  merge_tile(knobs.merge_parts, heads, value_size),
                                  ViewArgument(partial).with_constant_extents({1, 2}),
                                  ViewArgument(log_totals).with_constant_extents({1, 2}).with_any_layout(),
                                  cuts, ViewArgument(out).with_constant_extents({1, 2})));
  return launches;
}

}  // namespace tilewright::kernels
