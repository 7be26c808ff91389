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

/// The tile with a given number. The edges in `qo_indptr` cut q into spans, of which the first and the last
/// belong to no request, and have no keys. A span's first number follows from its first row and its place
/// alone, so finding it takes no running sum, and leaves at most one number unused in each.
struct QueryTile {
  QueryTile(const View& qo_indptr, const View& q, int block_m, const Tile& number) {
    const Tile edges = qo_indptr.extent(0);
    const auto edge = [&](const Tile& index, const Shape& shape) {
      return clamp(qo_indptr.load({index}, shape), 0, q.extent(0));
    };
    const auto first_number = [&](const Tile& span, const Tile& row) {
      return row * q.extent(2) / block_m + span;
    };
    Tile later_spans = zeros({warp_block}, edges.dtype()) + edges, rows = zeros({warp_block}, edges.dtype());
    for (const Index& first : range(0, edges, warp_block)) {
      const Tile spans = first + arange(warp_block), ends = edge(first, {warp_block});
      later_spans = minimum(later_spans, select(first_number(spans + 1, ends) > number, spans, edges));
      rows = maximum(rows, ends);
    }
    const Tile span = min(later_spans, 0);
    request = select(span == 0, edges, span - 1);
    start = select(span < edges, edge(span - 1, {}), max(rows, 0));
    queries = select(span < edges, edge(span, {}), q.extent(0)) - start;
    // Later queries see more keys. Going up by the even tiles and down by the odd ones leaves no jump in
    // length between requests, so programs that take every nth tile get equal work.
    const Tile tiles = (queries * q.extent(2) + (block_m - 1)) / block_m;
    const Tile place = number - first_number(span, start);
    first_row = select(2 * place < tiles, 2 * place, 2 * (tiles - place) - 1) * block_m;
  }

  Tile request, start, queries;
  Tile first_row;  ///< Negative if there is no such tile.
};

/// A KV head, and the number of one of its tiles.
std::pair<Tile, Tile> dealt(const Tile& turn, int kv_heads, const Tile& tiles, const Tile& requests) {
  const int together = std::min(kv_heads, heads_together);
  const Tile programs = num_programs(0);
  Tile index = turn;
  // Equal requests of a round or less could fall in step with the programs, so each round starts elsewhere.
  when(tiles * together < programs * 5 / 4 * requests, [&] {
    const Tile round = turn / programs;
    index = select((round + 1) * programs > kv_heads * tiles, turn,
                   round * programs + (turn + round * (programs * 17 / 44)) % programs);
  });
  if (kv_heads == together) return {index % together, index / together};
  const Tile first_head = index / tiles / together * together;
  const Tile heads = minimum(kv_heads - first_head, together), place = index - first_head * tiles;
  return {first_head + place % heads, place / heads};
}

void attend(const Prefilling& c, const AttentionForm& form, const View& q, const View& k, const View& v,
            const View& qo_indptr, const View& kv_indptr, const View& kv_indices, const View& kv_lengths,
            const View& sinks, const Int& tiles, const Int& window, const Float& scale, const Float& cap,
            const Float& v_scale, const View& out, const View& lse) {
  const KvCache cache{form, k, v, kv_indptr, kv_indices, kv_lengths};
  const std::int64_t depth = padded_columns(k), width = padded_columns(v);

  for (const auto& [turn] : tiles_of({q.extent(1) * tiles}, {1})) {
    const auto [kv_head, number] = dealt(turn, known_extent(q, 1), tiles, qo_indptr.extent(0) - 1);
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
      const Tile new_largest = raised(largest, max(scores, 1, keep_axis) * factor);
      const Tile weights = exp2(fma(scores, factor, -new_largest));
      const Tile correction = exp2(largest - new_largest);
      largest = new_largest;
      total = total * correction + sum(weights, 1, keep_axis);
      const Tile values = reader.values(n, places, width).to(queries.dtype());
      acc = acc * correction + dot(weights.to(values.dtype()), values);
    }
    // Past this, the rounding of the maximum can leave no weight within range. NaN says so.
    total = select(abs(largest) < 0x1p27 || largest == lowest_score, total, NAN);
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
  // Each span may leave a tile part full.
  const std::int64_t tiles = rows == 0 ? 0 : (rows / prefilling.block_m) + in["qo_indptr"].shape()[0] + 1;
  return attending.bind(knobs.launch_options(), prefilling, form, by_group(in["q"], kv_heads),
                        by_head(in["k"], form), by_head(in["v"], form), any_layout(in["qo_indptr"]),
                        any_layout(in["kv_indptr"]), if_given(in, "kv_indices"), if_given(in, "kv_lengths"),
                        if_given(in, "sinks"), tiles, in.size("window"), score_scale(in),
                        in.number("logit_cap"), value_scale(in), by_group(in["out"], kv_heads),
                        per_head_argument(in, "lse"));
}

}  // namespace tilewright::kernels
