// The tokens of all requests are laid end to end and cut into equal parts, so programs have equal work
// however ragged the batch is. A request that lies within one part is finished there. The others are merged
// afterwards. Places on that line are sums of lengths, so `kv_indptr` need not rise.
#include "kernels/attention/decode/kernel.h"

#include <bit>

#include "kernels/attention/kv_cache.h"
#include "kernels/attention/query_rows.h"
#include "kernels/attention/softmax.h"
#include "kernels/common/integers.h"
#include "kernels/common/launch_options.h"
#include "kernels/common/view_arguments.h"
#include "kernels/quant/group_quant/kernel.h"

namespace tilewright::kernels {
namespace {

using Int = Scalar<std::int32_t>;
using Float = Scalar<float>;

struct Decoding {
  int block_h;
  int queries;  ///< Of each request.
  bool values_in_keys;
  bool cuts_requests;
  bool operator==(const Decoding&) const = default;
};

/// What the queries of one request, or of a block of them, can see. `reach` is how far back that is.
struct Request : TokenSpan {
  Request(const KvCache& cache, const Tile& reach, const Tile& request, const Shape& shape)
      : TokenSpan(cache.tokens_of(request, shape)) {
    if (cache.form.has_window) {
      const Tile unseen = maximum(length - reach, 0);
      start += unseen;
      length -= unseen;
    }
    steps = (length + (cache.form.step - 1)) / cache.form.step;
  }

  /// The steps that it takes up on the line. The last is a gap, and stands for the cost of starting it.
  Tile span() const { return steps + 1; }

