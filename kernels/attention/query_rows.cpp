#include "kernels/attention/query_rows.h"

#include "kernels/common/view_arguments.h"

namespace tilewright::kernels {

QueryRows::QueryRows(const View& like, const Tile& first_token, const Tile& tokens, const Tile& kv_head,
                     const Tile& rows)
    : group_(known_extent(like, 2)),
      first_token_(first_token),
      token_(rows / group_),
      kv_head_(kv_head),
      head_(rows % group_),
      is_real_(token_ < tokens && kv_head < like.extent(1)) {}

Pointers QueryRows::at(const View& view, const Tile& columns) const {
  const Tile row =
      (first_token_ + token_) * view.stride(0) + kv_head_ * view.stride(1) + head_ * view.stride(2);
  return view.pointer() + (row + columns * view.stride(3));
}

Tile QueryRows::load(const View& view, std::int64_t column, std::int64_t width) const {
  const Tile columns = arange(width) + static_cast<int>(column);
  return at(view, columns).load(is_real_ && columns < view.extent(3));
}

void QueryRows::store(const View& view, const Tile& column, const Tile& tile) const {
  const Tile columns = column + arange(tile.shape()[1]);
  at(view, columns).store(tile.to(view.dtype()), is_real_ && columns < view.extent(3));
}

Tile QueryRows::of_heads(const View& vector) const {
  return (vector.pointer() + (kv_head_ * group_ + head_) * vector.stride(0)).load(is_real_).to(f32);
}

}  // namespace tilewright::kernels
