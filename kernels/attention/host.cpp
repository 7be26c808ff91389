#include "kernels/attention/host.h"

#include <fmt/format.h>

#include <cmath>

#include "dsl/operation/operand_checker.h"
#include "kernels/common/choice.h"

namespace tilewright {
namespace kernels {
namespace {

constexpr OperandChecker checker("decode_attention");
constexpr std::int64_t max_heads = 1024;
constexpr std::int64_t max_head_size = 1024;

void require_three_axes(std::string_view name, const TensorView& operand, DType dtype,
                        std::string_view formula) {
  if (operand.dtype() != dtype)
    checker.fail(
        fmt::format("{} is {}, but must be {} as q is", name, name_of(operand.dtype()), name_of(dtype)));
  if (operand.rank() != 3)
    checker.fail(fmt::format("{} is {}, but must be {}", name, operand.shape().to_string(), formula));
}

bool values_lie_in_keys(const PagedKv& cache) {
  for (int axis = 0; axis < 3; ++axis) {
    if (cache.v.shape()[axis] > 1 && cache.v.strides()[axis] != cache.k.strides()[axis]) return false;
  }
  return cache.v.data() == cache.k.data() && cache.v.shape()[2] <= cache.k.shape()[2];
}

}  // namespace

AttentionOperands check_decode_attention(const TensorView& q, const PagedKv& cache, const TensorView& out,
                                         const TensorView& scratch, const DecodeAttentionOptions& options) {
  const DType dtype = q.dtype();
  if (dtype != f16 && dtype != bf16)
    checker.fail(fmt::format("q is {}, but must be f16 or bf16", name_of(dtype)));
  require_three_axes("q", q, dtype, "[batch, heads, key size]");
  require_three_axes("k", cache.k, dtype, "[slots, KV heads, key size]");
  require_three_axes("v", cache.v, dtype, "[slots, KV heads, value size]");
  require_three_axes("out", out, dtype, "[batch, heads, value size]");
  const std::int64_t batch = q.shape()[0];
  const std::int64_t heads = q.shape()[1];
  const std::int64_t key_size = q.shape()[2];
  const std::int64_t slots = cache.k.shape()[0];
  const std::int64_t kv_heads = cache.k.shape()[1];
  const std::int64_t value_size = cache.v.shape()[2];
  checker.require_array("k", cache.k, dtype, "[slots, KV heads, key size]", {slots, kv_heads, key_size});
  checker.require_array("v", cache.v, dtype, "[slots, KV heads, value size]", {slots, kv_heads, value_size});
  checker.require_array("out", out, dtype, "[batch, heads, value size]", {batch, heads, value_size});
  const std::int64_t scratch_bytes = decode_attention_scratch_bytes(heads, value_size);
  checker.require_within("the key size", key_size, 1, max_head_size);
  checker.require_within("the batch", batch, 0, max_attention_batch);
  checker.require_within("the number of slots", slots, 0, max_attention_tokens);
  if (kv_heads == 0 || heads % kv_heads != 0)
    checker.fail(fmt::format("q has {} heads, which is not a multiple of the {} of k", heads, kv_heads));
  checker.require_distinct_elements("out", out);

  checker.require_vector("kv_indptr", cache.kv_indptr, i32, "[batch + 1]", batch + 1);
  const DType index_type = cache.kv_indices.dtype();
  if (index_type != i32 && index_type != i64)
    checker.fail(fmt::format("kv_indices is {}, but must be i32 or i64", name_of(index_type)));
  const std::int64_t tokens = checker.vector("kv_indices", cache.kv_indices, index_type);
  checker.require_within("the length of kv_indices", tokens, 0, max_attention_tokens);
  checker.require_scratch(scratch, scratch_bytes, "decode_attention_scratch_bytes");
  checker.require_outside(scratch, {{"q", q},
                                    {"k", cache.k},
                                    {"v", cache.v},
                                    {"kv_indptr", cache.kv_indptr},
                                    {"kv_indices", cache.kv_indices},
                                    {"out", out}});
  const float scale = options.scale.value_or(1 / std::sqrt(static_cast<float>(key_size)));
  if (!std::isfinite(scale)) checker.fail(fmt::format("scale is {}, but must be finite", scale));
  if (!std::isfinite(options.logit_cap) || options.logit_cap < 0)
    checker.fail(
        fmt::format("logit_cap is {}, but must be finite and positive, or 0 for none", options.logit_cap));
  return {q, cache, out, scratch, values_lie_in_keys(cache), scale, options.logit_cap};
}

Traits traits_of(const AttentionOperands& operands) {
  return {{Trait::type("dtype", operands.q.dtype()),
           Trait::type("index-dtype", operands.cache.kv_indices.dtype()),
           Trait{"logit-cap", std::lround(operands.logit_cap)}}};
}

}  // namespace kernels

std::int64_t decode_attention_scratch_bytes(std::int64_t heads, std::int64_t value_size) {
  kernels::checker.require_within("the number of heads", heads, 1, kernels::max_heads);
  kernels::checker.require_within("the value size", value_size, 1, kernels::max_head_size);
  const std::int64_t words = (2 * heads * (value_size + 1)) + kernels::cut_columns;
  return kernels::most_attention_parts(heads) * words * size_in_bytes(f32);
}

void decode_attention(const Stream& stream, const TensorView& q, const PagedKv& cache, const TensorView& out,
                      const TensorView& scratch, const DecodeAttentionOptions& options) {
  const kernels::AttentionOperands operands =
      kernels::check_decode_attention(q, cache, out, scratch, options);
  const kernels::AttentionShape shape{{},           q.shape()[1],   cache.k.shape()[1],
                                      q.shape()[2], out.shape()[2], operands.values_in_keys};
  const auto knobs = kernels::choose_knobs(shape, kernels::traits_of(operands), stream.device(), q.shape()[0],
                                           options.config);
  if (q.shape()[0] > 0) kernels::bind_decode_attention(knobs, operands).launch(stream);
}

}  // namespace tilewright
