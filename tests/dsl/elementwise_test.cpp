#include <catch2/catch.hpp>
#include <cfenv>
#include <cmath>

#include "tests/support/device.h"
#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using std::int64_t;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Applies `function` to each pair of elements, in tiles that do not divide the length.
Tensor apply(const Tensor& x, const Tensor& y, DType result,
             const std::function<Tile(Tile, Tile)>& function) {
  const Tensor out = filled(result, x.shape(), 1);
  const auto body = [&](const View& a, const View& b, const View& c) {
    for (const auto& [i] : tiles_of(a, {384})) c.store({i}, function(a.load({i}, {384}), b.load({i}, {384})));
  };
  run(kernel("elementwise", body).bind({}, x, y, out));
  return out;
}

double rounded(DType dtype, double value) {
  std::int64_t bytes = 0;
  store_element(dtype, &bytes, value);
  return load_element(dtype, &bytes);
}

Numbers mapped(const Numbers& x, const Numbers& y, const std::function<double(double, double)>& function) {
  Numbers values;
  for (std::size_t i = 0; i < x.size(); ++i) values.push_back(function(x[i], y[i]));
  return values;
}

/// Every value of FP8, every midpoint between them and its neighbours, and the edges of the other types.
Numbers awkward_numbers() {
  Numbers values = {0,   infinity, std::nan(""), 1e-40,  6e-8,   3e-8,   65504,      65520,
                    1e5, 127.5,    128,          0x1p31, 0x1p63, 3.4e38, 1.00390625, 1.01171875};
  for (const DType format : {e4m3fn, e5m2, e4m3fnuz, e5m2fnuz}) {
    const std::uint8_t largest = format == e5m2 ? 0x7B : format == e4m3fn ? 0x7E : 0x7F;
    for (std::uint8_t bits = 0; bits < largest; ++bits) {
      const std::uint8_t next = bits + 1;
      const auto middle = static_cast<float>((load_element(format, &bits) + load_element(format, &next)) / 2);
      values.insert(values.end(), {load_element(format, &bits), middle, std::nextafter(middle, 0.F),
                                   std::nextafter(middle, 1e9F)});
    }
  }
  for (const double value : Numbers(values)) values.push_back(-value);
  return values;
}

}  // namespace

TEST_CASE("a cast from f32 rounds and saturates as the host's conversion does") {
  const DType to = GENERATE(boolean, i8, i32, i64, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz, f16, bf16);
  CAPTURE(name_of(to));
  const Numbers values = awkward_numbers();
  const Tensor x = tensor_of(f32, {std::ssize(values)}, values);
  require_values(apply(x, x, to, [&](const Tile& a, const Tile&) { return a.to(to); }),
                 mapped(x.to_values(stream()), values, [&](double a, double) { return rounded(to, a); }));
}

TEST_CASE("a cast to f32 is exact for every bit pattern") {
  const DType from = GENERATE(i8, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz, f16, bf16);
  CAPTURE(name_of(from));
  std::vector<std::uint16_t> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  const Tensor x(device(), from, {(2 << 16) / size_in_bytes(from)});
  x.write(stream(), std::as_bytes(std::span(patterns)));
  require_values(apply(x, x, f32, [](const Tile& a, const Tile&) { return a.to(f32); }),
                 x.to_values(stream()));
}

TEST_CASE("a cast from FP8 to f16 is exact for every bit pattern") {
  const DType from = GENERATE(e4m3fn, e5m2, e4m3fnuz, e5m2fnuz);
  CAPTURE(name_of(from));
  std::vector<std::uint8_t> patterns(4 * 257);
  // Each pattern takes each place in a word.
  for (std::size_t i = 0; i < patterns.size(); ++i) patterns[i] = i % 257;
  const Tensor x(device(), from, {std::ssize(patterns)});
  x.write(stream(), std::as_bytes(std::span(patterns)));
  require_values(apply(x, x, f16, [](const Tile& a, const Tile&) { return a.to(f16); }),
                 x.to_values(stream()));
}

