// Unsigned and 16-bit integers, held against C++'s own, bitcasts between sizes, and division.
#include <catch2/catch.hpp>
#include <cmath>
#include <cstring>
#include <random>

#include "tests/support/tile_case.h"
#include "tilewright/standard.h"

using namespace tilewright;
using namespace tilewright::testing;
using Catch::Contains;

namespace {

constexpr int count = 64;

template <typename T>
constexpr DType dtype_of = std::is_signed_v<T> ? i16
                           : sizeof(T) == 1    ? u8
                           : sizeof(T) == 2    ? u16
                           : sizeof(T) == 4    ? u32
                                               : u64;

/// The type's extremes, and then random bits.
template <typename T>
std::vector<T> samples(unsigned seed) {
  std::vector<T> all = {std::numeric_limits<T>::max(), std::numeric_limits<T>::min(), 1};
  for (std::mt19937_64 random(seed); all.size() < count;)
    all.push_back(static_cast<T>(random() >> (random() % 2 * 5)));
  return all;
}

template <typename T>
Tensor holding(DType dtype, const std::vector<T>& values) {
  const Tensor tensor(stream().device(), dtype,
                      {static_cast<std::int64_t>(values.size() * sizeof(T)) / size_in_bytes(dtype)});
  tensor.write(stream(), std::as_bytes(std::span(values)));
  return tensor;
}

template <typename T>
std::vector<T> contents(const Tensor& tensor) {
  std::vector<T> values(TensorView(tensor).shape().size() * size_in_bytes(TensorView(tensor).dtype()) /
                        sizeof(T));
  tensor.read(stream(), std::as_writable_bytes(std::span(values)));
  return values;
}

}  // namespace

TEMPLATE_TEST_CASE("integers compute as C++ does", "", std::int16_t, std::uint8_t, std::uint16_t,
                   std::uint32_t, std::uint64_t) {
  using T = TestType;
  const std::vector<T> a = samples<T>(1), b = samples<T>(2);
  const auto body = [](const View& x, const View& y, const View& out, const View& reals) {
    const Tile p = x.load({0}, {count}), q = y.load({0}, {count}), odd = (q >> 1) | 1,
               places = arange(count) % 8;
    int first = 0;
    for (const Tile& result :
         {p + q, p * q, p / odd, p % odd, ~p, minimum(p, q), (p < q).to(x.dtype()),
          (p >> places).to(x.dtype()), sort(p, 0), max(p, 0).broadcast_to({count}), (p > -1).to(x.dtype())})
      out.store({std::exchange(first, first + count)}, result);
    reals.store({0}, p.to(f32));
  };
  std::vector<T> expected, sorted = a;
  std::ranges::sort(sorted);
  std::vector<float> converted(a.begin(), a.end());
  for (int row = 0; row < 11; ++row) {
    for (int i = 0; i < count; ++i) {
      const T p = a[i], q = b[i], odd = (q >> 1) | 1;
      const auto wide = [](auto number) { return static_cast<std::uint64_t>(number); };
      const bool above = sizeof(T) < 8 && std::cmp_greater(p, -1);  // No signed type holds a u64.
      expected.push_back(static_cast<T>(std::array{
          wide(p) + q, wide(p) * q, wide(p / odd), wide(p % odd), ~wide(p), wide(std::min(p, q)), wide(p < q),
          wide(p >> (i % 8)), wide(sorted[i]), wide(sorted.back()), wide(above)}[row]));
    }
  }
  const Tensor x = holding(dtype_of<T>, a), y = holding(dtype_of<T>, b);
  const Tensor out = filled(dtype_of<T>, {std::ssize(expected)}, 0), reals = filled(f32, {count}, 0);
  run(kernel("integers", body).bind({}, x, y, out, reals));
  CHECK(contents<T>(out) == expected);
  CHECK(contents<float>(reals) == converted);
}

TEST_CASE("floats, and integers that are asked to, saturate to every integer type") {
  const DType to = GENERATE(i16, u8, u16, u32, u64, i8, i32), from = GENERATE(f32, i32, i64, u32, u64);
  CAPTURE(name_of(from), name_of(to));
  const Tensor x =
      tensor_of(from, {12}, {NAN, -0x1p40, -129, -1, 0, 3.75, 255, 256, 65536, 0x1p31, 0x1.8p63, 0x1p70});
  const Tensor out = filled(to, {12}, 7);
  const auto body = [](const View& in, const View& result) {
    result.store({0}, in.load({0}, {12}).to(result.dtype(), {.saturate = true}));
  };
  run(kernel("saturate", body).bind({}, x, out));
  require_values(out, tensor_of(to, {12}, x.to_values(stream())).to_values(stream()));
}

TEST_CASE("a bitcast between sizes keeps the bytes in their order") {
  const DType from = GENERATE(u8, bf16, i32, u64), to = GENERATE(i8, u16, f32, i64);
  CAPTURE(name_of(from), name_of(to));
  const std::vector<std::uint64_t> words = samples<std::uint64_t>(3);
  const Tensor x = holding(from, words), out = holding(to, std::vector<std::uint64_t>(count));
  const auto body = [](const View& in, const View& result) {
    const Tile rows = in.load({0}, {count * 8 / size_in_bytes(in.dtype())}).reshape({4, -1});
    result.store({0}, rows.bitcast(result.dtype()).reshape({-1}));
  };
  run(kernel("bitcast", body).bind({}, x, out));
  CHECK(contents<std::uint64_t>(out) == words);
}

