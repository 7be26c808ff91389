// Flash attention over packed requests. The host knows only how many queries and requests there are, which
// bounds the tiles. Programs take them in turn, and pass over those that do not exist.
#include "kernels/attention/prefill/kernel.h"

#include "kernels/attention/kv_cache.h"
#include "kernels/attention/query_rows.h"
#include "kernels/attention/softmax.h"
#include "kernels/common/view_arguments.h"

namespace tilewright::kernels {
namespace {

using Int = Scalar<std::int32_t>;
using Float = Scalar<float>;

/// So many KV heads run together, so that their keys and values stay in the L2 cache.
constexpr int heads_together = 8;

struct Prefilling {
  int block_m;
  bool is_causal, has_cap;
  bool operator==(const Prefilling&) const = default;
};

/// The tile with a given number. The rows of q past every request's form one more request, which has no keys.
struct QueryTile {
  QueryTile(const View& qo_indptr, const View& q, int block_m, const Tile& number) {
    constexpr int block = 128;
    const Tile requests = qo_indptr.extent(0) - 1;
    const auto edge = [&](const Tile& index, const Shape& shape) {
      return clamp(qo_indptr.load({index}, shape), 0, q.extent(0));
    };
    const auto tiles_for = [&](const Tile& count) { return (count * q.extent(2) + (block_m - 1)) / block_m; };
    request = zeros({}, requests.dtype());
    Tile passed = request, before = request, covered = request;
    for (const Index& first : range(0, requests, block)) {
      const Tile ends = edge(first + 1, {block}), tiles = tiles_for(maximum(ends - edge(first, {block}), 0));
      const Tile is_before = passed + cumsum(tiles, 0) <= number && first + arange(block) < requests;
      const std::vector<Tile> all =
          reduce_all({is_before.to(i32), select(is_before, tiles, 0), tiles, ends}, 0,
                     [](const std::vector<Tile>& a, const std::vector<Tile>& b) {
                       return std::vector{a[0] + b[0], a[1] + b[1], a[2] + b[2], maximum(a[3], b[3])};
                     });
      request += all[0];
      before += all[1];
      passed += all[2];
      covered = maximum(covered, all[3]);
    }
    start = select(request < requests, edge(request, {}), covered);
    queries = select(request < requests, edge(request + 1, {}), q.extent(0)) - start;
    // Later queries see more keys. They go first, which leaves short tiles to fill the gaps at the end.
    first_row = (tiles_for(queries) - 1 - (number - before)) * block_m;
  }

