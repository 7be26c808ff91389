// The matmuls of INT8 and FP8 whose scales do not change along K.
#include <fmt/format.h>

#include "kernels/common/dot_product.h"
#include "kernels/common/view_arguments.h"
#include "kernels/gemm/shape.h"
#include "kernels/quant/fp8.h"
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
    Tile sums = zeros({c.block_m, c.block_n}, a.dtype() == i8 ? i32 : f32);
    for (const Index& k : steps_of(c, b.extent(1), c.block_k)) {
      sums += dot(a.load({m, k}, {c.block_m, c.block_k}), b.load({n, k}, {c.block_n, c.block_k}).t());
    }
    const Tile by_row = sums * row_scales;
    out.store({m, n},
              (has_bias ? fma(by_row, column_scales, offsets) : by_row * column_scales).to(out.dtype()));
  });
}

/// FP8 sums move to f32 as often as a block's do, and so take as many registers.
constexpr int fp8_run = 128;

MatmulShape shape_of(const Sizes& sizes) {
  const bool is_fp8 = sizes.dtype("a") != i8;
  return {.n = sizes.size("N"),
          .k = sizes.size("K"),
          .input = sizes.dtype("a"),
          .output = sizes.dtype("out"),
          .scale_n = is_fp8 ? 3 * 5 * 7 * 11 * max_tile_extent : 0,  // No tile's width ends within it.
          .scale_k = is_fp8 ? fp8_run : 0,
          .has_channel_scales = true};
}

/// A scale for the whole tensor stands for every row's.
TensorView spread(const TensorView& scales, std::int64_t count) {
  return scales.shape()[0] == count ? scales : TensorView(scales.device(), scales.data(), f32, {count}, {0});
}

Call bind(const Operands& in, const Knobs& knobs) {
  static const auto for_int8 = kernel("int8_scaled_matmul", scaled_matmul);
  static const auto for_fp8 = kernel("fp8_scaled_matmul", scaled_matmul);
  const bool is_fp8 = in.dtype("a") != i8;
  const auto columns = [](const TensorView& vector, bool may_be_spread) {
    const ViewArgument known = ViewArgument(vector).with_constant_extents({0});
    return may_be_spread ? known.with_any_layout() : known;
  };
  const ViewArgument b_scale = columns(spread(in["b_scale"], in.size("N")), is_fp8);
  return (is_fp8 ? for_fp8 : for_int8)
      .bind(knobs.launch_options(), as_struct<MatmulKnobs>(knobs).tiling, in.is_on("bias"),
            with_known_width(in["a"]), with_known_shape(in["b"]),
            any_layout(spread(in["a_scale"], in.batch())), b_scale,
            in.is_on("bias") ? columns(in["bias"], false) : b_scale, with_known_width(in["out"]));
}

std::string refuse_long_sums(const Operands& in) {
  if (in.size("K") <= longest_k) return {};
  return fmt::format("K is {}, and past {} an i32 sum can overflow. Split K, or use block_int8_matmul.",
                     in.size("K"), longest_k);
}

std::string refuse_fp8_operands(const Operands& in) {
  for (const auto& [name, rows] : {std::pair("a_scale", in.size("M")), std::pair("b_scale", in.size("N"))}) {
    if (const std::int64_t count = in[name].shape()[0]; count != 1 && count != rows)
      return fmt::format("{} has {} elements, but must have one, or one for each of the {} rows", name, count,
                         rows);
  }
  return refuse_mixed_formats(in.dtype("a"), in.dtype("b"));
}

