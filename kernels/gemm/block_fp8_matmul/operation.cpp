// The matmuls with a scale for each block, and the form that quantises its activations first.
#include "kernels/common/dot_product.h"
#include "kernels/common/launch_options.h"
#include "kernels/gemm/block_fp8_matmul/kernel.h"
#include "kernels/gemm/cost_model.h"
#include "kernels/gemm/hopper.h"
#include "kernels/quant/fp8.h"
#include "kernels/quant/group_quant/kernel.h"
#include "tilewright/error.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace kernels {
namespace {

MatmulShape shape_with(const Sizes& sizes, DType input) {
  return {.n = sizes.size("N"),
          .k = sizes.size("K"),
          .input = input,
          .output = sizes.dtype("out"),
          .scale_n = sizes.size("block_n"),
          .scale_k = sizes.size("block_k"),
          .may_split = !sizes.is_on("batch_invariant"),
          .fetches_early = fetches_early(sizes)};
}
MatmulShape shape_of_matmul(const Sizes& sizes) { return shape_with(sizes, sizes.dtype("a")); }
MatmulShape shape_of_linear(const Sizes& sizes) { return shape_with(sizes, sizes.dtype("q")); }

Reference reference(const Operands& in, std::string_view /*output*/, const Sample& sample) {
  const int k = in.size("K"), block_k = in.size("block_k");
  const auto dequantised = [&](std::vector<double> values, const std::vector<double>& scales) {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] *= scales[i / block_k];
    return values;
  };
  const bool keeps_all_bits = sample.device == DeviceKind::cpu || in.dtype("a") == i8;
  return products(
      sample, keeps_all_bits ? f32_sum_error(k) : fp8_unit_sum_error(k, block_k),
      [&](std::int64_t m) { return dequantised(in.row("a", m), in.row("a_scale", m)); },
      [&](std::int64_t n) { return dequantised(in.row("b", n), in.row("b_scale", n / in.size("block_n"))); });
}

/// The whole range of e4m3 or i8. The scales keep the sums well within f16.
RandomValues whole_range(const Sizes& sizes) {
  const DType dtype = sizes.dtype("b");
  return dtype == i8 ? RandomValues{1, 128} : RandomValues{0.0625, dtype == e4m3fnuz ? 240.0 : 448.0};
}

OperandDescription weights(Types types) {
  return input("b", {"N", "K"}, std::move(types)).with_type_flag("").with_values(whole_range);
}

OperandDescription weight_scales() {
  return input("b_scale", {"N / block_n", "K / block_k"}, {f32, e8m0})
      .with_type_flag("")
      .with_values(0.001, 0.01, false);
}

/// What all three share. `format` is "fp8" or "int8".
OperationDescription by_blocks(MatmulShape (*shape_of)(const Sizes&), const std::string& format,
                               OperationDescription description) {
  description.options = {{"block_n", 128, "weight rows that share a scale"},
                         {"block_k", 128, "columns that share a scale"},
                         host_option("batch_invariant"),
                         host_option("dependent_launch"),
                         host_option("constant_weights"),
                         e8m0_flag()};
  const auto keeps_order = [=](const Sizes& sizes, const Knobs& knobs, const DeviceProperties& device) {
    return !sizes.is_on("batch_invariant") ||
           shape_of(sizes).keeps_order_of_sums(device, as_struct<MatmulKnobs>(knobs));
  };
  description.allows = [=](const Sizes& sizes, const Knobs& knobs, const DeviceProperties& device) {
    return keeps_order(sizes, knobs, device) &&
           (!fetches_early(sizes) || !multiplies_in_warp_groups(device) ||
            hopper::suits_chain(shape_of(sizes), device, sizes.batch(),
                                as_struct<MatmulKnobs>(knobs).tiling));
  };
  description.infer = [](Operands& in) { in.set("e8m0", in.dtype("b_scale") == e8m0 ? 1 : 0); };
  description.settle = [=, name = description.name](const Sizes& sizes, const Knobs& knobs,
                                                    const DeviceProperties& device) {
    if (keeps_order(sizes, knobs, device)) return;
    throw InputError(name +
                     ": batch_invariant fixes the order of the sums, which this config changes. Leave out "
                     "split_k, BLOCK_SIZE_K and any num_warps under 4.");
  };
  const std::string upstream_name =
      "N={N},K={K},device_name={device},dtype=" + format + "_w8a8,block_shape=[{block-n}, {block-k}].json";
  description.file_names = {
      {.pattern = upstream_name,
       .applies = [=](const Sizes& sizes) { return shape_of(sizes).is_known_upstream(); }},
      {"block_" + format + "_matmul," + upstream_name}};
  return as_matmul(shape_of, std::move(description));
}

