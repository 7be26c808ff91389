// The rows of a tile of queries that share a KV head: all heads of its group for one token, and then for the
// next. So few tokens still fill a tile, and a key is fetched once for them all.
#pragma once

#include <cstdint>

#include "tilewright/tilewright.h"

namespace tilewright::kernels {

/// Its views are [token, KV head, head in its group, column].
class QueryRows {
 public:
  /// `rows` is a column of numbers, counted from the first of a request's `tokens`.
  QueryRows(const View& like, const Tile& first_token, const Tile& tokens, const Tile& kv_head,
            const Tile& rows);

  /// In the request.
  const Tile& token() const { return token_; }
  Tile load(const View& view, std::int64_t column, std::int64_t width) const;
  void store(const View& view, const Tile& column, const Tile& tile) const;
  /// From a vector with an element for each head.
  Tile of_heads(const View& vector) const;

 private:
  Pointers at(const View& view, const Tile& columns) const;

  int group_;
  Tile first_token_, token_, kv_head_, head_, is_real_;
};

}  // namespace tilewright::kernels
