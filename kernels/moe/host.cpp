#include "kernels/moe/host.h"

#include <fmt/format.h>

#include "dsl/operation/operand_checker.h"
#include "kernels/common/choice.h"
#include "kernels/moe/unsorted.h"
#include "kernels/quant/fp8.h"

namespace tilewright {
namespace kernels {
namespace {

using enum MoeScaling::Kind;

constexpr OperandChecker checker("fused_moe");

MoeScaling checked_scaling(const MoeWeights& weights) {
  const bool is_quantised = size_in_bytes(weights.w1.dtype()) == 1;
  if (weights.w1_scale.has_value() != is_quantised || weights.w2_scale.has_value() != is_quantised) {
    checker.fail(fmt::format("the weights are {}, so give {} w1_scale {} w2_scale",
                             name_of(weights.w1.dtype()), is_quantised ? "both" : "neither",
                             is_quantised ? "and" : "nor"));
  }
  if (!is_quantised) return {};
  const MoeScaling scaling = weights.w1_scale->rank() == 2
                                 ? MoeScaling{channel}
                                 : MoeScaling{block, weights.block_n, weights.block_k};
  const auto require_scales = [&](std::string_view name, const TensorView& scales, const Shape& of) {
    if (scaling.kind == channel) return checker.require_array(name, scales, f32, "[E, rows]", {of[0], of[1]});
    checker.require_within("block_n", scaling.block_n, 1, max_moe_width);
    checker.require_within("block_k", scaling.block_k, 1, 1024);
    checker.require_array(name, scales, f32,
                          "[E, rows] or [E, ceil(rows / block_n), ceil(columns / block_k)]",
                          {of[0], ceil_div(of[1], scaling.block_n), ceil_div(of[2], scaling.block_k)});
  };
  require_scales("w1_scale", *weights.w1_scale, weights.w1.shape());
  require_scales("w2_scale", *weights.w2_scale, weights.w2.shape());
  return scaling;
}

MoeShape checked_shape(const MoeWeights& weights, std::int64_t tokens, std::int64_t top_k) {
  const TensorView& w2 = weights.w2;
  const bool is_known = w2.dtype() == f16 || w2.dtype() == bf16 || w2.dtype() == i8 ||
                        std::ranges::count(fp8_types, w2.dtype()) > 0;
  if (w2.rank() != 3 || !is_known) {
    checker.fail(fmt::format("w2 is {} of {}, but must be [E, H, N] of f16, bf16, i8 or FP8",
                             w2.shape().to_string(), name_of(w2.dtype())));
  }
  const std::int64_t experts = w2.shape()[0], hidden = w2.shape()[1], n = w2.shape()[2];
  checker.require_within("E", experts, 1, max_experts);
  checker.require_within("H", hidden, 1, max_moe_width);
  checker.require_within("N", n, 1, max_moe_width);
  checker.require_within("k", top_k, 1, max_top_k);
  checker.require_within("T", tokens, 0, max_moe_pairs / top_k);
  checker.require_array("w1", weights.w1, w2.dtype(), "[E, 2 N, H]", {experts, 2 * n, hidden});
  return {experts, n, hidden, static_cast<int>(top_k), w2.dtype(), checked_scaling(weights)};
}

/// The arrays in the caller's scratch. Rows that the products read start on multiples of 16 bytes.
class Scratch {
 public:
  Scratch(const TensorView& memory, const MoeShape& shape, std::int64_t tokens, DType dtype)
      : memory_(memory),
        pairs_(tokens * shape.top_k),
        sorted{take(i32, {shape.experts}), take(i32, {pairs_}), take(f32, {pairs_}),
               take(i32, {tokens, shape.top_k}), take(i32, {2, pairs_ + 1, block_columns})},
        hidden(take_rows(shape.scaling.kind == none ? dtype : f32, pairs_, shape.n)),
        products(take_rows(dtype, pairs_, shape.hidden)),
        quantised_x(take_quantised(shape, tokens, shape.hidden)),
        quantised_hidden(take_quantised(shape, pairs_, shape.n)) {}

  std::int64_t bytes() const { return used_; }

 private:
  TensorView take(DType dtype, const Shape& shape) {
    auto* base = static_cast<std::byte*>(memory_.data());
    const std::int64_t offset =
        std::exchange(used_, round_up(used_ + shape.size() * size_in_bytes(dtype), 256));
    return {memory_.device(), base != nullptr ? base + offset : nullptr, dtype, shape};
  }

  TensorView take_rows(DType dtype, std::int64_t rows, std::int64_t columns) {
    return take(dtype, {rows, round_up(columns, 16)}).slice(1, 0, columns);
  }

  std::optional<Scaled> take_quantised(const MoeShape& shape, std::int64_t rows, std::int64_t columns) {
    if (shape.scaling.kind == none) return std::nullopt;
    const std::int64_t groups = shape.scaling.kind == block ? ceil_div(columns, shape.scaling.block_k) : 1;
    return Scaled{take_rows(shape.weights, rows, columns), take(f32, {rows, groups})};
  }

  TensorView memory_;
  std::int64_t pairs_;
  std::int64_t used_ = 0;

