#include "kernels/attention/form.h"

#include <fmt/format.h>

#include <cmath>

#include "kernels/common/view_arguments.h"

namespace tilewright::kernels {

AttentionForm::AttentionForm(const Operands& in, int step)
    : step(step),
      page_size(in.size("page_size")),
      fetch(page_size > 1 && page_size % step == 0 ? KvFetch::page : KvFetch::gather),
      has_lengths(in.find("kv_lengths")),
      has_window(in.is_on("window")),
      has_sinks(in.find("sinks")),
      has_lse(in.is_on("has_lse")) {
  if (!in.find("kv_indices")) fetch = KvFetch::packed;
  // A block of a page could hold tokens from before the window, which the caller need not have kept.
  if (has_window && fetch == KvFetch::page) fetch = KvFetch::gather;
}

ViewArgument by_group(const TensorView& x, std::int64_t kv_heads) {
  const std::int64_t group = x.shape()[1] / kv_heads;
  const Shape& strides = x.strides();
  return ViewArgument({x.device(),
                       x.data(),
                       x.dtype(),
                       {x.shape()[0], kv_heads, group, x.shape()[2]},
                       {strides[0], group * strides[1], strides[1], strides[2]}})
      .with_constant_extents({1, 2, 3});
}

ViewArgument by_head(const TensorView& pool, const AttentionForm& form) {
  const Shape &shape = pool.shape(), &strides = pool.strides();
  if (form.fetch == KvFetch::page) {
    return ViewArgument({pool.device(),
                         pool.data(),
                         pool.dtype(),
                         {shape[0] / form.page_size, shape[1], form.page_size, shape[2]},
                         {strides[0] * form.page_size, strides[1], strides[0], strides[2]}})
        .with_constant_extents({1, 2, 3});
  }
  const auto swapped = [](const Shape& axes) { return Shape{axes[1], axes[0], axes[2]}; };
  return ViewArgument({pool.device(), pool.data(), pool.dtype(), swapped(shape), swapped(strides)})
      .with_constant_extents({0, 2});
}

ViewArgument if_given(const Operands& in, Name operand) {
  const std::optional<TensorView>& given = in.find(operand);
  return any_layout(given ? *given : in["kv_indptr"]);
}

ViewArgument per_head_argument(const Operands& in, Name operand) {
  const std::optional<TensorView>& given = in.find(operand);
  if (!given) return any_layout(in["kv_indptr"]);
  const TensorView columns(given->device(), given->data(), f32, {given->shape()[0], given->shape()[1], 1},
                           {given->strides()[0], given->strides()[1], 1});
  return by_group(columns, in.size("kv_heads")).with_any_layout();
}

float score_scale(const Sizes& sizes) {
  return sizes.number("k_scale") *
         sizes.number_if_given("scale").value_or(1 / std::sqrt(static_cast<float>(sizes.size("key_size"))));
}

float value_scale(const Sizes& sizes) {
  return sizes.number_if_given("v_scale").value_or(sizes.number("k_scale"));
}

std::string scale_refusal(const Sizes& sizes, DType cache) {
  for (const float each : {sizes.number("k_scale"), value_scale(sizes)}) {
    if (!std::isfinite(each) || each <= 0)
      return fmt::format("k_scale or v_scale is {}, but must be finite and positive", each);
    if (each != 1 && size_in_bytes(cache) > 1)
      return "k_scale and v_scale are for an FP8 cache. Leave them out.";
  }
  return {};
}

}  // namespace tilewright::kernels
