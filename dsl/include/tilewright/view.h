#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tilewright/pointers.h"
#include "tilewright/tile.h"

namespace tilewright {

/// An array in device memory, inside a kernel: a base, extents and strides.
///
/// An access has one coordinate for each axis of the view, and the tile covers the last axes. A scalar
/// coordinate is where the tile starts on that axis. A rank-1 integer tile instead lists the positions,
/// which gathers or scatters. Whatever lies outside the view loads as `fill`, and is not stored.
class View {
 public:
  View(const View&) = default;
  /// Unlike a tile, a view cannot be carried out of a loop or a branch.
  View& operator=(const View&) = delete;
  ~View() = default;

  DType dtype() const;
  int rank() const;
  Index extent(int axis, Where where = Where::current()) const;
  /// The extent, if the launch made it a constant of this variant.
  std::optional<std::int64_t> constant_extent(int axis, Where where = Where::current()) const;

  /// In elements: an i32, or an i64 for a view that needs it. Unspecified on an axis of extent 1.
  Index stride(int axis, Where where = Where::current()) const;
  /// The first element.
  Pointers pointer(Where where = Where::current()) const;

  /// An empty shape loads one scalar.
  Tile load(const std::vector<Operand>& coordinates, const Shape& shape,
            Where where = Where::current()) const;
  Tile load(const std::vector<Operand>& coordinates, const Shape& shape, const Operand& fill) const;
  /// The tile must have the view's element type.
  void store(const std::vector<Operand>& coordinates, const Tile& tile, Where where = Where::current()) const;

  /// As `Pointers::atomic`, on the elements that `store` would write.
  Tile atomic(Atomic operation, const std::vector<Operand>& coordinates, const Tile& tile,
              Ordering ordering = Ordering::relaxed, Where where = Where::current()) const;

 private:
  friend class detail::Tracer;
  explicit View(detail::Handle view) : view_(view) {}
  detail::Handle view_;
};

}  // namespace tilewright
