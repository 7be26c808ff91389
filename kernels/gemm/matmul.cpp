#include "kernels/common/dot_product.h"
#include "kernels/common/launch_options.h"
#include "kernels/common/view_arguments.h"
#include "kernels/gemm/shape.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace kernels {
namespace {

void dense_matmul(const MatmulTiling& c, const View& a, const View& b, const View& out) {
  for_each_tile(c, out, [&](const Index& m, const Index& n) {
    Tile acc = zeros({c.block_m, c.block_n}, f32);
    for (const Index& k : steps_of(c, a.extent(1), c.block_k)) {
      acc += dot(a.load({m, k}, {c.block_m, c.block_k}), b.load({k, n}, {c.block_k, c.block_n}));
    }
    out.store({m, n}, acc.to(out.dtype()));
  });
}

MatmulShape shape_of(const Sizes& sizes) {
  return {.n = sizes.size("N"),
          .k = sizes.size("K"),
          .input = sizes.dtype("a"),
          .output = sizes.dtype("out"),
          .has_weights_by_rows = !sizes.is_by_columns("b")};
}

Call bind(const Operands& in, const Knobs& knobs) {
  static const auto matmul = kernel("matmul", dense_matmul);
  const MatmulTiling tiling = as_struct<MatmulKnobs>(knobs).tiling;
  return matmul.bind(launch_options(in, knobs), tiling, with_known_width(in["a"]),
                     as_weights(in, tiling.block_m, with_known_shape(in["b"])), with_known_width(in["out"]));
}

Reference reference(const Operands& in, std::string_view /*output*/, const Sample& sample) {
  return products(
      sample, f32_sum_error(in.size("K")), [&](std::int64_t m) { return in.row("a", m); },
      [&](std::int64_t n) { return in.column("b", n); });
}

}  // namespace

const Operation& matmul_operation() {
  static const Operation operation(
      as_matmul(shape_of, {
                              .name = "matmul",
                              .summary = "16-bit activations [M, K] times 16-bit weights [K, N]",
                              .operands = {input("a", {"M", "K"}, {bf16, f16}),
                                           input("b", {"K", "N"}, like("a"))
                                               .with_layout_flag("b-layout", /*usually_by_columns=*/true),
                                           output("out", {"M", "N"}, {bf16, f16, f32})},
                              .options = {host_option("dependent_launch"), host_option("constant_weights")},
                              .bind = bind,
                              .reference = reference,
                              .file_names = {{"matmul,N={N},K={K},device_name={device},dtype={dtype}.json"}},
                          }));
  return operation;
}

}  // namespace kernels

void matmul(const Stream& stream, const TensorView& a, const TensorView& b, const TensorView& out,
            const MatmulOptions& options) {
  kernels::matmul_operation()(
      stream, {a, b, out},
      {{"dependent_launch", options.dependent_launch}, {"constant_weights", options.constant_weights}},
      options.config);
}

}  // namespace tilewright
