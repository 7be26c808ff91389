#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "dsl/trace/tracer.h"

namespace tilewright::detail {

/// The elements that one load, store or atomic touches. Every access of a kernel is emitted here.
struct Access {
  ViewInfo view;
  Shape shape;
  Where where;
  /// One for each axis of the view. For pointers, whose view has no axes, their offsets.
  std::vector<ValueId> coordinates;
  std::optional<ValueId> mask;  ///< Only for pointers.

  ValueId load(std::optional<ValueId> fill) const;
  void store(ValueId value) const;
  /// With `expected`, an exchange that is made only where memory holds it.
  ValueId atomic(Atomic operation, ValueId value, Ordering ordering,
                 std::optional<ValueId> expected = {}) const;

 private:
  DType dtype() const { return Tracer::current().type(view.value).dtype; }
  void check_type(ValueId value, std::string_view operation) const;
  /// In debug mode, with its strays reported and masked off.
  Access confined(std::string_view operation) const;
  std::vector<ValueId> operands() const;
};

// Loads and stores of a 4-bit type, as those of the bytes that hold it. The access's view is of the bytes,
// and its coordinates and shape count elements.
Tile load_packed(Access access, DType dtype, std::optional<ValueId> fill);
void store_packed(const Access& access, DType dtype, const Tile& tile);

}  // namespace tilewright::detail
