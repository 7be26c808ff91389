#include <fmt/format.h>

#include <cmath>

#include "kernels/common/integers.h"
#include "kernels/moe/layer.h"
#include "tilewright/operand_checker.h"

namespace tilewright {
namespace kernels {
namespace {

using enum MoeScaling::Kind;

constexpr OperandChecker checker("fused_moe");
constexpr int max_block_k = 1024;

MoeShape shape_of(const Sizes& sizes) {
  MoeScaling scaling{static_cast<MoeScaling::Kind>(sizes.size("scales"))};
  if (scaling.kind == block) scaling = {scaling.kind, sizes.size("block_n"), sizes.size("block_k")};
  scaling.has_bias = sizes.is_on("has_bias");
  return {sizes.size("E"), sizes.size("N"), sizes.size("H"), sizes.size("top_k"), sizes.dtype("w1"), scaling};
}

MoeScaling::Kind kind_of(const std::optional<TensorView>& scales) {
  return !scales ? none : scales->rank() == 2 ? channel : block;
}

void check_blocks(const MoeShape& shape) {
  if (shape.scaling.kind != block) return;
  checker.require_within("block_n", shape.scaling.block_n, 1, max_width);
  checker.require_within("block_k", shape.scaling.block_k, 1, max_block_k);
}

std::string refusal(const Operands& in) {
  const MoeShape shape = shape_of(in);
  const bool is_quantised = size_in_bytes(shape.weights) == 1;
  if (in.find("w1_scale").has_value() != is_quantised || in.find("w2_scale").has_value() != is_quantised) {
    return fmt::format("the weights are {}, so give {} w1_scale {} w2_scale", name_of(shape.weights),
                       is_quantised ? "both" : "neither", is_quantised ? "and" : "nor");
  }
  if (!is_quantised && shape.weights != in.dtype("x"))
    return fmt::format("x is {} and the weights {}. Convert one.", name_of(in.dtype("x")),
                       name_of(shape.weights));
  check_blocks(shape);
  return {};
}

void when_tuning(Sizes& sizes) {
  const MoeShape shape = shape_of(sizes);
  check_blocks(shape);
  if (shape.scaling.kind != none) return;
  if (shape.weights != sizes.dtype("x") && shape.weights != e4m3fn && shape.weights != e4m3fnuz)
    checker.fail(fmt::format("--weight-dtype {} needs --scales block or channel", name_of(shape.weights)));
  sizes.set_dtype("w1", sizes.dtype("x"));
}

// The tuner's weights are sized so that products are near 1, where the activation is not yet a straight line.
double weight_size(const Sizes& sizes, Name depth) { return 4 / std::sqrt(sizes.size(depth)); }
double quantised_range(const Sizes& sizes) { return sizes.dtype("w1") == i8 ? 127 : 224; }
bool has_scales(const Sizes& sizes) { return sizes.is_on("scales"); }

OperandDescription weights(OperandDescription stack, Name depth) {
  return std::move(stack).with_values([=](const Sizes& sizes) {
    const double size = weight_size(sizes, depth);
    return has_scales(sizes) ? RandomValues{1, quantised_range(sizes)} : RandomValues{size / 64, size};
  });
}

/// Of a stack whose matrices have `parts` times `rows` rows.
OperandDescription scales(std::string name, int parts, Name rows, Name depth) {
  return input(std::move(name), {"E", "rows] or [E, rows / block_n, columns / block_k"}, f32)
      .optional(has_scales)
      .with_shape([=](const Sizes& sizes) {
        const MoeScaling scaling = shape_of(sizes).scaling;
        const std::int64_t all_rows = std::int64_t{parts} * sizes.size(rows);
        if (scaling.kind != block) return Shape{sizes.size("E"), all_rows};
        return Shape{sizes.size("E"), ceil_div(all_rows, scaling.block_n),
                     ceil_div(sizes.size(depth), scaling.block_k)};
      })
      .with_values([=](const Sizes& sizes) {
        const double size = weight_size(sizes, depth) / quantised_range(sizes);
        return RandomValues{size / 4, 2 * size, false};
      });
}

std::vector<FileName> upstream_names() {
  const std::string layer = "E={E},N={N},device_name={device}";
  const std::string by_blocks = ",block_shape=[{block-n}, {block-k}].json",
                    by_channels = ",per_channel_quant=True.json";
  return {{layer + ".json", {{"scales", "none"}}},
          {layer + ",dtype=int8_w8a8" + by_blocks, {{"scales", "block"}, {"weight-dtype", "i8"}}},
          {layer + ",dtype=int8_w8a8" + by_channels, {{"scales", "channel"}, {"weight-dtype", "i8"}}},
          {layer + ",dtype=fp8_w8a8" + by_blocks, {{"scales", "block"}}},
          {layer + ",dtype=fp8_w8a8" + by_channels, {{"scales", "channel"}}}};
}

}  // namespace

const Operation& fused_moe_operation() {
  static const Operation operation(as_moe(
      shape_of,
      {
          .name = "fused_moe",
          .summary = "a mixture-of-experts layer: activations [M, H] through each token's top-k gated MLPs",
          .operands = {input("x", {"M", "H"}, {bf16, f16}),
                       weights(
                           input("w1", {"E", "2 * N", "H"}, {e4m3fn, e5m2, e4m3fnuz, e5m2fnuz, i8, bf16, f16})
                               .with_type_flag("weight-dtype"),
                           "H"),
                       weights(input("w2", {"E", "H", "N"}, like("w1")), "N"), routed_experts(),
                       routed_weights(), scales("w1_scale", 2, "N", "H"), scales("w2_scale", 1, "H", "N")},
          .options = {{.name = "scales",
                       .usual = 0,
                       .help = "of the weights: none, block or channel",
                       .use = OptionUse::inferred,
                       .words = {"none", "block", "channel"}},
                      {"block_n", 128, "weight rows that share a scale", 0},
                      {"block_k", 128, "columns that share a scale", 0}},
          .infer = [](Operands& in) { in.set("scales", static_cast<int>(kind_of(in.find("w1_scale")))); },
          .refusal = refusal,
          .when_tuning = when_tuning,
          .file_names = upstream_names(),
      }));
  return operation;
}

}  // namespace kernels

std::int64_t fused_moe_scratch_bytes(const MoeWeights& weights, std::int64_t tokens, int top_k) {
  using namespace kernels;
  const Shape& of_w2 = weights.w2.shape();
  if (of_w2.rank() != 3) checker.fail(fmt::format("w2 is {}, but must be [E, H, N]", of_w2.to_string()));
  checker.require_within("T", tokens, 0, max_pairs);
  checker.require_within("top_k", top_k, 1, max_top_k);
  const DType dtype = size_in_bytes(weights.w1.dtype()) == 2 ? weights.w1.dtype() : bf16;
  const TensorView rows = TensorView::placeholder(dtype, {tokens, of_w2[1]});
  return fused_moe_operation()
      .scratch_bytes({rows, weights.w1, weights.w2, TensorView::placeholder(i32, {tokens, top_k}),
                      TensorView::placeholder(f32, {tokens, top_k}), weights.w1_scale, weights.w2_scale,
                      std::nullopt, std::nullopt, rows},
                     {{"block_n", weights.block_n}, {"block_k", weights.block_k}})
      .front();
}

void fused_moe(const Stream& stream, const TensorView& x, const MoeWeights& weights,
               const MoeRouting& routing, const TensorView& out, const TensorView& scratch,
               const FusedMoeOptions& options) {
  kernels::fused_moe_operation()(
      stream,
      {x, weights.w1, weights.w2, routing.experts, routing.weights, weights.w1_scale, weights.w2_scale,
       weights.w1_bias, weights.w2_bias, out, scratch},
      {{"block_n", weights.block_n},
       {"block_k", weights.block_k},
       {"activation", options.activation},
       {"routed_scaling", options.routed_scaling}},
      options.config);
}

}  // namespace tilewright
