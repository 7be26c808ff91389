// The layer with packed weights.
#include <cmath>

#include "kernels/moe/kernel.h"
#include "kernels/moe/layer.h"
#include "tilewright/operand_checker.h"

namespace tilewright {
namespace kernels {
namespace {

MoeShape shape_of(const Sizes& sizes) {
  return {sizes.size("E"),  sizes.size("N"),
          sizes.size("H"),  sizes.size("top_k"),
          sizes.dtype("x"), {.packed = coding_of(sizes), .has_bias = sizes.is_on("has_bias")}};
}

/// The tuner's are sized so that products are near 1, where the activation is not yet a straight line.
OperandDescription channel_scales(std::string name, const Extent& rows, Name depth) {
  return input(std::move(name), {"E", rows}, f32).with_values([=](const Sizes& sizes) {
    const FormatTraits& format = traits_of(coding_of(sizes).format);
    const double size = 4 / std::sqrt(sizes.size(depth)) / (1 << (format.bits() - 1));
    return RandomValues{size / 4, 2 * size, false};
  });
}

OperationDescription described() {
  return {
      .name = "dequant_moe",
      .summary = "fused_moe with weights of 4 or 8 bits, as pack_experts leaves them",
      .operands = {input("x", {"M", "H"}, {bf16, f16}), routed_experts(), routed_weights(),
                   packed_w1.codes_input({"E", "2 * N", "bytes"}), packed_w2.codes_input({"E", "H", "bytes"}),
                   channel_scales("w1_scale", "2 * N", "H"), channel_scales("w2_scale", "H", "N"),
                   packed_w1.group_scales_input({"E", "groups", "2 * N"}),
                   packed_w2.group_scales_input({"E", "groups", "H"}),
                   packed_w1.zeros_input({"E", "groups", "2 * N"}),
                   packed_w2.zeros_input({"E", "groups", "H"})},
      .options = coding_options(),
      .infer =
          [](Operands& in) {
            in.set("N", in["w1_scale"].shape()[1] / 2);
            in.set("has_zeros", in.find("w1_zeros") || in.find("w2_zeros") ? 1 : 0);
          },
      .refusal =
          [](const Operands& in) {
            const std::string reason = packed_w1.refusal(in);
            return reason.empty() ? packed_w2.refusal(in) : reason;
          },
      .when_tuning =
          [](Sizes& sizes) {
            packed_w1.when_tuning(sizes);
            packed_w2.when_tuning(sizes);
          },
      .file_names = {{"dequant_moe,E={E},N={N},H={H},top_k={top-k},format={format},group_size={group-size},"
                      "device_name={device}.json"}},
  };
}

}  // namespace

const Operation& dequant_moe_operation() {
  static const Operation operation(as_moe(shape_of, described()));
  return operation;
}

}  // namespace kernels

void dequant_moe(const Stream& stream, const TensorView& x, const PackedExperts& weights,
                 const MoeRouting& routing, const TensorView& out, const TensorView& scratch,
                 const FusedMoeOptions& options) {
  using kernels::if_any;
  const auto& [w1, w2] = weights;
  kernels::dequant_moe_operation()(
      stream,
      {x, routing.experts, routing.weights, w1.codes, w2.codes, w1.channel_scales, w2.channel_scales,
       if_any(w1.group_scales), if_any(w2.group_scales), if_any(w1.zeros), if_any(w2.zeros), if_any(w1.bias),
       if_any(w2.bias), out, scratch},
      {{"format", w1.format},
       {"group_size", w1.group_size},
       {"activation", options.activation},
       {"routed_scaling", options.routed_scaling}},
      options.config);
}

std::int64_t dequant_moe_scratch_bytes(const PackedExperts& weights, std::int64_t tokens, int top_k) {
  constexpr OperandChecker checker("dequant_moe");
  checker.require_within("top_k", top_k, 1, kernels::max_top_k);
  checker.require_within("T", tokens, 0, kernels::max_pairs / top_k);
  return kernels::moe_scratch_bytes(
      {weights.w1.codes.shape()[0], weights.w2.columns, weights.w1.columns, top_k}, tokens);
}

}  // namespace tilewright
