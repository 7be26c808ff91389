// Kernels over rows, written as a Triton user would write them. cases/_triton_rows.py has their twins.
#include <bit>
#include <cmath>

#include "tilewright/operation.h"
#include "tilewright/standard.h"

namespace tw = tilewright;
using tw::Index, tw::Knobs, tw::Operands, tw::Pointers, tw::Tile, tw::View;
using Int = tw::Scalar<std::int32_t>;

namespace {

int row_stride(const tw::TensorView& matrix) { return static_cast<int>(matrix.strides()[0]); }

tw::LaunchOptions on_grid(const Knobs& c, std::int64_t programs) {
  tw::LaunchOptions options = c.launch_options();
  options.grid = {programs};
  return options;
}

void normalise(int block, const View& x, const View& weight, const View& bias, const View& out,
               const Int& stride, const Int& columns) {
  const Pointers row = x.pointer() + tw::program_id(0) * stride;
  Tile sums = tw::zeros({block}, tw::f32), squares = sums;
  for (const Index& first : tw::range(0, columns, block)) {
    const Tile at = first + tw::arange(block);
    sums += (row + at).load(at < columns).to(tw::f32);
  }
  const Tile mean = tw::sum(sums, 0) / columns;
  for (const Index& first : tw::range(0, columns, block)) {
    const Tile at = first + tw::arange(block);
    const Tile centred = tw::select(at < columns, (row + at).load(at < columns).to(tw::f32) - mean, 0);
    squares += centred * centred;
  }
  const Tile scale = tw::rsqrt(tw::sum(squares, 0) / columns + 1e-5);
  for (const Index& first : tw::range(0, columns, block)) {
    const Tile at = first + tw::arange(block), inside = at < columns;
    const Tile normal = ((row + at).load(inside).to(tw::f32) - mean) * scale;
    const Tile result = normal * (weight.pointer() + at).load(inside) + (bias.pointer() + at).load(inside);
    (out.pointer() + tw::program_id(0) * stride + at).store(result.to(out.dtype()), inside);
  }
}

void row_softmax(int block, const View& x, const View& out, const Int& stride, const Int& columns) {
  const Tile at = tw::arange(block), offsets = tw::program_id(0) * stride + at;
  const Tile values = (x.pointer() + offsets).load(at < columns, -INFINITY).to(tw::f32);
  const Tile weights = tw::exp(values - tw::max(values, 0));
  (out.pointer() + offsets).store((weights / tw::sum(weights, 0)).to(out.dtype()), at < columns);
}

void drop(int block, const View& x, const View& out, const Int& count, const tw::Scalar<float>& rate,
          const Int& seed) {
  const Tile at = tw::program_id(0) * block + tw::arange(block);
  const Tile values = (x.pointer() + at).load(at < count).to(tw::f32);
  (out.pointer() + at)
      .store(tw::select(tw::rand(seed, at) > rate, values / (1 - rate), 0).to(out.dtype()), at < count);
}

void route(int rows, int experts, int slots, const View& logits, const View& weights, const View& ids,
           const Int& tokens) {
  const Tile token = (tw::program_id(0) * rows + tw::arange(rows)).unsqueeze(1), expert = tw::arange(experts);
  Tile shares = tw::softmax((logits.pointer() + token * experts + expert).load(token < tokens), 1);
  for (int slot = 0; slot < slots; ++slot) {
    const Tile best = tw::argmax(shares, 1, tw::keep_axis);
    (weights.pointer() + token * slots + slot).store(tw::max(shares, 1, tw::keep_axis), token < tokens);
    (ids.pointer() + token * slots + slot).store(best, token < tokens);
    shares = tw::select(expert == best, -1, shares);
  }
}

/// The greatest of the logits plus Gumbel noise is a sample of their softmax.
void sample(int block, const View& logits, const View& out, const Int& stride, const Int& columns,
            const Int& seed) {
  const Index row = tw::program_id(0);
  Tile top = tw::full({block}, -INFINITY, tw::f32), places = tw::zeros({block}, tw::i32);
  for (const Index& first : tw::range(0, columns, block)) {
    const Tile at = first + tw::arange(block);
    const Tile values = (logits.pointer() + row * stride + at).load(at < columns, -INFINITY).to(tw::f32);
    const Tile noisy = values - tw::log(-tw::log(tw::rand(seed + row, at)));
    places = tw::select(noisy > top, at, places);
    top = tw::maximum(top, noisy);
  }
  (out.pointer() + row).store(tw::max(tw::select(top == tw::max(top, 0), places, 0), 0));
}

}  // namespace