Reference reference(const Operands& in, std::string_view /*output*/, const Sample& sample) {
  const int k = in.size("K");
  const SumError error = in.dtype("a") == i8                ? SumError{.of_norm = 4 * 0x1p-24}
                         : sample.device == DeviceKind::cpu ? f32_sum_error(k)
                                                            : fp8_unit_sum_error(k, fp8_run);
  const auto scale = [&](Name name, std::int64_t row) { return in.at(name, 0, row % in[name].shape()[0]); };
  return products(
      sample, error, [&](std::int64_t m) { return in.row("a", m); },
      [&](std::int64_t n) { return in.row("b", n); },
      [&](const Reference::Element& sum, std::int64_t m, std::int64_t n) {
        return scaled_and_biased(sum, scale("a_scale", m) * scale("b_scale", n),
                                 in.is_on("bias") ? in.at("bias", 0, n) : 0);
      });
}

/// The scales have so many elements. Quantisers and checkpoints keep them as a column.
OperationDescription described(const Types& types, const Extent& a_scales, const Extent& b_scales,
                               OperationDescription description) {
  description.operands = {input("a", {"M", "K"}, types).with_values(1, 128),
                          input("b", {"N", "K"}, types).with_type_flag("").with_values(1, 128),
                          input("a_scale", {a_scales}, f32).or_column().with_values(0.001, 0.01, false),
                          input("b_scale", {b_scales}, f32).or_column().with_values(0.001, 0.01, false),
                          input("bias", {"N"}, {bf16, f16, f32})
                              .optional([](const Sizes& sizes) { return sizes.is_on("bias"); })
                              .with_type_flag("out-dtype")
                              .with_values(0.1, 4),
                          output("out", {"M", "N"}, like("bias"))};
  description.options = {
      {.name = "bias", .usual = false, .help = "1 to add a bias", .use = OptionUse::inferred}};
  description.bind = bind;
  description.infer = [](Operands& in) { in.set("bias", in.find("bias") ? 1 : 0); };
  description.reference = reference;
  return as_matmul(shape_of, std::move(description));
}

}  // namespace

const Operation& int8_scaled_matmul_operation() {
  static const Operation operation(described(
      i8, "M", "N",
      {.name = "int8_scaled_matmul",
       .summary = "INT8 activations [M, K] times INT8 weights [N, K], with a scale for each row of both",
       .refusal = refuse_long_sums,
       .file_names = {{"int8_scaled_matmul,N={N},K={K},device_name={device}.json"}}}));
  return operation;
}

const Operation& fp8_scaled_matmul_operation() {
  static const Operation operation([] {
    OperationDescription description = described(
        fp8_types, "a_scales", "b_scales",
        {.name = "fp8_scaled_matmul",
         .summary =
             "FP8 activations [M, K] times FP8 weights [N, K], with a scale for each tensor or each row",
         .refusal = refuse_fp8_operands,
         .when_tuning =
             [](Sizes& sizes) {
               sizes.set_dtype("b", sizes.dtype("a"));
               sizes.set("a_scales", sizes.batch());
               sizes.set("b_scales", sizes.size("N"));
             },
         .file_names = {{"fp8_scaled_matmul,N={N},K={K},device_name={device}.json"}}});
    description.symbols.insert(description.symbols.end(), {flagless("a_scales"), flagless("b_scales")});
    description.portable_entry = {};  // No engine reads its files.
    return description;
  }());
  return operation;
}

}  // namespace kernels

void int8_scaled_matmul(const Stream& stream, const TensorView& a, const TensorView& b,
                        const TensorView& a_scale, const TensorView& b_scale, const TensorView& out,
                        const Int8ScaledMatmulOptions& options) {
  kernels::int8_scaled_matmul_operation()(stream, {a, b, a_scale, b_scale, options.bias, out}, {},
                                          options.config);
}

void fp8_scaled_matmul(const Stream& stream, const TensorView& a, const TensorView& b,
                       const TensorView& a_scale, const TensorView& b_scale, const TensorView& out,
                       const Fp8ScaledMatmulOptions& options) {
  kernels::fp8_scaled_matmul_operation()(stream, {a, b, a_scale, b_scale, options.bias, out}, {},
                                         options.config);
}

}  // namespace tilewright
