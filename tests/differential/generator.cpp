// The outline of a random program: its launch, its grid and its statements.
#include "tests/differential/generator.h"

#include "dsl/trace/tracer.h"

namespace tilewright::testing::differential {
namespace {

constexpr std::size_t max_numbers = 32;

}  // namespace

Plan trace_program(std::uint64_t seed, std::span<const View> views, std::span<const Tile> scalars) {
  // A body draws other choices each time that it runs.
  detail::Tracer::current().trace_bodies_once();
  return Generator(seed, views, scalars).run();
}

Shape with_extent(Shape shape, int axis, std::int64_t extent) {
  shape[axis] = extent;
  return shape;
}

Generator::Scope::Scope(Generator& generator)
    : generator_(generator), values_(generator.values_.size()), instances_(generator.instances_.size()) {}

Generator::Scope::~Scope() {
  while (generator_.values_.size() > values_) generator_.values_.pop_back();
  while (generator_.instances_.size() > instances_) generator_.instances_.pop_back();
}

Generator::Generator(std::uint64_t seed, std::span<const View> views, std::span<const Tile> scalars)
    : choose_(seed), views_(views), scalars_(scalars), tidy_(choose_.percent(50)) {
  plan_.options.num_warps = choose_.among({1, 2, 4, 4, 4, 4, 8, 8, 16});
  plan_.options.num_stages = choose_.between(1, 5);
  plan_.options.matrix_instr_nonkdim = choose_.among({0, 0, 16, 32});
  plan_.options.kpack = choose_.between(0, 2);
  plan_.options.arguments_may_overlap = choose_.percent(4);
  max_elements_ = std::min(4096, plan_.options.num_warps * 32 * choose_.among({2, 4, 8, 16}));
  budget_ = choose_.between(2, 7);
  for (std::int64_t& extent : extents_) {
    extent = tidy_ || choose_.percent(30) ? choose_.among({2, 4, 8, 16, 16, 24, 32, 32, 48, 64, 128})
                                          : choose_.among({1, 3, 5, 6, 7, 12, 17, 20, 33, 40, 65, 100});
  }
  for (DType& dtype : dtypes_) {
    dtype = choose_.among({boolean, i8, i32, i32, i64, e4m3fn, e5m2, f16, f16, bf16, f32, f32});
  }
}

Plan Generator::run() {
  numbers_.emplace(argument({.extents = {max_numbers}, .strides = {1}}));
  if (choose_.percent(35)) {
    in_tiles();
  } else {
    in_grid();
  }
  return plan_;
}

void Generator::in_grid() {
  Shape& grid = plan_.options.grid;
  grid = choose_.among<Shape>({{1}, {1}, {2}, {3}, {2, 2}, {1, 3}, {2, 1, 2}, {1, 2, 2}});
  Tile program = program_id(0);
  for (int axis = 1; axis < grid.rank(); ++axis) program = program * num_programs(axis) + program_id(axis);
  instances_.push_back({program, grid.size()});
  if (grid.size() > 1 && choose_.percent(20)) return_if(program == number(choose_.below(grid.size())));
  statements();
}

void Generator::in_tiles() {
  // With fewer programs than tiles, the state of a pipeline lives on from one tile to the next.
  if (choose_.percent(70)) plan_.options.grid = {choose_.between(1, 2)};
  const int rows = choose_.between(1, 3);
  const int columns = choose_.between(1, 2);
  const std::vector<Operand> extents = {number((rows * 16) - choose_.below(16)), number(columns * 8)};
  for (const auto& [row, column] : tiles_of(extents, {16, 8}, grouped(choose_.between(1, 3)))) {
    const Scope scope(*this);
    instances_.push_back({row / 16 * columns + column / 8, rows * columns});
    if (choose_.percent(15)) continue_if(instances_.back().number == number(1));
    statements();
  }
}

void Generator::statements() {
  do {
    const int warps = plan_.options.num_warps;
    const int rows = choose_.among({16, 16 * warps, 16 * warps, 16 * warps, 64, 24, 7});
    const Shape product = {rows, choose_.among({8, 16, 16, 24, 32, 48, 48, 64, 64, 5})};
    const bool is_product = choose_.percent(35) && product.size() <= std::min(warps * 32 * 32, 8192);
    const Value result = is_product ? multiplied(product, 2) : value(any_shape(), any_dtype(), 3);
    values_.push_back(result);
    if (choose_.percent(15)) {
      accumulate_atomically(result);
    } else {
      store(is_product && choose_.percent(50) ? converted(result, choose_.percent(70) ? bf16 : any_dtype())
                                              : result);
    }
  } while (--budget_ > 0 && has_room(3));
}

DType Generator::any_dtype() {
  return choose_.percent(80) ? dtypes_[choose_.below(2)] : choose_.among({i8, i32, i64, f16, bf16, f32});
}

std::int64_t Generator::any_extent() { return extents_[choose_.below(std::ssize(extents_))]; }

Shape Generator::any_shape() {
  if (choose_.percent(10)) return {choose_.between(max_elements_ / 32, max_elements_ / 16) * 16};
  Shape shape;
  for (int rank = choose_.among({1, 2, 2, 2, 3}); rank > 0; --rank) shape.push_back(any_extent());
  while (shape.size() > max_elements_) {
    std::int64_t& extent = shape[choose_.below(shape.rank())];
    extent = (extent + 1) / 2;
  }
  return shape;
}

Tile Generator::number(std::int64_t wide) {
  const auto value = static_cast<int>(wide);  // Or all that follows from it would be i64.
  const int factor = value == 0 ? 16 : std::min(value & -value, 16);
  const auto hidden = [&](int secret) -> Tile {
    if (scalars_used_ < max_scalars && choose_.percent(70)) {
      plan_.scalars[scalars_used_] = secret;
      return scalars_[scalars_used_++];
    }
    std::vector<int>& table = plan_.arrays.front().values;
    if (table.size() == max_numbers) return Index(secret);
    table.push_back(secret);
    return numbers_->load({table.size() - 1}, {});
  };
  switch (choose_.below(tidy_ ? 6 : 8)) {
    case 0:
      return hidden(value / factor) * factor;
    case 1:
      return multiple_of(hidden(value), factor);
    case 6:
    case 7:
      return hidden(value);
    default:
      return Index(value);
  }
}

}  // namespace tilewright::testing::differential