TEST_CASE("arithmetic and comparisons agree with C++") {
  const DType dtype = GENERATE(i8, i32, i64, f16, bf16, f32);
  CAPTURE(name_of(dtype));
  const Numbers x = small_integers(1001, 1, 7);
  const Numbers y = mapped(small_integers(1001, 2, 7), x, [](double b, double) { return b == 0 ? 3 : b; });
  const auto check = [&](const std::function<Tile(Tile, Tile)>& function,
                         const std::function<double(double, double)>& expected) {
    require_values(apply(tensor_of(dtype, {1001}, x), tensor_of(dtype, {1001}, y), dtype, function),
                   mapped(x, y, [&](double a, double b) { return rounded(dtype, expected(a, b)); }));
  };
  check([](const Tile& a, const Tile& b) { return fma(a, b, -a) + abs(b) * 2 - clamp(a, -2, 3); },
        [](double a, double b) { return a * b - a + std::abs(b) * 2 - std::clamp(a, -2.0, 3.0); });
  check([](const Tile& a, const Tile& b) { return a / b; }, [](double a, double b) { return a / b; });
  check(
      [](const Tile& a, const Tile& b) {
        return select((a < b && a != 1) || !(a <= 5) || a == b, a, select(b > 2 && a >= 3, b, 9));
      },
      [](double a, double b) { return (a < b && a != 1) || a > 5 || a == b ? a
                                      : b > 2 && a >= 3                    ? b
                                                                           : 9; });
  if (!is_floating(dtype)) {
    check([](const Tile& a, const Tile& b) { return a % b; },
          [](double a, double b) { return std::fmod(a, b); });
  }
}

TEST_CASE("integer division does not trap") {
  const Tensor x = tensor_of(i32, {3}, {7, -0x1p31, 9});
  const Tensor y = tensor_of(i32, {3}, {0, -1, 2});
  const Tensor out = apply(x, y, i32, [](const Tile& a, const Tile& b) { return a / b + a % b; });
  CHECK(out.to_values(stream())[2] == 5);
}

TEST_CASE("maths functions are accurate") {
  using Function = std::tuple<const char*, Tile (*)(const Operand&), double (*)(double), double>;
  const auto [name, ours, exact, tolerance] = GENERATE(
      Function{"floor", tilewright::floor, std::floor, 0}, Function{"ceil", tilewright::ceil, std::ceil, 0},
      Function{"sqrt", tilewright::sqrt, std::sqrt, 1e-7},
      Function{"rsqrt", rsqrt, [](double x) { return 1 / std::sqrt(x); }, 3e-7},
      Function{"exp", tilewright::exp, std::exp, 2e-6}, Function{"exp2", tilewright::exp2, std::exp2, 4e-7},
      Function{"log", tilewright::log, std::log, 3e-7}, Function{"log2", tilewright::log2, std::log2, 3e-7},
      Function{"erf", tilewright::erf, std::erf, 3e-7}, Function{"tanh", tilewright::tanh, std::tanh, 5e-7},
      Function{"fast_tanh", fast_tanh, std::tanh, 0x1p-11});
  CAPTURE(name);
  Numbers x = {infinity, -infinity, std::nan(""), -200};
  for (int i = -1280; i <= 1280; ++i) x.push_back(i / 64.0);
  const Tensor input = tensor_of(f32, {std::ssize(x)}, x);
  require_values(apply(input, input, f32, [&](const Tile& a, const Tile&) { return ours(a); }),
                 mapped(x, x, [&](double a, double) { return exact(a); }), tolerance);
}

TEST_CASE("logarithms keep their digits near 1, and from the least f32 to the greatest") {
  Numbers x = {0x1p-149, 0x1.8p-140, 0x1p-126, 0x1.fffffep127};
  for (int i = 1; i <= 23; ++i) x.insert(x.end(), {1 + std::ldexp(1, -i), 1 - std::ldexp(1, -i)});
  const Tensor input = tensor_of(f32, {std::ssize(x)}, x);
  const Numbers logs =
      apply(input, input, f32, [](const Tile& a, const Tile&) { return log(a); }).to_values(stream());
  for (std::size_t i = 0; i < x.size(); ++i) CHECK(logs[i] == Approx(std::log(x[i])).epsilon(2e-7));
}

TEST_CASE("a kernel neither follows nor changes its host's floating-point mode") {
  const Tensor x = tensor_of(f32, {1}, {1}), y = tensor_of(f32, {1}, {0x1p-30});
  std::fesetround(FE_UPWARD);
  const Tensor sum = apply(x, y, f32, [](const Tile& a, const Tile& b) { return a + b; });
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(mode == FE_UPWARD);
  require_values(sum, {1});
}

