// The values of the language. They exist only while a kernel's function is being traced.
#pragma once

#include <concepts>
#include <cstdint>
#include <source_location>
#include <vector>

#include "tilewright/dtype.h"
#include "tilewright/shape.h"

namespace tilewright {
namespace detail {
class Tracer;
/// Names a variable or a value of one trace.
struct Handle {
  std::uint64_t trace = 0;
  int id = -1;
};
}  // namespace detail

/// The user's line, which every operation records for error messages and remarks.
using Where = std::source_location;

enum class Rounding : std::uint8_t {
  usual,  ///< To nearest even for a float, toward zero for an integer.
  nearest_even,
  toward_zero,
  nearest_away,  ///< Halves go away from zero. Only to an integer.
};

struct CastOptions {
  Rounding rounding = Rounding::usual;
  /// What is out of range becomes the nearest finite value, rather than infinity or a wrapped integer.
  bool saturate = false;
};

/// A small array, or at rank 0 a scalar, whose shape is known when the kernel is compiled.
/// It behaves as a C++ variable does: assigning to it in a loop or a branch carries the value out.
class Tile {
 public:
  /// Has no value until one is assigned.
  Tile();
  Tile(const Tile& other);
  Tile& operator=(const Tile& other);
  ~Tile();

  DType dtype() const;
  Shape shape() const;

  /// Floats round to nearest even, and FP8 saturates. A float becomes an integer by truncating toward zero
  /// and saturating, with NaN giving 0. Integers wrap.
  Tile to(DType dtype, Where where = Where::current()) const;
  Tile to(DType dtype, const CastOptions& options, Where where = Where::current()) const;
  /// The same bytes as another type. If its size differs so does the last extent, as it would in memory.
  Tile bitcast(DType dtype, Where where = Where::current()) const;
  /// The elements `begin` to `end` (exclusive) of one axis.
  Tile slice(int axis, std::int64_t begin, std::int64_t end, Where where = Where::current()) const;
  /// Axis i of the result is axis `order[i]` of this tile.
  Tile permute(const std::vector<int>& order, Where where = Where::current()) const;
  /// The last two axes swapped.
  Tile t(Where where = Where::current()) const;
  /// The same elements, in row-major order, in another shape. One extent may be -1, for what the others
  /// leave.
  Tile reshape(const Shape& shape, Where where = Where::current()) const;
  /// With an axis of extent 1 inserted before `axis`.
  Tile unsqueeze(int axis, Where where = Where::current()) const;
  /// By NumPy's rules.
  Tile broadcast_to(const Shape& shape, Where where = Where::current()) const;

  template <typename Never = void>
  explicit operator bool() const {
    static_assert(!std::is_void_v<Never>,
                  "a tile has no value while the kernel is traced, so C++ cannot branch on it. Write "
                  "when(condition, body), "
                  "select(condition, a, b) or while_loop(condition, body)");
    return false;
  }

 private:
  friend class detail::Tracer;
  detail::Handle variable_;
};

/// What an operation takes: a tile, or a C++ number, which adopts the type of the tile beside it. As in C++,
/// though, a number of a 64-bit type makes arithmetic on integers 64-bit.
class Operand {
 public:
  Operand(const Tile& tile, Where where = Where::current());
  template <std::integral T>
  Operand(T number, Where where = Where::current())
      : kind_(std::same_as<T, bool> ? Kind::truth : Kind::integer),
        is_long_(sizeof(T) >= 8),
        is_unsigned_(std::unsigned_integral<T>),
        integer_(static_cast<std::int64_t>(number)),
        where_(where) {}
  template <std::floating_point T>
  Operand(T number, Where where = Where::current())
      : kind_(Kind::real), real_(static_cast<double>(number)), where_(where) {}

  Where where() const { return where_; }

 private:
  friend class detail::Tracer;
  enum class Kind : std::uint8_t { tile, truth, integer, real };
  Kind kind_;
  bool is_long_ = false;
  bool is_unsigned_ = false;
  detail::Handle value_;
  std::int64_t integer_ = 0;
  double real_ = 0;
  Where where_;
};

/// A scalar integer. Made from a C++ number it is i32, or i64 if the number's type is, or a view is large.
class Index : public Tile {
 public:
  Index() = default;
  Index(const Tile& tile, Where where = Where::current());
  template <std::integral T>
  Index(T number, Where where = Where::current()) : Tile(from_number(Operand(number, where))) {}

 private:
  static Tile from_number(const Operand& number);
};

/// A kernel parameter whose value is given at each launch.
template <typename T>
  requires std::same_as<T, std::int32_t> || std::same_as<T, std::int64_t> || std::same_as<T, float>
class Scalar : public Tile {
 public:
  Scalar(const Tile& tile) : Tile(tile) {}
};

}  // namespace tilewright
