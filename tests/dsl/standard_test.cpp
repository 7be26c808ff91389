#include "tilewright/standard.h"

#include <catch2/catch.hpp>
#include <cmath>
#include <numeric>
#include <set>

#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using std::int64_t;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The result is stored as one row.
Tensor mapped(const Tensor& input, DType to, int64_t count,
              const std::function<Tile(const Tile&)>& function) {
  const auto body = [&](const View& x, const View& out) {
    out.store({0}, function(x.load(std::vector<Operand>(input.rank(), 0), input.shape())).reshape({-1}));
  };
  Tensor out = filled(to, {count}, 99);
  run(kernel("map", body).bind({}, input, out));
  return out;
}

/// The positions of each line of a matrix along `axis`.
std::vector<std::vector<int64_t>> lines_of(const Shape& shape, int axis) {
  std::vector<std::vector<int64_t>> lines(shape[1 - axis]);
  for (int64_t i = 0; i < shape.size(); ++i) lines[axis == 1 ? i / shape[1] : i % shape[1]].push_back(i);
  return lines;
}

TEST_CASE("cdiv rounds up, to the end of its type", "[standard]") {
  const Tensor x = tensor_of(i32, {5}, {0, 1, 7, 8, 2147483647});
  require_values(mapped(x, i32, 5, [](const Tile& a) { return cdiv(a, 7); }), {0, 1, 1, 2, 306783379});
}

TEST_CASE("sigmoid and softmax hold at large values", "[standard]") {
  const Tensor x = tensor_of(f32, {2, 3}, {-200, 0, 1, 1000, 1000, -infinity});
  require_values(mapped(x, f32, 6, [](const Tile& a) { return sigmoid(a); }), {0, 0.5, 0.7310586, 1, 1, 0},
                 1e-6);
  require_values(mapped(x, f32, 6, [](const Tile& a) { return softmax(a, -1); }),
                 {0, 0.2689414, 0.7310586, 0.5, 0.5, 0}, 1e-6);
}

TEST_CASE("sort orders each line, of any length and type", "[standard]") {
  const auto [dtype, rows, columns, axis, order] =
      GENERATE(table<DType, int, int, int, SortOrder>({{f32, 3, 64, 1, SortOrder::ascending},
                                                       {bf16, 21, 5, 0, SortOrder::descending},
                                                       {i8, 1, 300, 1, SortOrder::descending},
                                                       {i64, 4, 1, 1, SortOrder::ascending},
                                                       {i64, 2, 6, 1, SortOrder::descending}}));
  const Shape shape = {rows, columns};
  const Numbers values = small_integers(shape.size(), 1, 100);
  Numbers expected = values;
  for (const std::vector<int64_t>& line : lines_of(shape, axis)) {
    std::multiset<double> sorted;
    for (const int64_t i : line) sorted.insert(values[i]);
    for (auto next = sorted.begin(); const int64_t i : line)
      expected[i] = order == SortOrder::ascending ? *next++ : sorted.extract(std::prev(sorted.end())).value();
  }
  require_values(mapped(tensor_of(dtype, shape, values), dtype, shape.size(),
                        [&](const Tile& x) { return sort(x, axis, order); }),
                 expected);
}

TEST_CASE("sort puts NaN last, and topk takes the first of equals", "[standard]") {
  const Tensor x = tensor_of(f32, {7}, {2, -not_a_number, -infinity, 5, -1.5, 5, infinity});
  require_values(mapped(x, f32, 7, [](const Tile& a) { return sort(a, 0); }),
                 {-infinity, -1.5, 2, 5, 5, infinity, not_a_number});
  require_values(mapped(x, f32, 6, [](const Tile& a) { return topk(a, 6, 0).values; }),
                 {not_a_number, infinity, 5, 5, 2, -1.5});
  require_values(mapped(x, i32, 6, [](const Tile& a) { return topk(a, 6, 0).indices; }), {1, 6, 3, 5, 0, 4});
  const Tensor matrix = tensor_of(i8, {3, 2}, {1, -4, 3, -2, 2, -3});
  require_values(mapped(matrix, i32, 4, [](const Tile& a) { return topk(a, 2, 0).indices; }), {1, 1, 2, 2});
  CHECK_THROWS_WITH(mapped(x, f32, 8, [](const Tile& a) { return topk(a, 8, 0).values; }),
                    Catch::Contains("from 1 to 7"));
}