OperationDescription block_matmul(const std::string& format, const Types& types, std::string summary) {
  return by_blocks(
      shape_of_matmul, format,
      {
          .name = "block_" + format + "_matmul",
          .summary = std::move(summary),
          .operands = {input("a", {"M", "K"}, types).with_values(whole_range), weights(types),
                       input("a_scale", {"M", "K / block_k"}, {f32, e8m0})
                           .with_type_flag("")
                           .with_layout_flag("scale-layout")
                           .with_values(0.001, 0.01, false),
                       weight_scales(), output("out", {"M", "N"}, {bf16, f16, f32})},
          .bind = bind_block_matmul,
          .refusal = [](const Operands& in) { return refuse_mixed_formats(in.dtype("a"), in.dtype("b")); },
          .when_tuning =
              [](Sizes& sizes) {
                sizes.set_dtype("b", sizes.dtype("a"));
                sizes.set_dtype("a_scale", sizes.is_on("e8m0") ? e8m0 : f32);
                sizes.set_dtype("b_scale", sizes.dtype("a_scale"));
              },
          .reference = reference,
      });
}

const Operation& block_fp8_linear_operation() {
  static const Operation operation(by_blocks(
      shape_of_linear, "fp8",
      {
          .name = "block_fp8_linear",
          .summary = "group_quant of activations [M, K] into q and scales, and then block_fp8_matmul",
          .operands = {input("x", {"M", "K"}, {bf16, f16, f32}).with_type_flag(""), weights(fp8_types),
                       weight_scales(), output("out", {"M", "N"}, {bf16, f16, f32}).may_replace("x"),
                       output("q", {"M", "K"}, fp8_types).with_type_flag("dtype"),
                       output("scales", {"M", "K / block_k"}, f32).with_layout_flag("scale-layout")},
          .bind = bind_block_linear,
          .refusal =
              [](const Operands& in) {
                const std::string reason = refuse_partial_group(in.size("K"), in.size("block_k"));
                return reason.empty() ? refuse_mixed_formats(in.dtype("q"), in.dtype("b")) : reason;
              },
          .when_tuning =
              [](Sizes& sizes) {
                sizes.set_dtype("x", sizes.dtype("out"));
                sizes.set_dtype("b", sizes.dtype("q"));
                sizes.set_dtype("b_scale", sizes.is_on("e8m0") ? e8m0 : f32);
              },
      }));
  return operation;
}

void launch(const Operation& operation, const Stream& stream, std::initializer_list<OperandArgument> operands,
            const BlockFp8MatmulOptions& options) {
  operation(stream, operands,
            {{"block_n", options.block_n},
             {"block_k", options.block_k},
             {"batch_invariant", options.batch_invariant},
             {"dependent_launch", options.dependent_launch},
             {"constant_weights", options.constant_weights}},
            options.config);
}

}  // namespace

const Operation& block_fp8_matmul_operation() {
  static const Operation operation([] {
    OperationDescription description = block_matmul(
        "fp8", fp8_types, "FP8 activations [M, K] times FP8 weights [N, K], with a scale for each block");
    description.forms = {{"linear", &block_fp8_linear_operation()}};
    return description;
  }());
  return operation;
}

const Operation& block_int8_matmul_operation() {
  static const Operation operation(block_matmul(
      "int8", i8, "INT8 activations [M, K] times INT8 weights [N, K], with a scale for each block"));
  return operation;
}

}  // namespace kernels

void block_fp8_matmul(const Stream& stream, const TensorView& a, const TensorView& b,
                      const TensorView& a_scale, const TensorView& b_scale, const TensorView& out,
                      const BlockFp8MatmulOptions& options) {
  kernels::launch(kernels::block_fp8_matmul_operation(), stream, {a, b, a_scale, b_scale, out}, options);
}

void block_int8_matmul(const Stream& stream, const TensorView& a, const TensorView& b,
                       const TensorView& a_scale, const TensorView& b_scale, const TensorView& out,
                       const BlockInt8MatmulOptions& options) {
  kernels::launch(kernels::block_int8_matmul_operation(), stream, {a, b, a_scale, b_scale, out}, options);
}

void block_fp8_linear(const Stream& stream, const TensorView& x, const TensorView& b,
                      const TensorView& b_scale, const TensorView& out, const QuantScratch& scratch,
                      const BlockFp8MatmulOptions& options) {
  kernels::launch(kernels::block_fp8_linear_operation(), stream,
                  {x, b, b_scale, out, scratch.q, scratch.scales}, options);
}

}  // namespace tilewright