TEST_CASE("sums are rescaled rightly whichever of their rows' factors are 1") {
  const auto rescaled = kernel("rescaled", [](const View& a, const View& powers, const View& out) {
    const Tile square = a.load({0, 0}, {64, 64});
    out.store({0, 0}, dot(square, square) * exp2(powers.load({0}, {64})).unsqueeze(1));
  });
  const int changed = GENERATE(-1, 3, 11, 63);
  const Tensor out = filled(f32, {64, 64}, 0);
  const Numbers powers = matrix_of(64, 1, [&](int64_t row, int64_t) { return row == changed ? -1 : 0; });
  run(rescaled.bind({}, filled(f16, {64, 64}, 1), tensor_of(f32, {64}, powers), out));
  require_values(out, matrix_of(64, 64, [&](int64_t row, int64_t) { return row == changed ? 32 : 64; }));
}

TEST_CASE("types combine as documented") {
  const auto body = [] {
    const auto of = [](DType dtype) { return zeros({2}, dtype); };
    CHECK((of(f16) * 0.5).dtype() == f16);
    CHECK((of(f16) + of(bf16)).dtype() == f32);
    CHECK((of(bf16) + of(i64)).dtype() == bf16);
    CHECK((of(e4m3fn) + of(e4m3fn)).dtype() == f32);
    CHECK((of(i8) + 1).dtype() == i8);
    CHECK((of(i8) + 300).dtype() == i32);
    CHECK((of(i32) + (int64_t{1} << 40)).dtype() == i64);
    CHECK((of(i32) * 0.5).dtype() == f32);
    CHECK((of(boolean) + of(boolean)).dtype() == i32);
    CHECK(sum(of(f16), 0).dtype() == f32);
    CHECK(max(of(f16), 0).dtype() == f16);
    CHECK((zeros({3, 1, 5}, f32) + zeros({4, 1}, f32)).shape() == Shape{3, 4, 5});
  };
  kernel("types", body).bind({});
}

TEST_CASE("a division by zero does not undo the test that guards it") {
  const Tensor x = tensor_of(i32, {3}, {7, 8, 9});
  const Tensor y = tensor_of(i32, {3}, {0, -1, 2});
  require_values(
      apply(x, y, i32, [](const Tile& a, const Tile& b) { return select(b != 0, a / b + a % b, -5); }),
      {-5, -8, 5});
}

TEST_CASE("many columns compare rightly with a few bounds, however far off those are") {
  constexpr int rows = 5, columns = 4096;
  const Numbers bounds = {INT32_MIN, -1, 0, 777, INT32_MAX};
  const auto body = [](const View& limits, const View& out) {
    for (const auto& [row] : tiles_of({rows}, {2})) {
      const Tile i = arange(columns), limit = limits.load({row, 0}, {2, 1});
      out.store({row, 0}, (i < limit) + 2 * (i <= limit) + 4 * (i > limit) + 8 * (i >= limit));
    }
  };
  const Tensor out = filled(i32, {rows, columns}, -1);
  run(kernel("bounded", body).bind({}, tensor_of(i32, {rows, 1}, bounds), out));
  require_values(out, matrix_of(rows, columns, [&](std::int64_t row, std::int64_t i) {
                   const auto bound = static_cast<std::int64_t>(bounds[row]);
                   return (i < bound) + (2 * (i <= bound)) + (4 * (i > bound)) + (8 * (i >= bound));
                 }));
}

TEST_CASE("on the CPU, minimum and maximum pass over a signalling NaN") {
  const auto body = [](const View& bits, const View& out) {
    const Tile x = bits.load({0}, {2}).bitcast(f32), y = bits.load({2}, {2}).bitcast(f32);
    out.store(
        {0},
        concatenate({minimum(x, y), maximum(x, y), max(x, 0, KeepAxis::yes), min(y, 0, KeepAxis::yes)}, 0));
  };
  constexpr double signalling = 0x7F800001, two = 0x40000000;
  const Stream cpu(Device::cpu());
  const Tensor out(cpu.device(), f32, {6});
  kernel("signalling", body)(
      cpu, {}, Tensor::from_values(cpu, i32, {4}, Numbers{signalling, two, two, signalling}), out);
  CHECK(out.to_values(cpu) == Numbers(6, 2));
}
