// What the compiler claims of an access through pointers, against the offsets and masks that it really has.
#include <fmt/format.h>

#include <catch2/catch.hpp>
#include <regex>

#include "tests/support/choices.h"
#include "tilewright/tilewright.h"

using namespace tilewright;
using std::int64_t;
using tilewright::testing::Choices;

namespace {

struct Claim {
  int minor;
  int vector;
  int whole;
};

/// Of the kernel's only access to a tile.
Claim claim_of(const Call& call) {
  const std::string text = call.compile("sm_90a", Stage::gpu).output;
  static const std::regex pattern(R"(tile_gpu\.access<minor = (\d+), vector = (\d+), whole = (\d+))");
  std::smatch match;
  REQUIRE(std::regex_search(text, match, pattern));
  return {std::stoi(match[1]), std::stoi(match[2]), std::stoi(match[3])};
}

/// One element of one run of the kernel. `given` is the launch's scalar.
struct Point {
  int64_t row, column, given;
};

/// An integer or a mask, both as the kernel computes it from its scalar and as the host does.
struct Expression {
  std::string text;
  std::function<Tile(const Tile&)> trace;
  std::function<int64_t(const Point&)> at;
};

/// `function` is generic, and is applied to tiles and to numbers alike.
template <typename Function>
Expression binary(const Expression& a, const char* name, const Expression& b, Function function) {
  return {fmt::format("({} {} {})", a.text, name, b.text),
          [=](const Tile& given) { return function(a.trace(given), b.trace(given)); },
          [=](const Point& point) -> int64_t { return function(a.at(point), b.at(point)); }};
}

class Expressions {
 public:
  explicit Expressions(int seed)
      : choose_(seed), rows_(choose_.among({1, 4, 6, 16})), columns_(choose_.among({8, 12, 32, 48})) {}

  Shape shape() const { return {rows_, columns_}; }

  Expression offsets() {
    const Expression counter = integer(3, choose_.percent(80));
    return choose_.percent(50) ? counter : binary(counter, "+", scaled(integer(1, false)), std::plus());
  }

  Expression mask(int depth) {
    if (depth > 0 && choose_.percent(40)) {
      const Expression a = mask(depth - 1);
      const Expression b = mask(depth - 1);
      return choose_.percent(60) ? binary(a, "&&", b, std::logical_and())
                                 : binary(a, "||", b, std::logical_or());
    }
    Expression a = integer(1, choose_.percent(80));
    Expression b = uniform();
    if (choose_.percent(40)) std::swap(a, b);
    switch (choose_.below(6)) {
      case 0:
        return binary(a, "<=", b, std::less_equal());
      case 1:
        return binary(a, ">", b, std::greater());
      case 2:
        return binary(a, ">=", b, std::greater_equal());
      case 3:
        return binary(a, "!=", b, std::not_equal_to());
      default:
        return binary(a, "<", b, std::less());
    }
  }

 private:
  static Expression constant(int value) {
    return {std::to_string(value), [=](const Tile&) { return Tile(Index(value)); },
            [=](const Point&) { return value; }};
  }

  Expression scaled(const Expression& a) {
    return binary(a, "*", constant(choose_.among({2, 4, 8, 12, 16, 16, 32, -8})), std::multiplies());
  }

  Expression uniform() {
    if (choose_.percent(50)) return constant(choose_.among({0, 1, 2, 4, 6, 8, 8, 16, 16, 24, -4, -16}));
    const Expression given{"given", [](const Tile& scalar) { return scalar; },
                           [](const Point& point) { return point.given; }};
    return choose_.percent(85) ? scaled(given) : given;
  }

  Expression counter(bool along_columns) {
    const int64_t rows = rows_;
    const int64_t columns = columns_;
    if (!along_columns) {
      return {"row", [=](const Tile&) { return arange(rows).unsqueeze(0).t(); },
              [](const Point& point) { return point.row; }};
    }
    if (choose_.percent(10)) {
      return {"flat", [=](const Tile&) { return arange(rows * columns).reshape({rows, columns}); },
              [=](const Point& point) { return (point.row * columns) + point.column; }};
    }
    const int skipped = choose_.percent(10) ? choose_.between(1, 8) : 0;
    return {fmt::format("column[{}:]", skipped),
            [=](const Tile&) { return arange(skipped + columns).slice(0, skipped, skipped + columns); },
            [=](const Point& point) { return skipped + point.column; }};
  }