TEST_CASE("a bitcast needs whole elements") {
  const auto body = [](const View& out) { out.store({0}, zeros({6}, i8).bitcast(f32)); };
  CHECK_THROWS_WITH(kernel("k", body).bind({}, filled(f32, {2}, 0)), Contains("multiple of 4"));
}

TEMPLATE_TEST_CASE("atomics work on bits, and order unsigned integers", "", std::uint32_t, std::uint64_t) {
  using T = TestType;
  const std::vector<T> terms = samples<T>(4);
  const auto body = [](const View& x, const View& out) {
    const Tile term = x.load({3 + program_id(0)}, {});
    for (int slot = 0;
         const Atomic kind : {Atomic::bit_and, Atomic::bit_or, Atomic::bit_xor, Atomic::min, Atomic::max})
      out.atomic(kind, {slot++}, term);
  };
  std::vector<T> expected = {~T{0}, 0, 0, ~T{0}, 0};
  const Tensor x = holding(dtype_of<T>, terms), out = holding(dtype_of<T>, expected);
  run(kernel("bits", body).bind({.grid = {4}}, x, out));
  for (const T term : std::span(terms).subspan(3, 4))
    expected = {expected[0] & term, expected[1] | term, expected[2] ^ term, std::min(expected[3], term),
                std::max(expected[4], term)};
  CHECK(contents<T>(out) == expected);
}

TEST_CASE("a division by one number for each row is correctly rounded") {
  constexpr std::int64_t rows = 64, columns = 1024;
  std::mt19937 random(6);  // NOLINT(bugprone-random-generator-seed)
  // Most rows take the short way. The last ones have exponents of any size, and so infinities and subnormals.
  const auto number = [&](bool is_wild) {
    const auto bits = static_cast<std::uint32_t>(random());
    const auto value = std::bit_cast<float>(is_wild ? bits : (bits & 0x87FFFFFF) + 0x3C000000);
    return std::isnan(value) ? INFINITY : value;
  };
  std::vector<float> dividends, divisors, expected;
  for (int row = 0; row < rows; ++row) {
    divisors.push_back(row % 8 == 0 ? number(row >= 56) : std::abs(number(false)));
    for (int column = 0; column < columns; ++column) {
      dividends.push_back(column % 100 == 0 ? std::copysign(0.F, number(false)) : number(row >= 56));
      expected.push_back(dividends.back() / divisors.back());
    }
  }
  const auto body = [](const View& x, const View& y, const View& out) {
    const Index first = program_id(0) * int{columns};
    out.store({first}, x.load({first}, {columns}) / y.load({program_id(0)}, {}));
  };
  const Tensor x = holding(f32, dividends), y = holding(f32, divisors),
               out = filled(f32, {rows * columns}, 1);
  run(kernel("divide", body).bind({.grid = {rows}}, x, y, out));
  CHECK(std::memcmp(contents<float>(out).data(), expected.data(), sizeof(float) * expected.size()) == 0);
}

TEST_CASE("a fast division is within 2 ulp") {
  const Numbers values = small_integers(2 * std::int64_t{count}, 5, 1000);
  const Tensor x = tensor_of(f32, {2, count}, values), out = filled(f32, {count}, 0);
  const auto body = [](const View& in, const View& result) {
    result.store({0}, fast_divide(in.load({0, 0}, {count}), in.load({1, 0}, {count}) + 0.5));
  };
  const Call call = kernel("fast_divide", body).bind({}, x, out);
  CHECK_THAT(call.compile("sm_90a", Stage::assembly).output, !Contains("div.rn"));
  run(call);
  require_values(
      out,
      matrix_of(1, count,
                [&](std::int64_t, std::int64_t i) { return values[i] / (values[count + i] + 0.5); }),
      0x1p-22);
}

TEST_CASE("a shift's count has no say in its sign, and unsigned products stay unsigned") {
  const auto body = [](const View& x, const View& out) {
    const Tile a = x.load({0}, {1}), one = full({1}, 1, u8);
    int place = 0;
    for (const Tile& result : {shift_right_logical(a, full({}, 28, u32)), a.to(i64) >> full({}, 4, u64),
                               one << (arange(1) + 8), one.to(u32) * std::uint64_t{0x9E3779B97F4A7C15} >> 60})
      out.store({place++}, result.to(f32));
  };
  const Tensor x = filled(i32, {1}, -256), out = filled(f32, {4}, 0);
  run(kernel("shifts", body).bind({}, x, out));
  require_values(out, {15, -16, 256, 9});
}

TEST_CASE("unsigned division by a broadcast row never traps") {
  const DType dtype = GENERATE(u8, u32, u64);
  const auto body = [](const View& x, const View& y, const View& out) {
    const Tile a = x.load({0, 0}, {4, 7}), b = y.load({0}, {7});
    out.store({0, 0}, a / b + a % b);
  };
  const Tensor x = filled(dtype, {4, 7}, 200), y = filled(dtype, {7}, 7), out = filled(dtype, {4, 7}, 0);
  run(kernel("quotients", body).bind({}, x, y, out));
  require_values(out, Numbers(4 * 7, 28 + 4));
}
