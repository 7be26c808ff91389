// Makes a random program by tracing it. Asked for a tile of some shape and type, it picks an operation that
// gives one, and asks itself for the operands.
//
// Results do not depend on the back end or on timing:
// - every value is a whole number with a known bound, cut back before a sum or a product could round;
// - every store has an array to itself, and in it a part for each program and each trip of a loop.
#pragma once

#include <deque>
#include <functional>

#include "tests/differential/plan.h"
#include "tests/support/choices.h"

namespace tilewright::testing::differential {

struct Value {
  Tile tile;
  double bound;  ///< No element is larger in magnitude.
};

/// Where an access starts on one axis, or a list of its positions there.
struct Coordinate {
  Tile at;
  std::int64_t low;  ///< The least and the greatest position that the access can reach.
  std::int64_t high;
};

/// A tile's place in an array.
struct Window {
  View view;
  Array array;
  std::vector<Coordinate> coordinates;
  Shape shape;

  std::vector<Operand> operands() const;
};

struct MaskedPointers {
  Pointers pointers;
  Tile mask;
};

/// Gives a loop its next tile, from the loop's position.
using Feed = std::function<Value(const Tile&)>;

Shape with_extent(Shape shape, int axis, std::int64_t extent);

class Generator {
 public:
  Generator(std::uint64_t seed, std::span<const View> views, std::span<const Tile> scalars);
  Plan run();

 private:
  /// Which of `count` runs of the code being traced this is: over programs, tiles and trips.
  struct Instance {
    Tile number;
    std::int64_t count;
  };
  /// Forgets, when it ends, the values and instances made since it began. One spans each loop and branch.
  class Scope {
   public:
    explicit Scope(Generator& generator);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Generator& generator_;
    std::size_t values_, instances_;
  };

  // generator.cpp
  void in_grid();
  void in_tiles();
  void statements();
  DType any_dtype();
  std::int64_t any_extent();
  Shape any_shape();
  /// A scalar of this value, which the compiler may or may not be able to see.
  Tile number(std::int64_t wide);

  // values.cpp
  Value value(const Shape& shape, DType dtype, int depth);
  /// Of whatever type the operation gives.
  Value operation(const Shape& shape, DType dtype, int depth);
  std::optional<Value> reused(const Shape& shape);
  Value counted(const Shape& shape);
  Value converted(const Value& from, DType dtype);
  /// `limit` is a power of two, so that no rounding passes it.
  Value within(const Value& from, int limit);
  Value combined(const Value& left, const Value& right);
  Value compared(const Shape& shape, int depth);
  Value integer_function(const Shape& shape, DType dtype, int depth);
  /// Each byte as the sum of its two 4-bit codes.
  Value unpacked(const Tile& bytes, DType dtype);
  Value float_function(const Shape& shape, DType dtype, int depth);

  // shapes.cpp
  Shape broadcastable_to(const Shape& shape);
  Value rearranged(const Shape& shape, DType dtype, int depth);
  Value reduced(const Shape& shape, DType dtype, int depth);
  Value scanned(const Shape& shape, DType dtype, int depth);

  // arrays.cpp
  bool has_room(int arrays) const;
  Array lay_out(DType dtype, const Shape& extents, int minor, int limit);
  View argument(const Array& array);
  /// The argument itself, or a view that the kernel builds from its pointer or from its loaded address.
  View reach(const Array& array);
  MaskedPointers point_at(const Window& window);

  // accesses.cpp
  std::int64_t any_shift();
  Coordinate read_coordinate(std::int64_t extent, bool is_minor, int depth);
  Window input(const Shape& shape, DType dtype, int depth);
  Value read(const Window& window);
  Value loaded(const Shape& shape, DType dtype, int depth);
  /// Tiles that follow one another along `axis` of an array that is `length` long there.
  Feed feed(const Shape& shape, DType dtype, int axis, std::int64_t length);
  Window output(const Shape& shape, DType dtype);
  void write(const Window& window, const Tile& tile);
  void store(const Value& stored);
  void accumulate_atomically(const Value& added);
  Value through_memory(const Value& stored);

  // control.cpp
  Tile any_condition();
  /// Calls `body` with 0, step, ... below `length`, or fewer of them.
  void loop(std::int64_t length, int step, const std::function<void(const Tile&)>& body);
  Value looped(const Shape& shape, DType dtype, int depth);
  Value branched(const Shape& shape, DType dtype, int depth);

  // dots.cpp
  Feed dot_operand(const Shape& shape, DType dtype, int inner_axis, std::int64_t length, int depth);
  /// Two dots in a loop, of which one feeds the other, as in attention.
  Value chained(const Shape& shape);
  Value multiplied(const Shape& shape, int depth);

  Choices choose_;
  std::span<const View> views_;
  std::span<const Tile> scalars_;
  Plan plan_;
  int scalars_used_ = 0;
  /// Whether accesses are mostly aligned, as they must be for a program to take the fast paths.
  bool tidy_;
  /// Few extents and types in one program, so that tiles often fit each other.
  std::array<std::int64_t, 3> extents_{};
  std::array<DType, 2> dtypes_{};
  std::int64_t max_elements_;
  /// Operations that may yet be made. It keeps a program quick to compile.
  int budget_;
  std::optional<View> numbers_;
  // Deques, since a tile that is moved inside a loop becomes a variable of that loop.
  std::deque<Value> values_;
  std::deque<Instance> instances_;
};

}  // namespace tilewright::testing::differential
