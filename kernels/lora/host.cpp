#include "kernels/lora/host.h"

#include <fmt/format.h>

#include <algorithm>

namespace tilewright {
namespace kernels {
namespace {

/// Leaves room to step past the last column in 32 bits.
constexpr std::int64_t max_expand_columns = std::int64_t{1} << 30;
/// The batch whose config serves all, if they must agree. It is fair for both decoding and prefill.
constexpr std::int64_t invariant_tokens = 512;

void check_weights(const OperandChecker& checker, const TensorView& weights, DType dtype,
                   std::string_view formula) {
  if (weights.dtype() != dtype) {
    checker.fail(
        fmt::format("weights is {}, but must be {} as x is", name_of(weights.dtype()), name_of(dtype)));
  }
  if (weights.rank() != 3 || weights.shape()[0] > max_extent) {
    checker.fail(fmt::format("weights is {}, but must be {}", weights.shape().to_string(), formula));
  }
}

void check_slice_count(const OperandChecker& checker, std::int64_t slices) {
  if (slices < 1 || slices > max_lora_slices) {
    checker.fail(fmt::format("there are {} slices, but must be 1 to {}", slices, max_lora_slices));
  }
}

void check_batch(const OperandChecker& checker, const LoraBatchView& batch, std::int64_t tokens,
                 std::int64_t slots, std::int64_t max_rank) {
  check_lora_segments(checker, batch, tokens);
  checker.require_vector("lora_ranks", batch.lora_ranks, i32, "[slots]", slots);
  checker.require_vector("scalings", batch.scalings, f32, "[slots]", slots);
  if (max_rank > max_lora_rank) {
    checker.fail(fmt::format("the weights have rank {}, and the limit is {}", max_rank, max_lora_rank));
  }
  if (batch.max_rank > max_rank) {
    checker.fail(fmt::format("the batch allows rank {}, but the weights hold only {}. Lower its max_rank.",
                             batch.max_rank, max_rank));
  }
}

template <typename Operands>
void launch(const Stream& stream, const Operands& operands, const LoraOptions& options) {
  const int chunk_size =
      options.batch_invariant ? lora_chunk_size(invariant_tokens) : operands.batch->chunk_size;
  const std::int64_t tokens = options.batch_invariant ? invariant_tokens : operands.x.shape()[0];
  const auto knobs =
      operands.shape.choose(stream.device(), operands.x.dtype(), tokens, chunk_size, options.config);
  const bool has_work = operands.out.shape().size() != 0 && operands.shape.max_rank != 0 &&
                        operands.weights.shape()[0] != 0 && operands.batch->weight_indices.shape()[0] != 0;
  if (has_work) operands.bind(knobs.within(chunk_size)).launch(stream);
}

}  // namespace

void check_lora_segments(const OperandChecker& checker, const LoraBatchView& batch, std::int64_t tokens) {
  checker.vector("permutation", batch.permutation, i32);
  const std::int64_t segments = checker.vector("weight_indices", batch.weight_indices, i32);
  checker.require_vector("seg_indptr", batch.seg_indptr, i32, "[segments + 1]", segments + 1);
  if (checker.vector("segment_count", batch.segment_count, i32) != 0)
    checker.require_vector("segment_count", batch.segment_count, i32, "[1]", 1);
  checker.require_positive("chunk_size", batch.chunk_size);
  if (batch.tokens > tokens) {
    checker.fail(fmt::format("the batch has {} tokens, but x has only {} rows", batch.tokens, tokens));
  }
}

LoraShrinkOperands LoraShrinkOperands::check(const TensorView& x, const TensorView& weights,
                                             const LoraBatchView& batch, int slices, const TensorView& out) {
  const OperandChecker checker("lora_shrink");
  LoraShrinkOperands checked{checker.batch("x", x, {f16, bf16}), weights,
                             checker.batch("out", out, {x.dtype()}), &batch};
  check_weights(checker, weights, x.dtype(), "[slots, S * R, K]");
  check_slice_count(checker, slices);
  const std::int64_t tokens = checked.x.shape()[0];
  const std::int64_t columns = weights.shape()[1];
  const std::int64_t k = weights.shape()[2];
  if (columns % slices != 0) {
    checker.fail(fmt::format("weights is {}, but must be [slots, S * R, K] with S = {}",
                             weights.shape().to_string(), slices));
  }
  checker.require_shape("x", checked.x, "[T, K]", tokens, k);
  checker.require_shape("out", checked.out, "[T, S * R]", tokens, columns);
  checker.require_distinct_elements("out", checked.out);
  check_batch(checker, batch, tokens, weights.shape()[0], columns / slices);
  checked.shape = {k, static_cast<int>(columns / slices), slices};
  return checked;
}

Call LoraShrinkOperands::bind(const LoraKnobs<LoraStep::shrink>& knobs) const {
  return bind_lora_shrink(knobs.tiling, knobs.launch_options(), x, weights, *batch, shape.slices, out);
}

LoraExpandOperands LoraExpandOperands::check(const TensorView& x, const TensorView& weights,
                                             const LoraBatchView& batch,
                                             std::span<const std::int64_t> slice_offsets,
                                             const TensorView& out) {
  const OperandChecker checker("lora_expand");
  LoraExpandOperands checked{checker.batch("x", x, {f16, bf16}), weights,
                             checker.batch("out", out, {x.dtype()}), &batch, slice_offsets};
  check_weights(checker, weights, x.dtype(), "[slots, N, R]");
  const std::int64_t slices = std::max<std::int64_t>(std::ssize(slice_offsets) - 1, 0);
  check_slice_count(checker, slices);
  const std::int64_t tokens = checked.x.shape()[0];
  const std::int64_t n = weights.shape()[1];
  const std::int64_t max_rank = weights.shape()[2];
  if (n > max_expand_columns) checker.fail(fmt::format("N is {}, and the limit is 2^30. Split it.", n));
  if (slice_offsets.front() != 0 || slice_offsets.back() != n || !std::ranges::is_sorted(slice_offsets)) {
    checker.fail(fmt::format("slice_offsets are {}, but must ascend from 0 to N = {}",
                             fmt::join(slice_offsets, ", "), n));
  }
  check_batch(checker, batch, tokens, weights.shape()[0], max_rank);
  checker.require_shape("x", checked.x, "[T, S * R]", tokens, slices * max_rank);
  checker.require_shape("out", checked.out, "[T, N]", tokens, n);
  checker.require_distinct_elements("out", checked.out);
  checked.shape = {n, static_cast<int>(max_rank), static_cast<int>(slices)};
  return checked;
}

Call LoraExpandOperands::bind(const LoraKnobs<LoraStep::expand>& knobs) const {
  return bind_lora_expand(knobs.tiling, knobs.launch_options(), x, weights, *batch, slice_offsets, out);
}

}  // namespace kernels

void lora_shrink(const Stream& stream, const TensorView& x, const TensorView& weights,
                 const LoraBatchView& batch, int slices, const TensorView& out, const LoraOptions& options) {
  kernels::launch(stream, kernels::LoraShrinkOperands::check(x, weights, batch, slices, out), options);
}

void lora_expand(const Stream& stream, const TensorView& x, const TensorView& weights,
                 const LoraBatchView& batch, std::span<const std::int64_t> slice_offsets,
                 const TensorView& out, const LoraOptions& options) {
  kernels::launch(stream, kernels::LoraExpandOperands::check(x, weights, batch, slice_offsets, out), options);
}

}  // namespace tilewright