 public:
  SortedPairs sorted;
  TensorView hidden, products;
  std::optional<Scaled> quantised_x, quantised_hidden;
};

LaunchOptions dependent(LaunchOptions options) {
  options.dependent_launch = true;
  return options;
}

}  // namespace

std::int64_t moe_scratch_bytes(const MoeShape& shape, std::int64_t tokens) {
  return Scratch(TensorView::placeholder(i8, {0}), shape, tokens, bf16).bytes();
}

MoeOperands MoeOperands::check(const TensorView& x, const MoeWeights& weights, const MoeRouting& routing,
                               const TensorView& out, const TensorView& scratch) {
  MoeOperands checked{checker.batch("x", x, {f16, bf16}),
                      weights,
                      {checker.batch("experts", routing.experts, {i32, i64}),
                       checker.batch("the routing's weights", routing.weights, {f32})},
                      checker.batch("out", out, {x.dtype()}),
                      scratch};
  const std::int64_t tokens = checked.x.shape()[0];
  const MoeShape& shape = checked.shape = checked_shape(weights, tokens, checked.routing.experts.shape()[1]);
  if (shape.scaling.kind == none && shape.weights != x.dtype())
    checker.fail(
        fmt::format("x is {} and the weights {}. Convert one.", name_of(x.dtype()), name_of(shape.weights)));
  checker.require_shape("x", checked.x, "[T, H]", tokens, shape.hidden);
  checker.require_shape("out", checked.out, "[T, H]", tokens, shape.hidden);
  checker.require_shape("experts", checked.routing.experts, "[T, k]", tokens, shape.top_k);
  checker.require_shape("the routing's weights", checked.routing.weights, "[T, k]", tokens, shape.top_k);
  checker.require_same_order(
      "x", x, {{"experts", routing.experts}, {"the routing's weights", routing.weights}, {"out", out}});
  checker.require_distinct_elements("out", checked.out);
  checker.require_scratch(scratch, moe_scratch_bytes(shape, tokens), "fused_moe_scratch_bytes");
  checker.require_outside(scratch, {{"x", x},
                                    {"w1", weights.w1},
                                    {"w2", weights.w2},
                                    {"w1_scale", weights.w1_scale.value_or(x)},
                                    {"w2_scale", weights.w2_scale.value_or(x)},
                                    {"experts", routing.experts},
                                    {"the routing's weights", routing.weights},
                                    {"out", out}});
  return checked;
}

Traits MoeOperands::traits(MoeActivation activation) const {
  return {{Trait::size("H", shape.hidden), Trait::size("top-k", shape.top_k), Trait::type("dtype", x.dtype()),
           Trait::type("weight-dtype", shape.weights), Trait::type("index-dtype", routing.experts.dtype()),
           Trait{"activation", static_cast<int>(activation),
                 activation == MoeActivation::silu ? "silu" : "gelu"}}};
}

tuner::Launches MoeOperands::bind(const MoeKnobs& knobs, const FusedMoeOptions& options) const {
  if (x.shape()[0] == 0) return {};
  const Scratch room(scratch, shape, x.shape()[0], x.dtype());
  const MoeScaling& scaling = shape.scaling;
  const Scaled w1{weights.w1, weights.w1_scale}, w2{weights.w2, weights.w2_scale};
  const LaunchOptions for_up = dependent(knobs.up.launch_options()),
                      for_down = dependent(knobs.down.launch_options());
  if (!knobs.sorts()) {
    return std::vector{bind_unsorted_gate_up(knobs.up.tiling, for_up, scaling, options.activation,
                                             routing.experts, x, w1, room.hidden),
                       bind_unsorted_down(knobs.down.tiling, for_down, scaling, routing,
                                          options.routed_scaling, room.hidden, w2, out)};
  }

  std::optional<QuantisingJob> job;
  if (room.quantised_x) job = {x, room.quantised_x->values, *room.quantised_x->scales, scaling.block_k};
  std::vector<Call> calls =
      bind_sort(routing, {knobs.up.tiling.block_m, down_block_rows(knobs.down.tiling)}, job, room.sorted);

  const bool tile_quantises = scaling.kind == block && knobs.up.tiling.block_n == 2 * scaling.block_k;
  calls.push_back(bind_gate_up(knobs.up.tiling, for_up, scaling, options.activation, room.sorted,
                               room.quantised_x.value_or(Scaled{x}), w1,
                               tile_quantises ? *room.quantised_hidden : Scaled{room.hidden}));
  if (room.quantised_hidden && !tile_quantises)
    calls.push_back(bind_requantising(scaling, room.sorted, room.hidden, *room.quantised_hidden));
  calls.push_back(bind_down(knobs.down.tiling, for_down, scaling, room.sorted, options.routed_scaling,
                            room.quantised_hidden.value_or(Scaled{room.hidden}), w2, room.products));
  calls.push_back(bind_token_sums(room.products, routing.experts, room.sorted, out));
  return calls;
}

}  // namespace kernels

std::int64_t fused_moe_scratch_bytes(const MoeWeights& weights, std::int64_t tokens, int top_k) {
  return kernels::moe_scratch_bytes(kernels::checked_shape(weights, tokens, top_k), tokens);
}

void fused_moe(const Stream& stream, const TensorView& x, const MoeWeights& weights,
               const MoeRouting& routing, const TensorView& out, const TensorView& scratch,
               const FusedMoeOptions& options) {
  const auto operands = kernels::MoeOperands::check(x, weights, routing, out, scratch);
  const auto knobs = kernels::choose_knobs(operands.shape, operands.traits(options.activation),
                                           stream.device(), operands.x.shape()[0], options.config);
  operands.bind(knobs, options).launch(stream);
}

}  // namespace tilewright
