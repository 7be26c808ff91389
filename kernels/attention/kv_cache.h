// Finding and fetching a request's keys and values, in a kernel.
//
// Tokens are numbered along the table: with pages of 4, token 9 is slot 1 of page `kv_indices[2]`. With no
// table, it is slot 9.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "kernels/attention/form.h"

namespace tilewright::kernels {

/// Each warp holds all of so short a tile, and reduces it without waiting for the others.
constexpr int warp_block = 32;

struct TokenSpan {
  Tile start, length;
};

struct KvCache {
  const AttentionForm& form;
  const View &k, &v, &kv_indptr, &kv_indices, &kv_lengths;

  Tile requests() const { return kv_indptr.extent(0) - 1; }
  /// Of one request, or of a block of them. One whose end is before its start is empty.
  TokenSpan tokens_of(const Tile& request, const Shape& shape) const;
};

/// One KV head of the tokens before `end`. It fetches no slot past them, which might hold NaN.
class KvReader {
 public:
  KvReader(const KvCache& cache, const Tile& kv_head, const Tile& end);

  /// The slots or the page of the step that starts at token `n`.
  Tile places(const Tile& n) const;
  Tile keys(const Tile& n, const Tile& places, std::int64_t column, std::int64_t width) const;
  Tile values(const Tile& n, const Tile& places, std::int64_t width) const;
  /// Which token each of the step's rows is.
  Tile first_token(const Tile& n) const;
  Tile tokens(const Tile& n) const;
  /// Which of them are the step's own, and lie in the pool. Only for a cache with a table.
  Tile is_present(const Tile& n, const Tile& places) const;
  /// The same for a tall tile, whose threads each have dozens of tokens, and no registers for their slots.
  Tile is_present(const Tile& n) const;
  /// Whether the table names a place outside the pool, from token `begin` on.
  Tile has_holes(const Tile& begin) const;

 private:
  Tile fetch(const View& pool, const Tile& n, const Tile& places, std::int64_t column,
             std::int64_t width) const;
  Tile slots(const Tile& n, int count) const;
  Tile is_page(const Tile& number) const;

  const KvCache& cache_;
  const AttentionForm& form_;
  Tile kv_head_, end_;
  View table_, keys_, values_;
};

/// Makes the queries f16 if the cache is FP8, which widens to that in a quarter of the instructions that bf16
/// takes. Each row is first brought into f16's range by a power of two. Gives the factor that undoes that.
Tile suit_to_cache(const View& k, std::initializer_list<Tile*> query_columns);

/// To a whole number of the tensor cores' steps.
std::int64_t padded_columns(const View& view);

}  // namespace tilewright::kernels
