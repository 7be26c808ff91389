// Kernels with dots, written as a Triton user would write them. cases/_triton_dots.py has their twins.
#include <cmath>

#include "tilewright/operation.h"

namespace tw = tilewright;
using tw::Index, tw::Knobs, tw::Operands, tw::Pointers, tw::Tile, tw::View;
using Int = tw::Scalar<std::int32_t>;

namespace {

constexpr int group = 128;  // Weights that share a scale.
constexpr int head = 128, page = 16, chunk = 64;

int stride_of(const tw::TensorView& tensor, int axis) { return static_cast<int>(tensor.strides()[axis]); }

tw::LaunchOptions on_grid(const Knobs& c, const tw::Shape& grid) {
  tw::LaunchOptions options = c.launch_options();
  options.grid = grid;
  return options;
}

tw::LaunchOptions on_tiles(const Knobs& c, std::int64_t rows, std::int64_t columns) {
  return on_grid(c, {(rows + c["bm"] - 1) / c["bm"], (columns + c["bn"] - 1) / c["bn"]});
}

std::vector<tw::KnobDescription> tile_knobs() {
  return {{"bm", {64}}, {"bn", {64}}, {"bk", {64}}, {"num_warps", {4}}, {"num_stages", {3}}};
}

void by_pointers(const Knobs& c, const View& a, const View& b, const View& out, const Int& rows,
                 const Int& columns, const Int& depth, const Int& a_m, const Int& a_k, const Int& b_k,
                 const Int& b_n, const Int& out_m, const Int& out_n) {
  const Tile m = (tw::program_id(0) * c["bm"] + tw::arange(c["bm"])).unsqueeze(1);
  const Tile n = tw::program_id(1) * c["bn"] + tw::arange(c["bn"]), k = tw::arange(c["bk"]);
  Pointers left = a.pointer() + m % rows * a_m + k * a_k;
  Pointers right = b.pointer() + k.unsqueeze(1) * b_k + n % columns * b_n;
  Tile acc = tw::zeros({c["bm"], c["bn"]}, tw::f32);
  for (const Index& first : tw::range(0, depth, c["bk"])) {
    acc += tw::dot(left.load(first + k < depth), right.load(first + k.unsqueeze(1) < depth));
    left += c["bk"] * a_k;
    right += c["bk"] * b_k;
  }
  (out.pointer() + m * out_m + n * out_n).store(acc.to(out.dtype()), m < rows && n < columns);
}

void persistent(const Knobs& c, const View& a, const View& b, const View& out) {
  for (const auto& [m, n] : tw::tiles_of(out, {c["bm"], c["bn"]}, tw::grouped(8))) {
    Tile acc = tw::zeros({c["bm"], c["bn"]}, tw::f32);
    for (const Index& k : tw::range(0, a.extent(1), c["bk"]))
      acc += tw::dot(a.load({m, k}, {c["bm"], c["bk"]}), b.load({n, k}, {c["bn"], c["bk"]}).t());
    out.store({m, n}, acc.to(out.dtype()));
  }
}

/// `order` lists the rows by their expert, and every 128 of the list have one.
void by_experts(const Knobs& c, const View& x, const View& w, const View& order, const View& experts,
                const View& out, const Int& columns, const Int& depth) {
  const Index first_row = tw::program_id(0) * c["bm"];
  const Tile rows = (order.pointer() + first_row + tw::arange(c["bm"])).load().unsqueeze(1);
  const Tile expert = (experts.pointer() + first_row / 128).load();
  const Tile n = tw::program_id(1) * c["bn"] + tw::arange(c["bn"]), k = tw::arange(c["bk"]);
  Pointers left = x.pointer() + rows * depth + k;
  Pointers right = w.pointer() + (expert * columns + n) * depth + k.unsqueeze(1);
  Tile acc = tw::zeros({c["bm"], c["bn"]}, tw::f32);
  for (const Index& first : tw::range(0, depth, c["bk"])) {
    acc += tw::dot(left.load(first + k < depth), right.load(first + k.unsqueeze(1) < depth));
    left += c["bk"];
    right += c["bk"];
  }
  (out.pointer() + rows * columns + n).store(acc.to(out.dtype()), n < columns);
}

/// Each word of `packed` has 8 weights of 4 bits along K, from which 8 is taken.
void weight_only(const Knobs& c, const View& x, const View& packed, const View& scales, const View& out) {
  const int bm = c["bm"], bn = c["bn"], bk = c["bk"];
  const Index m = tw::program_id(0) * bm, n = tw::program_id(1) * bn;
  const Tile shifts = (tw::arange(8) * 4).unsqueeze(1);
  Tile acc = tw::zeros({bm, bn}, tw::f32);
  for (const Index& k : tw::range(0, x.extent(1), bk)) {
    const Tile codes =
        ((packed.load({k / 8, n}, {bk / 8, bn}).unsqueeze(1) >> shifts) & 15).reshape({bk, bn});
    acc +=
        tw::dot(x.load({m, k}, {bm, bk}), (codes - 8).to(x.dtype()) * scales.load({k / group, n}, {1, bn}));
  }
  out.store({m, n}, acc.to(out.dtype()));
}

/// One token of each request. A program has one head of keys, and its 16 or fewer heads of queries.
void paged(int block, const View& q, const View& k, const View& v, const View& pages, const View& lengths,
           const View& out) {
  const Index request = tw::program_id(0), kv_head = tw::program_id(1), kv_heads = k.extent(1);
  const Index sharers = q.extent(1) / kv_heads, length = (lengths.pointer() + request).load();
  const Tile h = tw::arange(16).unsqueeze(1), d = tw::arange(head);
  const Tile own = ((request * kv_heads + kv_head) * sharers + h) * head + d;
  const Tile queries = (q.pointer() + own).load(h < sharers);
  Tile top = tw::full({16, 1}, -INFINITY, tw::f32), total = tw::zeros({16, 1}, tw::f32),
       acc = tw::zeros({16, head}, tw::f32);
  for (const Index& first : tw::range(0, length, block)) {
    const Tile t = first + tw::arange(block), inside = t < length;
    const Tile slots =
        (pages.pointer() + request * pages.stride(0) + t / page).load(inside) * page + t % page;
    const Tile at = (slots.unsqueeze(1) * kv_heads + kv_head) * head + d;
    const Tile products = tw::dot(queries, (k.pointer() + at).load(inside.unsqueeze(1)).t());
    const Tile scores = tw::select(inside, products * (1 / std::sqrt(head)), -INFINITY);
    const Tile new_top = tw::maximum(top, tw::max(scores, 1, tw::keep_axis));
    const Tile weights = tw::exp(scores - new_top), kept = tw::exp(top - new_top);
    total = total * kept + tw::sum(weights, 1, tw::keep_axis);
    acc = acc * kept + tw::dot(weights.to(q.dtype()), (v.pointer() + at).load(inside.unsqueeze(1)));
    top = new_top;
  }
  (out.pointer() + own).store((acc / total).to(out.dtype()), h < sharers);
}

/// The gated delta rule's pass over the chunks of one head, for `block` columns of its state.
void delta_rule(int block, const View& k, const View& w, const View& u, const View& gates, const View& out) {
  const Index n = tw::program_id(0) * block, h = tw::program_id(1);
  Tile state = tw::zeros({head, block}, tw::f32);
  for (const Index& t : tw::range(0, k.extent(1), chunk)) {
    const Tile values = u.load({h, t, n}, {chunk, block}).to(tw::f32) -
                        tw::dot(w.load({h, t, 0}, {chunk, head}), state.to(w.dtype()));
    out.store({h, t, n}, values.to(out.dtype()));
    const Tile last = gates.load({h, t + (chunk - 1)}, {});
    const Tile decayed = values * tw::exp(last - gates.load({h, t}, {chunk})).unsqueeze(1);
    state = state * tw::exp(last) + tw::dot(k.load({h, t, 0}, {chunk, head}).t(), decayed.to(k.dtype()));
  }
}

}  // namespace

