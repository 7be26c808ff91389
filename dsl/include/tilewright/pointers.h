// Tiles of pointers, for accesses that a view cannot describe. Unlike a view, they know no bounds.
#pragma once

#include <cstdint>
#include <vector>

#include "tilewright/tile.h"

namespace tilewright {

class View;

enum class Atomic : std::uint8_t { add, min, max, exchange, bit_and, bit_or, bit_xor };

/// What an atomic orders, among all programs on the device, as in C++. It orders the whole program's
/// accesses, not just one thread's.
enum class Ordering : std::uint8_t { relaxed, acquire, release, acquire_release };

/// A tile of addresses within one array, or a single one. The arithmetic counts elements.
/// A mask is a bool that broadcasts with the pointers; where it is false, memory is not touched.
class Pointers {
 public:
  Pointers(const Pointers&) = default;
  /// Carries the pointers out of a loop or a branch. Both sides must come from the same array.
  Pointers& operator=(const Pointers& other);
  ~Pointers() = default;

  DType dtype() const;
  Shape shape() const { return offsets_.shape(); }

  Pointers operator+(const Operand& offsets) const;
  Pointers operator-(const Operand& offsets) const;
  Pointers& operator+=(const Operand& offsets) { return *this = *this + offsets; }
  Pointers& operator-=(const Operand& offsets) { return *this = *this - offsets; }

  /// `fill` may be a tile.
  Tile load(const Operand& mask = true, const Operand& fill = 0) const;
  /// A tile must have the pointers' element type; a C++ number is converted to it.
  void store(const Operand& value, const Operand& mask = true) const;

  /// Each gives what the memory held before, or zero where the mask is false. They take integers of 32 and
  /// 64 bits, and but for those on bits, f32. `Atomic::add` also takes f16 and bf16. `compare_and_swap`
  /// compares bits.
  Tile atomic(Atomic operation, const Operand& value, const Operand& mask = true,
              Ordering ordering = Ordering::relaxed) const;
  Tile compare_and_swap(const Operand& expected, const Operand& desired, const Operand& mask = true,
                        Ordering ordering = Ordering::relaxed) const;

  /// The array that starts at this single pointer. Strides count elements.
  View view(const std::vector<Operand>& extents, const std::vector<Operand>& strides,
            Where where = Where::current()) const;

 private:
  friend class detail::Tracer;
  Pointers(detail::Handle array, const Tile& offsets) : array_(array), offsets_(offsets) {}
  detail::Handle array_;
  Tile offsets_;
};

/// Pointers from i64 addresses, such as a table of them loaded from memory. To promise more than an
/// element's alignment, pass `multiple_of(address, 16)`. Like an argument, what each call points to is taken
/// not to overlap any other array, unless the launch says that arguments may overlap.
Pointers pointers_at(const Operand& addresses, DType dtype);

}  // namespace tilewright