  /// `first` for no trips, and otherwise `next` applied to it as often as the scalar says.
  template <typename Next>
  static Expression carried(const Expression& first, const char* name, const Expression& other, Next next) {
    return {fmt::format("loop({} {}= {})", first.text, name, other.text),
            [=](const Tile& given) {
              const Tile operand = other.trace(given);
              Tile value = first.trace(given) + (operand * 0);
              for ([[maybe_unused]] const Index& trip : range(0, given)) value = next(value, operand);
              return value;
            },
            [=](const Point& point) {
              int64_t value = first.at(point);
              for (int64_t trip = 0; trip < point.given; ++trip) value = next(value, other.at(point));
              return value;
            }};
  }

  Expression integer(int depth, bool along_columns) {
    if (depth == 0 || choose_.percent(20)) return counter(along_columns);
    const Expression a = integer(depth - 1, along_columns);
    const Expression b = choose_.percent(75) ? uniform() : integer(depth - 1, choose_.percent(30));
    const Expression divisor = constant(choose_.among({2, 3, 4, 8, 8, 12, 16, 24, -8}));
    switch (choose_.below(15)) {
      case 0:
        return binary(a, "-", b, std::minus());
      case 1:
        return binary(b, "-", a, std::minus());
      case 2:
      case 3:
        return binary(a, "%", divisor, std::modulus());
      case 4:
        return binary(scaled(binary(a, "/", divisor, std::divides())), "+", counter(true), std::plus());
      case 5:
        return binary(a, "^", b, std::bit_xor());
      case 6:
        return {fmt::format("max({}, {})", a.text, b.text),
                [=](const Tile& given) { return maximum(a.trace(given), b.trace(given)); },
                [=](const Point& point) { return std::max(a.at(point), b.at(point)); }};
      case 7: {
        const Expression condition = mask(0);
        const Expression other = binary(a, "+", b, std::plus());
        return {fmt::format("({} ? {} : {})", condition.text, a.text, other.text),
                [=](const Tile& given) {
                  return select(condition.trace(given), a.trace(given), other.trace(given));
                },
                [=](const Point& point) { return (condition.at(point) != 0 ? a : other).at(point); }};
      }
      case 8:
        return carried(a, "+", b, std::plus());
      case 9:
        return {fmt::format("i8({})", a.text),
                [=](const Tile& given) { return a.trace(given).to(i8).to(i32); },
                [=](const Point& point) { return static_cast<std::int8_t>(a.at(point)); }};
      case 10:
        return {fmt::format("i64({})", a.text), [=](const Tile& given) { return a.trace(given).to(i64); },
                a.at};
      default:
        return choose_.percent(50) ? binary(a, "+", b, std::plus()) : binary(b, "+", a, std::plus());
    }
  }

  Choices choose_;
  int64_t rows_, columns_;
};

/// Empty if the claim holds of every element.
std::string counterexample(const Claim& claim, const Shape& shape, const Expression& offsets,
                           const Expression& mask, int64_t given) {
  for (int64_t element = 0; element < shape.size(); ++element) {
    const Point point{element / shape[1], element % shape[1], given};
    const int64_t along = claim.minor == 0 ? point.row : point.column;
    const auto first_of = [&](int run) {
      Point first = point;
      (claim.minor == 0 ? first.row : first.column) -= along % run;
      return first;
    };
    const int64_t start = offsets.at(first_of(claim.vector));
    const bool is_run = start % claim.vector == 0 && offsets.at(point) == start + (along % claim.vector);
    if (!is_run || mask.at(point) != mask.at(first_of(claim.whole))) {
      return fmt::format("the {} at ({}, {}), given {}", is_run ? "mask" : "offset", point.row, point.column,
                         given);
    }
  }
  return {};
}

}  // namespace

