// Telling rounding from mistakes, on made-up results.
#include "tuner/autotuner/agreement.h"

#include <catch2/catch.hpp>
#include <cmath>
#include <functional>
#include <limits>
#include <random>

namespace tilewright::tuner {
namespace {

Elements elements_of(DType dtype, const Shape& shape, const std::vector<double>& values) {
  Elements elements{dtype, shape, std::vector<std::byte>(values.size() * size_in_bytes(dtype))};
  for (std::size_t i = 0; i < values.size(); ++i)
    store_element(dtype, &elements.bytes[i * size_in_bytes(dtype)], values[i]);
  return elements;
}

std::vector<double> normal(std::int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<double> distribution;
  std::vector<double> values(count);
  for (double& value : values) value = distribution(random);
  return values;
}

/// Makes the element at a row and a column of a sum that is about 1 in size.
using Pattern = std::function<double(std::int64_t row, std::int64_t column, double sum)>;

struct Case {
  const char* name;
  Shape shape;
  Pattern pattern;
  double noise;  ///< Of the sums. 1.5e-3 is that of terms which were rounded to bf16.
};

Pattern causal(double mask) {
  return [=](std::int64_t row, std::int64_t column, double sum) { return column > row ? mask : sum; };
}

double power_of_ten(std::int64_t index) { return std::pow(10.0, static_cast<double>(index * 7 % 17 - 8)); }

std::vector<Case> cases() {
  using I = std::int64_t;
  const Pattern plain = [](I, I, double sum) { return sum; };
  return {
      {"plain", {256, 256}, plain, 1.5e-3},
      {"a vector", {50'000}, plain, 1.5e-3},
      {"heads", {2, 8, 64, 64}, plain, 1.5e-3},
      {"tiny", {2, 3}, plain, 1e-5},
      {"a mask of -1e4", {128, 128}, causal(-1e4), 1e-3},
      {"a mask of -1e30", {128, 128}, causal(-1e30), 1e-3},
      {"a mask of -inf", {128, 128}, causal(-std::numeric_limits<double>::infinity()), 1e-3},
      {"a mask of 0", {128, 128}, causal(0), 1e-3},
      {"a mask that is added",
       {128, 128},
       [](I r, I c, double sum) { return sum - (c > r ? 1e4 : 0); },
       1e-5},
      {"all but the diagonal masked",
       {128, 128},
       [](I r, I c, double sum) { return r == c ? sum : -1e4; },
       1e-5},
      {"a masked vector", {4096}, [](I, I c, double sum) { return c < 40 ? sum : -1e4; }, 1e-3},
      {"a tiny masked vector", {4}, [](I, I c, double sum) { return c < 2 ? sum : -1e4; }, 1e-5},
      {"rows of any size", {256, 256}, [](I r, I, double sum) { return sum * power_of_ten(r); }, 1e-3},
      {"short rows of any size", {1024, 16}, [](I r, I, double sum) { return sum * power_of_ten(r); }, 1e-4},
      {"columns of any size", {256, 256}, [](I, I c, double sum) { return sum * power_of_ten(c); }, 1e-3},
      {"rows and columns of any size",
       {128, 128},
       [](I r, I c, double sum) { return sum * power_of_ten(r) * power_of_ten(c); },
       1e-5},
      {"one huge row", {64, 64}, [](I r, I, double sum) { return r == 9 ? sum * 1e6 : sum; }, 1e-3},
      {"a vector of two sizes",
       {4096},
       [](I, I c, double sum) { return c % 2 == 1 ? sum * 1e6 : sum; },
       1e-6},
      {"a sparse ReLU", {256, 256}, [](I, I, double sum) { return std::max(sum - 2, 0.0); }, 1e-4},
      {"two masks that add up",
       {128, 128},
       [](I r, I c, double sum) { return sum - (c > r ? 1e4 : 0) - (c > 99 ? 1e4 : 0); },
       1e-5},
      {"a square", {256, 256}, [](I, I, double sum) { return sum * sum; }, 1e-3}};
}

TEST_CASE("Rounding is let through, and one wrong element is not, whatever the magnitudes", "[tuner]") {
  const DType dtype = GENERATE(f32, bf16);
  for (const auto& [name, shape, pattern, noise] : cases()) {
    CAPTURE(name, name_of(dtype));
    const std::int64_t columns = shape[-1];
    const std::vector<double> sums = normal(shape.size(), 1);
    const std::vector<double> errors = normal(shape.size(), 2);
    std::vector<double> right(sums.size());
    std::vector<double> rounded(sums.size());
    for (std::int64_t i = 0; i < shape.size(); ++i) {
      right[i] = pattern(i / columns, i % columns, sums[i]);
      rounded[i] = pattern(i / columns, i % columns, sums[i] + noise * errors[i]);
    }
    Expectation expected(elements_of(dtype, shape, right), {}, nullptr, 1e-2);
    CHECK(expected.first_difference(elements_of(dtype, shape, rounded)).value_or(-1) == -1);

    Elements actual = expected.wanted();
    int tried = 0;
    for (std::int64_t i = 0; i < shape.size() && tried < 40; i += 1 + i / 8) {
      const double wrong = pattern(i / columns, i % columns, sums[i] + 3);
      if (!(std::abs(wrong - right[i]) > 0.1 * std::abs(right[i]))) continue;  // It is masked.
      ++tried;
      store_element(dtype, &actual.bytes[i * size_in_bytes(dtype)], wrong);
      CHECK(expected.first_difference(actual).value_or(-1) == i);
      actual = expected.wanted();
    }
    CHECK(tried > 0);
  }
}

TEST_CASE("A wrong update is not hidden by a large earlier content", "[tuner]") {
  const Shape shape = {64, 64};
  const std::vector<double> sums = normal(shape.size(), 1);
  auto with = [&](double share) {
    std::vector<double> values = normal(shape.size(), 2);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = 1e3 * values[i] + share * sums[i];
    return elements_of(f32, shape, values);
  };
  const Elements before = with(0);
  Expectation expected(with(1), {}, &before, 1e-2);
  CHECK(!expected.first_difference(with(1.001)));
  CHECK(expected.first_difference(with(0.5)));
}

TEST_CASE("FP8 may differ by one step, and integers and infinities by nothing", "[tuner]") {
  auto agree = [](DType dtype, double wanted, double got, double tolerance = 1e-2) {
    return !Expectation(elements_of(dtype, {1}, {wanted}), {}, nullptr, tolerance)
                .first_difference(elements_of(dtype, {1}, {got}));
  };
  CHECK(agree(e4m3fn, 16, 18));
  CHECK(!agree(e4m3fn, 16, 20));
  CHECK(!agree(e4m3fn, 16, 18, 0));
  CHECK(!agree(i32, 1000, 1001));
  CHECK(!agree(f16, 65504, std::numeric_limits<double>::infinity()));
  CHECK(!agree(f32, 1, std::nan("")));

  const Elements large = elements_of(i64, {1}, {0x1p60});
  Elements next = large;
  next.bytes[0] = std::byte{1};
  CHECK(Expectation(large, {}, nullptr, 1e-2).first_difference(next));
}

TEST_CASE("Half of a small update is found in every float type, and a rounding of it is not", "[tuner]") {
  const auto [dtype, base, update] = GENERATE(table<DType, double, double>(
      {{f16, 100, 1}, {f16, 30, 0.1}, {f16, 30, 0.3}, {bf16, 100, 2}, {f32, 1e4, 0.1}}));
  const double spread = GENERATE(0, 1);
  const bool is_atomic = GENERATE(false, true);
  CAPTURE(name_of(dtype), base, update, spread, is_atomic);
  const Shape shape = {64, 64};
  std::vector<double> earlier = normal(shape.size(), 1);
  for (double& value : earlier) value = base * (1 + spread * value);
  const Elements before = elements_of(dtype, shape, earlier);
  auto with = [&, dtype = dtype, update = update](double share, double noise = 0) {
    std::vector<double> values = normal(shape.size(), 2);
    for (std::int64_t i = 0; i < shape.size(); ++i)
      values[i] = before[i] + update * (share + noise * values[i]);
    return elements_of(dtype, shape, values);
  };
  Expectation expected(with(1), {}, &before, 1e-2, {.is_atomic = is_atomic});
  CHECK(!expected.first_difference(with(1, 2e-3)));
  CHECK(expected.first_difference(with(0.5)));
  CHECK(expected.first_difference(with(0)));
}

TEST_CASE("A common offset hides no mistake, and may itself be rounded", "[tuner]") {
  const DType dtype = GENERATE(f32, f16);
  auto with = [&](double offset, double size, unsigned seed = 1) {
    std::vector<double> values = normal(64, seed);
    for (double& value : values) value = offset + size * value;
    return elements_of(dtype, {64}, values);
  };
  Expectation expected(with(1000, 5), {}, nullptr, 1e-2);
  CHECK(expected.first_difference(with(1000, 2.5)));
  CHECK(!expected.first_difference(with(1000, 5.01)));
  CHECK(!expected.first_difference(with(1002, 5)));
  CHECK(!Expectation(with(1, 1e-5), {}, nullptr, 1e-2).first_difference(with(1, 1e-5, 2)));
}

TEST_CASE("Only quantised i8 may differ, rarely and by one step", "[tuner]") {
  auto agree = [](DType dtype, bool quantises, int elements, int step) {
    std::vector<double> values(4096, 75);
    Expectation expected(elements_of(dtype, {4096}, values), {}, nullptr, 1e-2, {.quantises = quantises});
    std::fill_n(values.begin(), elements, 75 + step);
    return !expected.first_difference(elements_of(dtype, {4096}, values));
  };
  CHECK(agree(i8, true, 2, 1));
  CHECK(!agree(i8, true, 64, 1));
  CHECK(!agree(i8, true, 1, 2));
  CHECK(!agree(i8, false, 1, 1));
  CHECK(!agree(i32, true, 1, 1));
}

}  // namespace
}  // namespace tilewright::tuner
