// What attention's kernels compile in about a call, and their views of its operands.
#pragma once

#include <cstdint>
#include <optional>

#include "tilewright/operation.h"

namespace tilewright::kernels {

/// How a step gets its keys and values.
enum class KvFetch : std::uint8_t {
  gather,  ///< Slot by slot.
  page,    ///< As a block of one page, which TMA can take.
  packed,  ///< There is no table: a request's tokens lie in a row.
};

struct AttentionForm {
  AttentionForm(const Operands& in, int step);

  int step;  ///< Tokens in one.
  int page_size;
  KvFetch fetch;
  bool has_lengths, has_window, has_sinks, has_lse;

  bool operator==(const AttentionForm&) const = default;
};

/// [rows, heads, columns] as [rows, KV heads, group, columns].
ViewArgument by_group(const TensorView& x, std::int64_t kv_heads);
/// [KV head, slot, column], or for `KvFetch::page` [page, KV head, slot in it, column].
ViewArgument by_head(const TensorView& pool, const AttentionForm& form);
/// In place of an operand that was left out, one that the kernel then does not touch.
ViewArgument if_given(const Operands& in, Name operand);
/// Such a result has scales, and no log-sum-exp.
inline bool is_quantised(DType result) { return size_in_bytes(result) == 1; }
/// Likewise an f32 for each head, such as `lse`, by groups and with one column.
ViewArgument per_head_argument(const Operands& in, Name operand);

/// With the scale of an FP8 cache's keys.
float score_scale(const Sizes& sizes);
float value_scale(const Sizes& sizes);
/// What is wrong with those scales for a cache of this type, if anything.
std::string scale_refusal(const Sizes& sizes, DType cache);

}  // namespace tilewright::kernels