TEST_CASE("claims of alignment and of whole runs hold for random offsets and masks") {
  constexpr int seeds = 1500;
  int wide = 0;
  int wide_with_mask = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    Expressions expressions(seed);
    const Shape shape = expressions.shape();
    const Expression offsets = expressions.offsets();
    const Expression mask = expressions.mask(1);
    const auto body = [&](const View& out, const Scalar<std::int32_t>& given) {
      (out.pointer() + offsets.trace(given).broadcast_to(shape)).store(1, mask.trace(given));
    };
    const Claim claim = claim_of(kernel("claim", body).bind({}, TensorView::placeholder(i8, {64}), 0));
    CAPTURE(seed, shape.to_string(), offsets.text, mask.text, claim.minor, claim.vector, claim.whole);
    REQUIRE(shape[claim.minor] % claim.vector == 0);
    if (claim.vector == 1) continue;
    for (const int given : {-3, 0, 1, 2, 5})
      REQUIRE_THAT(counterexample(claim, shape, offsets, mask, given), Catch::Equals(""));
    ++wide;
    wide_with_mask += claim.whole > 1 ? 1 : 0;
  }
  CHECK(wide > seeds / 5);
  CHECK(wide_with_mask > seeds / 20);
}

TEST_CASE("the usual ways to index get accesses of 16 bytes") {
  const auto check = [](int minor, int vector, int whole, const std::function<void(const View&)>& body,
                        Where where = Where::current()) {
    INFO("line " << where.line());
    const Claim claim = claim_of(kernel("usual", body).bind({}, TensorView::placeholder(f16, {256, 512})));
    CHECK(std::vector{claim.minor, claim.vector, claim.whole} == std::vector{minor, vector, whole});
  };
  const auto block = [](int size) { return program_id(0) * size + arange(size); };
  const auto rows = [&](const View& x) { return x.pointer() + block(16).unsqueeze(1) * x.stride(0); };

  check(0, 8, 8, [&](const View& x) { (x.pointer() + block(1024)).store(1, block(1024) < x.extent(1)); });
  check(0, 8, 1, [&](const View& x) { (x.pointer() + block(1024)).store(1, block(1024) < x.extent(0)); });
  check(0, 8, 8, [&](const View& x) { (x.pointer() + block(1024) % x.extent(1)).store(1); });
  check(0, 8, 1, [&](const View& x) { (x.pointer() + block(1024) + 1).store(1); });  // Each thread checks.
  check(1, 8, 8,
        [&](const View& x) { (rows(x) + arange(48)).store(1, block(16).unsqueeze(1) < x.extent(0)); });
  check(0, 8, 8,
        [&](const View& x) { (x.pointer() + arange(64).unsqueeze(1) + block(16) * x.stride(0)).store(1); });
  check(1, 8, 8, [&](const View& x) {
    Pointers carried = rows(x) + arange(64);
    for (const Index& k : range(0, x.extent(1), 64)) {
      carried.store(1, arange(64) < x.extent(1) - k);
      carried += 64;
    }
  });
  check(0, 8, 8, [](const View& x) {
    (x.pointer() + multiple_of(x.load({0, 0}, {}).to(i32), 8) + arange(256)).store(1);
  });
  check(1, 8, 8, [](const View& x) { x.store({program_id(0), program_id(1) * 8}, zeros({4, 64}, f16)); });
  check(1, 2, 2, [](const View& x) { x.store({0, program_id(1) * 6}, zeros({4, 64}, f16)); });
}

TEST_CASE("a value carried round a loop is not taken to be as aligned as the loop's index") {
  const auto body = [](const View& x) {
    Tile column = Index(0);
    for ([[maybe_unused]] const Index& k : range(0, x.extent(1), 64)) {
      x.store({0, column}, zeros({4, 64}, f16));
      column += 2;
    }
  };
  CHECK(claim_of(kernel("carried", body).bind({}, TensorView::placeholder(f16, {256, 512}))).vector == 2);
}
