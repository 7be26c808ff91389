// The launches that sort a layer's work by expert, and that bring it back to the tokens.
//
// A pair is a token with one of its experts. Sorted by expert, with no padding, pairs are the rows of both
// products. A block is a run of one expert's rows that one tile takes.
#pragma once

#include <array>

#include "tilewright/moe.h"
#include "tilewright/operands.h"

namespace tilewright::kernels {

/// The columns of a table of blocks. Its first row starts with the number of rows that follow, and its
/// `block_end` is where the last block ends.
enum BlockColumn : std::uint8_t { block_expert, block_begin, block_end, block_columns = 4 };

/// All i32, but for the weights.
struct SortedPairs {
  TensorView counts;   ///< [E]
  TensorView tokens;   ///< [T k]: of each row.
  TensorView weights;  ///< [T k]: of each row, in f32.
  TensorView rows;     ///< [T, k]: of each pair.
  TensorView blocks;   ///< [2, T k + 1, block_columns]: a table for each product.
};

/// Quantising x needs nothing of the sort, and so shares its launch.
struct QuantisingJob {
  TensorView x, q, scales;
  int group_size;  ///< 0 for a scale for each token.
};

/// One or two launches. `block_rows` are the longest blocks of the two tables.
Calls bind_sort(const MoeRouting& routing, std::array<int, 2> block_rows,
                const std::optional<QuantisingJob>& job, const SortedPairs& sorted);

/// out[T, H] = the sum of each token's rows of `products`.
Call bind_token_sums(const TensorView& products, const TensorView& experts, const SortedPairs& sorted,
                     const TensorView& out);

}  // namespace tilewright::kernels
