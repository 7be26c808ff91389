#include <fmt/format.h>

#include "kernels/common/dot_product.h"
#include "kernels/common/view_arguments.h"
#include "kernels/gemm/shape.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace kernels {
namespace {

/// One more product of -128 and -128 would overflow the sum.
constexpr int longest_k = max_extent / (128 * 128);

void scaled_matmul(const MatmulTiling& c, bool has_bias, const View& a, const View& b, const View& a_scale,
                   const View& b_scale, const View& bias, const View& out) {
  for_each_tile(c, out, [&](const Index& m, const Index& n) {
    const Tile row_scales = a_scale.load({m}, {c.block_m}).unsqueeze(1);
    const Tile column_scales = b_scale.load({n}, {c.block_n});
    const Tile offsets = has_bias ? bias.load({n}, {c.block_n}) : Tile();
    Tile sums = zeros({c.block_m, c.block_n}, i32);
    for (const Index& k : steps_of(c, b.extent(1), c.block_k)) {
      sums += dot(a.load({m, k}, {c.block_m, c.block_k}), b.load({n, k}, {c.block_n, c.block_k}).t());
    }
    const Tile by_row = sums * row_scales;
    out.store({m, n},
              (has_bias ? fma(by_row, column_scales, offsets) : by_row * column_scales).to(out.dtype()));
  });
}

MatmulShape shape_of(const Sizes& sizes) {
  return {sizes.size("N"), sizes.size("K"), i8, sizes.dtype("out")};
}

Call bind(const Operands& in, const Knobs& knobs) {
  static const auto matmul = kernel("int8_scaled_matmul", scaled_matmul);
  const auto columns = [](const TensorView& vector) {
    return ViewArgument(vector).with_constant_extents({0});
  };
  return matmul.bind(knobs.launch_options(), as_struct<MatmulKnobs>(knobs).tiling, in.is_on("bias"),
                     with_known_width(in["a"]), with_known_shape(in["b"]), any_layout(in["a_scale"]),
                     columns(in["b_scale"]), columns(in.find("bias").value_or(in["b_scale"])),
                     with_known_width(in["out"]));
}

std::string refusal(const Operands& in) {
  if (in.size("K") <= longest_k) return {};
  return fmt::format("K is {}, and past {} an i32 sum can overflow. Split K, or use block_int8_matmul.",
                     in.size("K"), longest_k);
}

Reference reference(const Operands& in, std::string_view /*output*/, const Sample& sample) {
  // The sum is exact. Its conversion, the two scales and the bias may each round.
  constexpr double rounding_error = 4 * 0x1p-24;
  return products(
      sample, {.of_norm = rounding_error}, [&](std::int64_t m) { return in.row("a", m); },
      [&](std::int64_t n) { return in.row("b", n); },
      [&](const Reference::Element& sum, std::int64_t m, std::int64_t n) {
        const double product = sum.value * in.at("a_scale", 0, m) * in.at("b_scale", 0, n);
        const double bias = in.is_on("bias") ? in.at("bias", 0, n) : 0;
        return Reference::Element{product + bias, (std::abs(product) + std::abs(bias)) * rounding_error};
      });
}

}  // namespace

const Operation& int8_scaled_matmul_operation() {
  static const Operation operation(as_matmul(
      shape_of,
      {
          .name = "int8_scaled_matmul",
          .summary = "INT8 activations [M, K] times INT8 weights [N, K], with a scale for each row of both",
          .operands =
              {input("a", {"M", "K"}, i8).with_values(1, 128), input("b", {"N", "K"}, i8).with_values(1, 128),
               // Quantisers and checkpoints keep scales as a column, and upstream's kernel takes a vector.
               input("a_scale", {"M"}, f32).or_column().with_values(0.001, 0.01, false),
               input("b_scale", {"N"}, f32).or_column().with_values(0.001, 0.01, false),
               input("bias", {"N"}, {bf16, f16, f32})
                   .optional([](const Sizes& sizes) { return sizes.is_on("bias"); })
                   .with_type_flag("out-dtype")
                   .with_values(0.1, 4),
               output("out", {"M", "N"}, like("bias"))},
          .options =
              {{.name = "bias", .usual = false, .help = "1 to add a bias", .use = OptionUse::inferred}},
          .bind = bind,
          .infer = [](Operands& in) { in.set("bias", in.find("bias") ? 1 : 0); },
          .refusal = refusal,
          .reference = reference,
          .file_names = {{"int8_scaled_matmul,N={N},K={K},device_name={device}.json"}},
      }));
  return operation;
}

}  // namespace kernels

void int8_scaled_matmul(const Stream& stream, const TensorView& a, const TensorView& b,
                        const TensorView& a_scale, const TensorView& b_scale, const TensorView& out,
                        const Int8ScaledMatmulOptions& options) {
  kernels::int8_scaled_matmul_operation()(stream, {a, b, a_scale, b_scale, options.bias, out}, {},
                                          options.config);
}

}  // namespace tilewright