  Tile steps;
};

/// A run of the line of all requests' steps.
struct Part {
  Part(const KvCache& cache, const Tile& reach, const Tile& least_steps) {
    constexpr int block = 128;
    const Tile batch = cache.requests();
    const auto spans = [&](const Index& first) {
      return select(first + arange(block) < batch, Request(cache, reach, first, {block}).span(), 0);
    };
    Tile all = zeros({block}, batch.dtype());
    for (const Index& first : range(0, batch, block)) all += spans(first);
    size = maximum((sum(all, 0) + num_programs(2) - 1) / num_programs(2), least_steps);
    begin = program_id(2) * size;

    Tile passed = zeros({}, batch.dtype());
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

/// Stores rows of heads. `per_head` gets the scales of a quantised result, or else any `log_sum`.
void store_result(const std::function<void(const View&, const Tile&)>& store, const View& out,
                  const View& per_head, const Tile& mean, const std::optional<Tile>& log_sum) {
  if (is_quantised(out.dtype())) {
    const Quantised heads = quantise_rows(mean, out.dtype());
    store(out, heads.values);
    return store(per_head, heads.scales);
  }
  store(out, mean);
  if (log_sum) store(per_head, *log_sum);
}

/// Heads are [KV head, head in its group]. With several queries, a group has the heads of them all.
/// Logarithms are to base 2.
void attend(const Decoding& c, const AttentionForm& form, const View& q, const View& k, const View& v,
            const View& kv_indptr, const View& kv_indices, const Int& least_steps, const Float& scale,
            const Float& cap, const View& out, const View& partial, const View& log_totals, const View& cuts,
            const View& kv_lengths, const View& sinks, const View& per_head, const Int& window,
            const Float& v_scale) {
  const int block_h = c.block_h, block_n = form.step;
  const Index head = program_id(0) * block_h;
  const Index kv_head = program_id(1);
  const Index part = program_id(2);
  const std::int64_t width = padded_columns(v);
  // Columns that are values too get a tile of their own, which both dots use.
  const std::int64_t front = c.values_in_keys ? width : padded_columns(k);
  const std::int64_t rest = padded_columns(k) - front;
  const KvCache cache{form, k, v, kv_indptr, kv_indices, kv_lengths};
  const Tile reach = window + (c.queries - 1);
  const Part own(cache, reach, least_steps);
  const Tile lists_requests = cuts.extent(0) == kv_indptr.extent(0) - 1;
  const auto list = [&](const Tile& is_wanted, const Tile& row, const Tile& entry) {
    cuts.store({select(is_wanted && head == 0 && kv_head == 0, row, -1), 0}, entry.to(i32));
  };
  list(!lists_requests, part, zeros({cut_columns}, i32));

  Tile next_place = own.first_place;
  for (const Index& b : range(own.first_request, own.end_request)) {
    const Request request(cache, reach, b, {});
    const Tile skipped = own.begin - next_place;
    const Tile last_part = (next_place + maximum(request.steps - 1, 0)) / own.size;
    next_place += request.span();
    // Of the requests that begin in a part only the last can be cut, so it may overwrite the others.
    const Tile column = arange(cut_columns);
    list(skipped <= 0, select(lists_requests, b, part),
         select(column == int{cut_request}, b, select(column == int{cut_first_part}, part, last_part)));
    if (!c.cuts_requests) continue_if(skipped > 0);
    const Tile begin = request.start + maximum(skipped, 0) * block_n;
    const Tile steps = c.cuts_requests ? minimum(skipped + own.size, request.steps) : request.steps;
    const Tile end = request.start + minimum(steps * block_n, request.length);
    const KvReader reader(cache, kv_head, end);
    const QueryRows rows(q, b * c.queries, full({}, c.queries, i32), kv_head,
                         head + arange(block_h).unsqueeze(1));
    const auto load_queries = [&](std::int64_t first, std::int64_t count) {
      return c.queries == 1 ? q.load({b, kv_head, head, first}, {block_h, count})
                            : rows.load(q, first, count);
    };
    const auto store = [&](const View& view, const Tile& tile) {
      if (c.queries > 1) return rows.store(view, zeros({}, i32), tile);
      view.store({b, kv_head, head, 0}, tile.to(view.dtype()));
    };

    Tile next_places = reader.places(begin);
    Tile queries = load_queries(0, front);
    Tile other_queries = rest > 0 ? load_queries(front, rest) : queries;
    const Tile row_scale = scale * suit_to_cache(k, {&queries, &other_queries});
    const DType dtype = queries.dtype();
    Tile largest = full({block_h, 1}, lowest_score, f32);
    Tile totals = zeros({block_h, block_n}, f32);  // Summing each row can wait until the end.
    Tile acc = zeros({block_h, width}, f32);
    for (const Index& n : range(begin, end, block_n)) {
      // The table is read a step ahead, so that no fetch waits for it.
      const Tile places = next_places;
      next_places = reader.places(n + block_n);
      const Tile keys = reader.keys(n, places, 0, front).to(dtype);
      const Tile other_keys = rest > 0 ? reader.keys(n, places, front, rest).to(dtype) : keys;
      Tile scores = dot(queries, keys.t());
      if (rest > 0) scores += dot(other_queries, other_keys.t());
      when(cap > 0, [&] { scores = tanh(scores * (row_scale / cap)); });
      scores *= select(cap > 0, cap, row_scale) * std::numbers::log2e;
      // In a tall tile a thread has many slots, and loads them again from the cache rather than keep them.
      Tile is_seen = reader.is_present(n, block_h < 64 ? places : reader.places(n));
      if (c.queries > 1 || form.has_window) {
        const Tile age = request.start + request.length - c.queries + rows.token() - reader.tokens(n);
        is_seen = is_seen && age >= 0;
        if (form.has_window) is_seen = is_seen && age < window;
      }
      scores = select(is_seen, scores, no_score);

      const Tile of_step = max(scores, 1, keep_axis);
      // A short tile has too few sums for skipping their correction to pay.
      const Tile new_largest = block_h < 64 ? maximum(largest, of_step) : raised(largest, of_step);
      const Tile weights = exp2(scores - new_largest);
      const Tile correction = exp2(largest - new_largest);
      largest = new_largest;
      totals = totals * correction + weights;
      const Tile values = c.values_in_keys ? keys : reader.values(n, places, width).to(dtype);
      acc = acc * correction + dot(weights.to(dtype), values);
    }
    Tile total = sum(totals, 1, keep_axis);
    if (form.has_sinks) add_sink(select(skipped <= 0, rows.of_heads(sinks), no_score), largest, total, acc);
    // Keys that only pad the values must not set their scale.
    if (is_quantised(out.dtype()) && width > known_extent(out, 3))
      acc = select(arange(width) < out.extent(3), acc, 0);
    const Tile mean = acc * (v.dtype() == q.dtype() ? reciprocal(total) : reciprocal(total) * v_scale);
    const Tile row = scratch_row(part, skipped <= 0);
    when(
        end - begin == request.length,
        [&] {
          store_result(store, out, per_head, mean,
                       form.has_lse ? std::optional(log_sum_exp(largest, total)) : std::nullopt);
        },
        [&] {
          partial.store({row, kv_head, head, 0}, mean);
          log_totals.store({row, kv_head, head, 0}, largest + log2(total));
        });
  }
}

/// `tile` is parts by heads by columns. With several queries `out` is by groups, as `per_head` always is.
void merge(const Shape& tile, int queries, bool has_lse, const View& partial, const View& log_totals,
           const View& cuts, const View& out, const View& per_head) {
  for (const auto& [row, head, column] :
       tiles_of({cuts.extent(0), partial.extent(1), partial.extent(2)}, {1, tile[1], tile[2]})) {
    const Tile b = cuts.load({row, int{cut_request}}, {});
    const Tile first_part = cuts.load({row, int{cut_first_part}}, {});
    const Tile last_part = cuts.load({row, int{cut_last_part}}, {});
    continue_if(first_part == last_part);
    Tile largest = full({1, tile[1], 1}, lowest_score, f32);
    Tile total = zeros({1, tile[1], 1}, f32);
    Tile acc = zeros({1, tile[1], tile[2]}, f32);
    for (const Index& first : range(first_part, last_part + 1, tile[0])) {
      const Tile part = first + arange(tile[0]);
      const Tile rows = select(part <= last_part, scratch_row(part, part == first_part), -1);
      const Tile logs = log_totals.load({rows, head, 0}, {tile[0], tile[1], 1}, no_score);
      const Tile means = partial.load({rows, head, column}, tile);
      const Tile new_largest = maximum(largest, max(logs, 0, keep_axis));
      const Tile weights = exp2(logs - new_largest);
      const Tile correction = exp2(largest - new_largest);
      largest = new_largest;
      total = total * correction + sum(weights, 0, keep_axis);
      acc = acc * correction + sum(weights * means, 0, keep_axis);
    }
    const auto store = [&](const View& view, const Tile& result) {
      if (view.rank() == 3) return view.store({b, head, column}, result.to(view.dtype()));
      const Tile heads = head + arange(tile[1]).unsqueeze(1), group = view.extent(2) * queries;
      QueryRows(view, b * queries, full({}, queries, i32), heads / group, heads % group)
          .store(view, column, result.reshape({tile[1], -1}));
    };
    store_result(store, out, per_head, (acc * reciprocal(total)).reshape({tile[1], -1}),
                 has_lse ? std::optional(log_sum_exp(largest, total)) : std::nullopt);
  }
}

/// A head that is quantised must lie in one tile.
Shape merge_tile(int parts, std::int64_t heads, std::int64_t value_size, bool quantises) {
  constexpr std::int64_t columns_a_warp = 128;
  const auto each_part = static_cast<std::int64_t>(std::bit_floor(merged_elements / parts));
  const std::int64_t whole = round_up(value_size, 16);
  if (quantises && whole > each_part)
    return {static_cast<std::int64_t>(std::bit_floor(merged_elements / whole)), 1, whole};
  const std::int64_t columns = quantises ? whole : std::min({each_part, whole, columns_a_warp});
  return {parts, std::min(each_part / columns, heads), columns};
}

}  // namespace

Calls bind_decode_attention(const Operands& operands, const Knobs& given) {
  static const auto attending = kernel("decode_attention", attend);
  static const auto merging = kernel("decode_attention_merge", merge);
  const auto knobs = as_struct<AttentionKnobs>(given);
  const TensorView &q = operands["q"], &k = operands["k"], &out = operands["out"],
                   &scratch = operands["scratch"];
  const int queries = operands.size("queries");
  const std::int64_t requests = q.shape()[0] / queries, heads = q.shape()[1] * queries;
  const std::int64_t kv_heads = k.shape()[1], value_size = out.shape()[2];
  const std::optional<TensorView>& v = operands.find("v");
  const AttentionForm form(operands, knobs.block_n);
  const Decoding decoding{knobs.block_h, queries, operands.is_on("mla"), !operands.is_on("batch_invariant")};
  const std::int64_t parts =
      std::min<std::int64_t>(knobs.parts, most_attention_parts(q.shape()[1]) / queries);
  const std::int64_t logs_start = 2 * parts * heads * value_size * size_in_bytes(f32);
  const TensorView partial(scratch.device(), scratch.data(), f32, {2 * parts, heads, value_size});
  const TensorView log_totals(scratch.device(), scratch.slice(0, logs_start, scratch.shape()[0]).data(), f32,
                              {2 * parts, heads, 1});
  const std::int64_t cuts_start = logs_start + (2 * parts * heads * size_in_bytes(f32));
  const ViewArgument cuts = any_layout({scratch.device(),
                                        scratch.slice(0, cuts_start, scratch.shape()[0]).data(),
                                        i32,
                                        {std::min(parts, requests), cut_columns}});
  const bool quantises = is_quantised(out.dtype());
  const ViewArgument per_head = per_head_argument(operands, quantises ? "scales" : "lse");
  const auto table = [&](Name name) { return as_table(operands, if_given(operands, name)); };

  Calls launches =
      attending.bind({.num_warps = knobs.num_warps,
                      .num_stages = knobs.num_stages,
                      .grid = {ceil_div(heads / kv_heads, knobs.block_h), kv_heads, requests > 0 ? parts : 0},
                      .dependent_launch = true},
                     decoding, form, by_group(q, kv_heads), by_head(k, form),
                     by_head(v ? *v : k.slice(2, 0, value_size), form), table("kv_indptr"),
                     table("kv_indices"), knobs.least_steps, score_scale(operands),
                     operands.number("logit_cap"), by_group(out, kv_heads), by_group(partial, kv_heads),
                     by_group(log_totals, kv_heads).with_any_layout(), cuts, table("kv_lengths"),
                     if_given(operands, "sinks"), per_head, operands.size("window"), value_scale(operands));
  if (parts == 1 || !decoding.cuts_requests) return launches;
  launches.push_back(merging.bind(
      {.dependent_launch = true, .early_dependents = operands.is_on("constant_tables")},
      merge_tile(knobs.merge_parts, heads, value_size, quantises), queries, form.has_lse,
      ViewArgument(partial).with_constant_extents({1, 2}),
      ViewArgument(log_totals).with_constant_extents({1, 2}).with_any_layout(), cuts,
      queries > 1 ? by_group(out, kv_heads) : ViewArgument(out).with_constant_extents({1, 2}), per_head));
  return launches;
}

}  // namespace tilewright::kernels