  Tile request, start, queries;
  Tile first_row;  ///< Negative if there is no such tile.
};

/// A KV head, and the number of one of its tiles. Those get shorter, so every other round is dealt backwards.
/// Each pair of rounds also starts elsewhere, or equal requests could give one program all their longest
/// tiles.
std::pair<Tile, Tile> dealt(const Tile& turn, const Tile& kv_heads, const Tile& tiles) {
  const Tile programs = num_programs(0), round = turn / programs;
  const Tile seat = (turn + round / 2 * (programs * 17 / 44)) % programs;
  const Tile index = select((round + 1) * programs > kv_heads * tiles, turn,
                            round * programs + select(round % 2 == 1, programs - 1 - seat, seat));
  const Tile first_head = index / tiles / heads_together * heads_together;
  const Tile heads = minimum(kv_heads - first_head, heads_together), place = index - first_head * tiles;
  return {first_head + place % heads, place / heads};
}

void attend(const Prefilling& c, const AttentionForm& form, const View& q, const View& k, const View& v,
            const View& qo_indptr, const View& kv_indptr, const View& kv_indices, const View& kv_lengths,
            const View& sinks, const Int& tiles, const Int& window, const Float& scale, const Float& cap,
            const Float& v_scale, const View& out, const View& lse) {
  const KvCache cache{form, k, v, kv_indptr, kv_indices, kv_lengths};
  const std::int64_t depth = padded_columns(k), width = padded_columns(v);

  for (const auto& [turn] : tiles_of({q.extent(1) * tiles}, {1})) {
    const auto [kv_head, number] = dealt(turn, q.extent(1), tiles);
    const QueryTile tile(qo_indptr, q, c.block_m, number);
    continue_if(tile.first_row < 0);
    const QueryRows rows(q, tile.start, tile.queries, kv_head,
                         tile.first_row + arange(c.block_m).unsqueeze(1));
    // A request's queries are its last tokens. These are the numbers of the tile's first and last.
    const auto [start, length] = cache.tokens_of(tile.request, {});
    const Tile origin = start + length - tile.queries;
    const Tile first = origin + tile.first_row / q.extent(2);
    const Tile last = origin + minimum((tile.first_row + (c.block_m - 1)) / q.extent(2), tile.queries - 1);
    const Tile begin = form.has_window ? maximum(first + 1 - window, start) : start;
    const Tile end = c.is_causal ? maximum(last + 1, start) : start + length;
    const KvReader reader(cache, kv_head, end);
    const Tile has_holes = reader.has_holes(begin);
    // The steps between these are seen whole by every row.
    const Tile plain_begin = form.has_window ? last + 1 - window : begin;
    const Tile plain_end = c.is_causal ? first + 1 : end;

    Tile queries = rows.load(q, 0, depth);
    const Tile row_scale = scale * suit_to_cache(k, {&queries});
    // The hardware's exponential is exp2, so its factor joins the scale of the scores.
    const Tile factor = (c.has_cap ? cap : row_scale) * std::numbers::log2e;
    Tile next_places = reader.places(begin);
    Tile largest = full({c.block_m, 1}, lowest_score, f32);
    Tile total = zeros({c.block_m, 1}, f32);
    Tile acc = zeros({c.block_m, width}, f32);
    for (const Index& n : range(begin, end, form.step)) {
      // The table is read a step ahead, so that no fetch waits for it.
      const Tile places = next_places;
      next_places = reader.places(n + form.step);
      Tile scores = dot(queries, reader.keys(n, places, 0, depth).to(queries.dtype()).t());
      if (c.has_cap) scores = tanh(scores * (row_scale / cap));
      when(n < plain_begin || n + form.step > plain_end, [&] {
        // Bounds that are counted from the step's first row cost one comparison for each score.
        const Tile base = reader.first_token(n), own = origin + rows.token(), column = arange(form.step);
        Tile is_seen = column <= (c.is_causal ? own : end - 1) - base;
        if (form.has_window || form.fetch == KvFetch::page)
          is_seen = is_seen && column >= (form.has_window ? own + 1 - window : Tile(n)) - base;
        scores = select(is_seen, scores, no_score);
      });
      if (form.fetch != KvFetch::packed)
        when(has_holes, [&] { scores = select(reader.is_present(n), scores, no_score); });
      const Tile new_largest = maximum(largest, max(scores, 1, keep_axis) * factor);
      const Tile weights = exp2(fma(scores, factor, -new_largest));
      const Tile correction = exp2(largest - new_largest);
      largest = new_largest;
      total = total * correction + sum(weights, 1, keep_axis);
      const Tile values = reader.values(n, places, width).to(queries.dtype());
      acc = acc * correction + dot(weights.to(values.dtype()), values);
    }
    if (form.has_sinks) add_sink(rows.of_heads(sinks), largest, total, acc);
    rows.store(out, zeros({}, i32), acc * (reciprocal(total) * v_scale));
    if (form.has_lse) rows.store(lse, zeros({}, i32), log_sum_exp(largest, total));
  }
}

}  // namespace

Call bind_prefill_attention(const Operands& in, const Knobs& knobs) {
  static const auto attending = kernel("prefill_attention", attend);
  const std::int64_t kv_heads = in.size("kv_heads"), rows = in.batch() * (in.size("heads") / kv_heads);
  const Prefilling prefilling{knobs["BLOCK_M"], in.is_on("causal"), in.number("logit_cap") > 0};
  const AttentionForm form(in, knobs["BLOCK_N"]);
  // Each request may leave a tile part full.
  const std::int64_t tiles = rows == 0 ? 0 : (rows / prefilling.block_m) + in["qo_indptr"].shape()[0];
  return attending.bind(knobs.launch_options(), prefilling, form, by_group(in["q"], kv_heads),
                        by_head(in["k"], form), by_head(in["v"], form), any_layout(in["qo_indptr"]),
                        any_layout(in["kv_indptr"]), if_given(in, "kv_indices"), if_given(in, "kv_lengths"),
                        if_given(in, "sinks"), tiles, in.size("window"), score_scale(in),
                        in.number("logit_cap"), value_scale(in), by_group(in["out"], kv_heads),
                        lse_argument(in));
}

}  // namespace tilewright::kernels
