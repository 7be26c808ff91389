// A product for each head, as MLA has before and after its attention.
#include "kernels/common/dot_product.h"
#include "kernels/common/fitting.h"
#include "kernels/common/integers.h"
#include "kernels/common/launch_options.h"
#include "tilewright/layers.h"

namespace tilewright {
namespace kernels {
namespace {

constexpr int block_k = 64;

void multiply(int block_m, int block_n, const View& x, const View& w, const View& out) {
  for (const auto& [head, m, n] : tiles_of({x.extent(0), x.extent(1), w.extent(1)}, {1, block_m, block_n})) {
    Tile acc = zeros({block_m, block_n}, f32);
    for (const Index& k : range(0, x.extent(2), block_k))
      acc += dot(x.load({head, m, k}, {block_m, block_k}), w.load({head, n, k}, {block_n, block_k}).t());
    out.store({head, m, n}, acc.to(out.dtype()));
  }
}

Call bind(const Operands& in, const Knobs& knobs) {
  static const auto product = kernel("batched_matmul", multiply);
  const auto by_head = [&](Name name) {
    return ViewArgument(in[name].permute({1, 0, 2})).with_constant_extents({0, 2});
  };
  return product.bind(chained(knobs), knobs["BLOCK_SIZE_M"], knobs["BLOCK_SIZE_N"], by_head("x"),
                      ViewArgument(in["w"]).with_constant_extents({0, 1, 2}), by_head("out"));
}

bool fit(const Sizes& /*sizes*/, Knobs& knobs, const DeviceProperties& device) {
  const DotLoop loop{knobs["BLOCK_SIZE_M"], knobs["BLOCK_SIZE_N"], 2 * block_k, knobs["num_warps"]};
  const auto fitted = with_stages_at_most(device, knobs.launch_options(), loop.stages_that_fit(device));
  if (fitted) knobs.set("num_stages", fitted->num_stages);
  return fitted.has_value();
}

/// The widest tile that still gives each multiprocessor one.
Config default_config(const Sizes& sizes, const DeviceProperties& device) {
  const int block_m = power_of_two_above(sizes.batch(), 16, 128);
  const std::int64_t wide_tiles =
      sizes.size("heads") * ceil_div(sizes.batch(), block_m) * ceil_div(sizes.size("N"), 128);
  return {{"BLOCK_SIZE_M", block_m}, {"BLOCK_SIZE_N", wide_tiles >= device.processors ? 128 : 64}};
}

Reference reference(const Operands& in, std::string_view /*output*/, const Sample& sample) {
  const SumError error = f32_sum_error(in.size("K"));
  Reference exact{.frobenius_tolerance = error.of_norm};
  for (const std::int64_t row : sample.rows) {
    const std::vector<double> x = in.row("x", row);
    for (const std::int64_t n : sample.columns)
      exact.elements.push_back(
          dot_product(x, in.row("w", (row % in.size("heads") * in.size("N")) + n), error));
  }
  return exact;
}

}  // namespace

const Operation& batched_matmul_operation() {
  static const Operation operation({
      .name = "batched_matmul",
      .summary = "each head of activations [M, heads, K] times its own weights [heads, N, K]",
      .operands = {input("x", {"M", "heads", "K"}, {bf16, f16}), input("w", {"heads", "N", "K"}, like("x")),
                   output("out", {"M", "heads", "N"}, like("x"))},
      .symbols = {{"heads", 16, "heads", 1}, {"N", 512, "columns of a result"}, {"K", 128, "columns of x"}},
      .knobs = {{"BLOCK_SIZE_M", {16, 32, 64, 128}, 256},
                {"BLOCK_SIZE_N", {64, 128}, 256},
                {"num_warps", {4}},
                {"num_stages", {3, 2}}},
      .bind = bind,
      .reference = reference,
      .flops = "2 * M * heads * N * K",
      .default_config = default_config,
      .fit = fit,
  });
  return operation;
}

}  // namespace kernels

void batched_matmul(const Stream& stream, const TensorView& x, const TensorView& w, const TensorView& out,
                    const BatchedMatmulOptions& options) {
  kernels::batched_matmul_operation()(stream, {x, w, out}, {}, options.config);
}

}  // namespace tilewright