const tw::Operation pointer_matmul({
    .name = "pointer_matmul",
    .operands = {tw::input("a", {"M", "K"}, {tw::bf16, tw::f16}), tw::input("b", {"K", "N"}, tw::like("a")),
                 tw::output("out", {"M", "N"}, tw::like("a"))},
    .knobs = tile_knobs(),
    .bind =
        [](const Operands& o, const Knobs& c) {
          static const auto kernel = tw::kernel("pointer_matmul", by_pointers);
          const tw::TensorView &a = o["a"], &b = o["b"], &out = o["out"];
          return kernel.bind(on_tiles(c, o.batch(), o.size("N")), c, a, b, out, o.size("M"), o.size("N"),
                             o.size("K"), stride_of(a, 0), stride_of(a, 1), stride_of(b, 0), stride_of(b, 1),
                             stride_of(out, 0), stride_of(out, 1));
        },
});
TILEWRIGHT_EXPORT(pointer_matmul);

const tw::Operation persistent_matmul({
    .name = "persistent_matmul",
    .operands = {tw::input("a", {"M", "K"}, {tw::bf16, tw::f16}), tw::input("b", {"N", "K"}, tw::like("a")),
                 tw::output("out", {"M", "N"}, tw::like("a"))},
    .knobs = tile_knobs(),
    .bind =
        [](const Operands& o, const Knobs& c) {
          static const auto kernel = tw::kernel("persistent_matmul", persistent);
          return kernel.bind(c.launch_options(), c, o["a"], o["b"], o["out"]);
        },
});
TILEWRIGHT_EXPORT(persistent_matmul);