const tw::Operation layer_norm({
    .name = "layer_norm",
    .operands = {tw::input("x", {"M", "N"}, tw::bf16), tw::input("weight", {"N"}, tw::bf16),
                 tw::input("bias", {"N"}, tw::bf16), tw::output("out", {"M", "N"}, tw::bf16)},
    .knobs = {{"block", {1024}}, {"num_warps", {4}}},
    .bind =
        [](const Operands& o, const Knobs& c) {
          static const auto kernel = tw::kernel("layer_norm", normalise);
          return kernel.bind(on_grid(c, o.batch()), c["block"], o["x"], o["weight"], o["bias"], o["out"],
                             row_stride(o["x"]), o.size("N"));
        },
});
TILEWRIGHT_EXPORT(layer_norm);

const tw::Operation softmax({
    .name = "softmax",
    .operands = {tw::input("x", {"M", "N"}, tw::bf16), tw::output("out", {"M", "N"}, tw::bf16)},
    .knobs = {{"num_warps", {4}}},
    .bind =
        [](const Operands& o, const Knobs& c) {
          static const auto kernel = tw::kernel("softmax", row_softmax);
          const auto block = static_cast<int>(std::bit_ceil<unsigned>(o.size("N")));
          return kernel.bind(on_grid(c, o.batch()), block, o["x"], o["out"], row_stride(o["x"]), o.size("N"));
        },
});
TILEWRIGHT_EXPORT(softmax);

const tw::Operation dropout({
    .name = "dropout",
    .operands = {tw::input("x", {"M"}, tw::bf16), tw::output("out", {"M"}, tw::bf16)},
    .options = {{"rate", 0.5}, {"seed", 1}},
    .knobs = {{"block", {1024}}, {"num_warps", {4}}},
    .bind =
        [](const Operands& o, const Knobs& c) {
          static const auto kernel = tw::kernel("dropout", drop);
          return kernel.bind(on_grid(c, (o.batch() + c["block"] - 1) / c["block"]), c["block"], o["x"],
                             o["out"], o.size("M"), o.number("rate"), o.size("seed"));
        },
});
TILEWRIGHT_EXPORT(dropout);

const tw::Operation routing({
    .name = "routing",
    .operands = {tw::input("logits", {"M", "E"}, tw::f32), tw::output("weights", {"M", "K"}, tw::f32),
                 tw::output("ids", {"M", "K"}, tw::i32)},
    .knobs = {{"rows", {4}}, {"num_warps", {4}}},
    .bind =
        [](const Operands& o, const Knobs& c) {
          static const auto kernel = tw::kernel("routing", route);
          return kernel.bind(on_grid(c, (o.batch() + c["rows"] - 1) / c["rows"]), c["rows"], o.size("E"),
                             o.size("K"), o["logits"], o["weights"], o["ids"], o.size("M"));
        },
});
TILEWRIGHT_EXPORT(routing);

const tw::Operation sampling({
    .name = "sampling",
    .operands = {tw::input("logits", {"M", "N"}, tw::bf16), tw::output("out", {"M"}, tw::i32)},
    .options = {{"seed", 1}},
    .knobs = {{"block", {1024}}, {"num_warps", {4}}},
    .bind =
        [](const Operands& o, const Knobs& c) {
          static const auto kernel = tw::kernel("sampling", sample);
          return kernel.bind(on_grid(c, o.batch()), c["block"], o["logits"], o["out"],
                             row_stride(o["logits"]), o.size("N"), o.size("seed"));
        },
});
TILEWRIGHT_EXPORT(sampling);