TEST_CASE("gather and flip move elements whole", "[standard]") {
  const Tensor x = tensor_of(f16, {2, 3}, {1, infinity, 3, not_a_number, 5, -6});
  const auto along_rows = [](const Tile& a) { return gather(a, (arange(8) % 5 - 1).reshape({2, 4}), 1); };
  require_values(mapped(x, f16, 8, along_rows), {0, 1, infinity, 3, 0, 0, not_a_number, 5});
  require_values(
      mapped(x, f16, 3, [](const Tile& a) { return gather(a, (arange(3) % 2).reshape({1, 3}), 0); }),
      {1, 5, 3});
  require_values(mapped(x, f16, 6, [](const Tile& a) { return flip(a, -1); }),
                 {3, infinity, 1, -6, 5, not_a_number});
  require_values(mapped(x, f16, 6, [](const Tile& a) { return flip(a, 0); }),
                 {not_a_number, 5, -6, 1, infinity, 3});
  CHECK_THROWS_WITH(mapped(x, f16, 3, [](const Tile& a) { return gather(a, arange(3), 1); }),
                    Catch::Contains("may differ only along axis 1"));
}

TEST_CASE("histogram counts what is in its bins", "[standard]") {
  const Numbers values = small_integers(500, 2, 9);
  Numbers expected(7);
  for (int bin = 0; bin < 7; ++bin) expected[bin] = static_cast<double>(std::ranges::count(values, bin));
  require_values(
      mapped(tensor_of(i32, {20, 25}, values), i32, 7, [](const Tile& x) { return histogram(x, 7); }),
      expected);
}

TEST_CASE("Philox gives its published answer, and Triton's numbers", "[standard]") {
  const auto as_signed = [](std::uint32_t bits) {
    return static_cast<double>(static_cast<std::int32_t>(bits));
  };
  const auto all_four = [](const Tile& x) {
    const std::array words = randint4x(0, x);
    return concatenate({words.begin(), words.end()}, 0);
  };
  require_values(
      mapped(tensor_of(i32, {1}, {0}), i32, 4, all_four),
      {as_signed(0x6627e8d5), as_signed(0xe169c58d), as_signed(0xbc57ac4c), as_signed(0x9b00dbd8)});
  constexpr int64_t seed = 0x123456789abcdef;
  const Tensor narrow = tensor_of(i32, {3}, {0, 77, -1}), wide = tensor_of(i64, {3}, {77, 0x1p40, -1});
  require_values(mapped(narrow, i32, 3, [](const Tile& x) { return randint(seed, x); }),
                 {-1202707922, 208444118, 120849060});
  require_values(mapped(wide, i32, 3, [](const Tile& x) { return randint(seed, x); }),
                 {208444118, 1024019184, 1848750133});
  require_values(mapped(narrow, f32, 3, [](const Tile& x) { return rand(seed, x); }),
                 {0.560054481, 0.0970643461, 0.0562747233}, 1e-8);
  require_values(mapped(narrow, f32, 3, [](const Tile& x) { return randn(seed, x); }),
                 {-1.03706729, 2.14836812, 0.976697803}, 1e-5);
}

TEST_CASE("A dot with a batch axis multiplies each pair", "[standard][dot]") {
  const Numbers values = small_integers(int64_t{3} * 16 * 32, 3);
  const Numbers expected = matrix_of(48, 16, [&](int64_t row, int64_t column) {
    const auto left = values.begin() + (row * 32);
    return std::inner_product(left, left + 32, values.begin() + (((row / 16 * 16) + column) * 32), 0.0);
  });
  require_values(
      mapped(tensor_of(f16, {3, 16, 32}, values), f32, 768, [](const Tile& x) { return dot(x, x.t()); }),
      expected);
}

TEST_CASE("Every operator has its compound assignment", "[standard]") {
  const auto body = [](const Tile& given) {
    Tile x = given;
    x %= 50;
    x <<= 3;
    x |= 5;
    x ^= 9;
    x &= 0xfe;
    return x >>= 1;
  };
  require_values(mapped(tensor_of(i32, {2}, {7, 83}), i32, 2, body), {26, 2});
}

TEST_CASE("reshape works out one extent, and a view's axes may be permuted", "[standard]") {
  const Tensor x = tensor_of(i32, {2, 3, 2}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
  require_values(mapped(x, i32, 4, [](const Tile& a) { return sum(a.reshape({-1, 3}), 1); }),
                 {3, 12, 21, 30});
  CHECK_THROWS_WITH(mapped(x, i32, 4, [](const Tile& a) { return a.reshape({-1, 5}); }),
                    Catch::Contains("in place of -1"));
  const TensorView permuted = x.permute({1, 2, 0});
  CHECK(permuted.shape() == Shape{3, 2, 2});
  CHECK(permuted.strides() == Shape{2, 1, 6});
  CHECK_THROWS_WITH(x.permute({0, 1}), Catch::Contains("each of the tensor's 3 axes"));
}

}  // namespace