const tw::Operation grouped_matmul({
    .name = "grouped_matmul",
    .operands = {tw::input("x", {"M", "K"}, {tw::bf16, tw::f16}),
                 tw::input("w", {"E", "N", "K"}, tw::like("x")), tw::input("order", {"M"}, tw::i32),
                 tw::input("experts", {"M / 128"}, tw::i32), tw::output("out", {"M", "N"}, tw::like("x"))},
    .knobs = tile_knobs(),
    .bind =
        [](const Operands& o, const Knobs& c) {
          static const auto kernel = tw::kernel("grouped_matmul", by_experts);
          return kernel.bind(on_tiles(c, o.batch(), o.size("N")), c, o["x"], o["w"], o["order"], o["experts"],
                             o["out"], o.size("N"), o.size("K"));
        },
});
TILEWRIGHT_EXPORT(grouped_matmul);

const tw::Operation weight_only_matmul({
    .name = "weight_only_matmul",
    .operands = {tw::input("x", {"M", "K"}, {tw::bf16, tw::f16}),
                 tw::input("packed", {"K / 8", "N"}, tw::i32),
                 tw::input("scales", {"K / 128", "N"}, tw::like("x")),
                 tw::output("out", {"M", "N"}, tw::like("x"))},
    .knobs = tile_knobs(),
    .bind =
        [](const Operands& o, const Knobs& c) {
          static const auto kernel = tw::kernel("weight_only_matmul", weight_only);
          return kernel.bind(on_tiles(c, o.batch(), o.size("N")), c, o["x"], o["packed"], o["scales"],
                             o["out"]);
        },
});
TILEWRIGHT_EXPORT(weight_only_matmul);

const tw::Operation paged_attention({
    .name = "paged_attention",
    .operands = {tw::input("q", {"M", "H", head}, {tw::bf16, tw::f16}),
                 tw::input("k", {"S", "G", head}, tw::like("q")),
                 tw::input("v", {"S", "G", head}, tw::like("q")), tw::input("pages", {"M", "P"}, tw::i32),
                 tw::input("lengths", {"M"}, tw::i32), tw::output("out", {"M", "H", head}, tw::like("q"))},
    .knobs = {{"block", {64}}, {"num_warps", {4}}, {"num_stages", {3}}},
    .bind =
        [](const Operands& o, const Knobs& c) {
          static const auto kernel = tw::kernel("paged_attention", paged);
          return kernel.bind(on_grid(c, {o.batch(), o.size("G")}), c["block"], o["q"], o["k"], o["v"],
                             o["pages"], o["lengths"], o["out"]);
        },
});
TILEWRIGHT_EXPORT(paged_attention);

const tw::Operation gated_delta_rule({
    .name = "gated_delta_rule",
    .operands = {tw::input("k", {"H", "M", head}, {tw::bf16, tw::f16}),
                 tw::input("w", {"H", "M", head}, tw::like("k")),
                 tw::input("u", {"H", "M", head}, tw::like("k")), tw::input("gates", {"H", "M"}, tw::f32),
                 tw::output("out", {"H", "M", head}, tw::like("k"))},
    .knobs = {{"block", {32}}, {"num_warps", {4}}, {"num_stages", {3}}},
    .bind =
        [](const Operands& o, const Knobs& c) {
          static const auto kernel = tw::kernel("gated_delta_rule", delta_rule);
          return kernel.bind(on_grid(c, {head / c["block"], o.size("H")}), c["block"], o["k"], o["w"], o["u"],
                             o["gates"], o["out"]);
        },
});
TILEWRIGHT_EXPORT(gated_delta_rule);
