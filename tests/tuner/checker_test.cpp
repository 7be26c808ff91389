#include "tuner/measure/checker.h"

#include <algorithm>
#include <catch2/catch.hpp>
#include <cmath>
#include <cstring>

#include "tests/support/kernel_case.h"
#include "tilewright/kernels.h"
#include "tilewright/tilewright.h"

namespace tilewright::tuner {
namespace {

using Catch::Contains;

double right_value(std::int64_t row, std::int64_t column) {
  return 2 + std::sin(static_cast<double>(row * 1000 + column));
}

/// A right bf16 output in host memory, for a test to spoil. Each element may be 1% out, and all together
/// 0.08%.
class Output {
 public:
  explicit Output(std::int64_t rows, const Layout& layout = {}, std::int64_t elements_compared = 1 << 20)
      : tensor_(Device::cpu(), {"out", bf16, rows, 512, std::nullopt, layout}, 256),
        checker_(tensor_.operand(), elements_compared, [](const Sample& sample) {
          Reference reference{.frobenius_tolerance = 8e-4};
          for (std::int64_t row : sample.rows) {
            for (std::int64_t column : sample.columns) {
              reference.elements.push_back({right_value(row, column), 0.01 * right_value(row, column)});
            }
          }
          return reference;
        }) {
    tensor_.poison(stream_);
    write_all(1);
  }

  void write_all(double factor) const {
    for (std::int64_t row = 0; row < tensor_.operand().rows; ++row) {
      for (std::int64_t column = 0; column < 512; ++column)
        write(row, column, factor * right_value(row, column));
    }
  }
  void write(std::int64_t row, std::int64_t column, double value) const {
    store_element(bf16, at(row, column), value);
  }
  void leave_unwritten(std::int64_t row, std::int64_t column) const { std::memset(at(row, column), 0xff, 2); }
  Verdict check(Coverage coverage = Coverage::all_rows) const {
    return checker_.check(stream_, tensor_, coverage);
  }

 private:
  void* at(std::int64_t row, std::int64_t column) const {
    const TensorView view = tensor_.view();
    return static_cast<std::uint16_t*>(view.data()) + row * view.strides()[0] + column * view.strides()[1];
  }

  Stream stream_{Device::cpu()};
  GuardedTensor tensor_;
  OutputChecker checker_;
};

TEST_CASE("Rounding once to bf16 passes, with the error that it should have", "[checker]") {
  const Verdict verdict =
      Output(16, {.column_major = GENERATE(false, true), .padding = 3, .offset = 1}).check();
  CHECK_THAT(verdict.fault, Catch::Equals(""));
  CHECK(verdict.elements_compared == 16 * 512);
  CHECK(verdict.frobenius_error == Approx(1.7e-3).margin(2e-4));
}

TEST_CASE("The checker catches each way of being wrong", "[checker]") {
  const Output output(16, {.padding = 2});
  SECTION("one wrong element") {
    output.write(9, 300, 1.03 * right_value(9, 300));
    CHECK_THAT(output.check().fault, Contains("out[9, 300] is") && Contains("1 of 8192"));
  }
  SECTION("NaN") {
    output.write(9, 300, NAN);
    CHECK_THAT(output.check().fault, Contains("out[9, 300]"));
  }
  SECTION("a bias too small to see in any one element") {
    output.write_all(1.002);
    CHECK_THAT(output.check().fault, Contains("Frobenius"));
  }
  SECTION("an element left out") {
    output.leave_unwritten(15, 511);
    CHECK_THAT(output.check().fault, Contains("out[15, 511] was never written"));
  }
  SECTION("a write before the start") {
    output.write(0, -1, 0);
    CHECK_THAT(output.check().fault, Contains("memory before out"));
  }
  SECTION("a write past the last row") {
    output.write(16, 0, 0);
    CHECK_THAT(output.check().fault, Contains("memory after out"));
  }
  SECTION("a write past the last column") {
    output.write(3, 512, 0);
    CHECK_THAT(output.check().fault, Contains("gap after row 3"));
  }
}

TEST_CASE("A sampled check sees the corners, and a full one any element left out", "[checker]") {
  const Output output(1001, {}, 1024);
  REQUIRE_THAT(output.check(Coverage::sampled_rows).fault, Catch::Equals(""));
  CHECK(output.check(Coverage::sampled_rows).elements_compared == 1024);
  output.leave_unwritten(500, 77);
  CHECK_THAT(output.check(Coverage::all_rows).fault, Contains("out[500, 77]"));
  output.write_all(1);
  output.write(1000, 511, 0);
  CHECK_THAT(output.check(Coverage::sampled_rows).fault, Contains("out[1000, 511]"));
}

TEST_CASE("Sampled indices are distinct and include both ends", "[checker]") {
  const std::int64_t extent = GENERATE(1, 2, 33, 4096, 2'147'483'647);
  const std::vector<std::int64_t> indices = sample_indices(extent, 32);
  CHECK(std::ssize(indices) == std::min<std::int64_t>(extent, 32));
  CHECK(indices.front() == 0);
  CHECK(indices.back() == extent - 1);
  CHECK(std::ranges::adjacent_find(indices, std::greater_equal()) == indices.end());
}

TEST_CASE("Random inputs repeat, vary, and are never zero or NaN", "[checker]") {
  const Operand operand{"a", GENERATE(e4m3fn, e5m2, bf16, f32), 3, 1001, RandomValues{0.0625, 448}};
  const HostMatrix matrix(operand);
  CHECK(matrix.bytes() == HostMatrix(operand).bytes());
  std::vector<double> first, row;
  for (int column = 0; column < operand.columns; ++column) {
    first.push_back(matrix.at(0, column));
    row.push_back(matrix.at(2, column));
  }
  CHECK(first != row);
  CHECK(std::ranges::all_of(
      row, [](double value) { return std::abs(value) >= 0.0625 && std::abs(value) <= 448; }));
  CHECK(std::ranges::count_if(row, [](double value) { return value < 0; }) == Approx(500).margin(60));
}

TEST_CASE("Rotating copies of an input are equal, apart, and shared among problems", "[checker]") {
  const Operand operand{"b", e4m3fn, 5, 33, RandomValues{1, 2}};
  InputPool pool((Stream(testing::device())));
  const void* first = pool.input(operand, 1).copies.at(0).view().data();
  const InputPool::Input& input = pool.input(operand, 3);
  CHECK(input.copies.at(0).view().data() == first);
  CHECK(input.copies.at(2).view().data() != first);
  CHECK(input.copies.at(2).read_lines(pool.stream(), 0, 5) == input.host.bytes());
}

TEST_CASE("The block FP8 bound is tight enough to see one missing column of 7168", "[checker]") {
  const auto workload = tuner::library_kernel("block_fp8_matmul").workload({{"N", "128"}, {"K", "7168"}});
  InputPool pool((Stream(testing::device())));
  const Problem problem(*workload, pool, 16, Purpose::checking);
  const Config config = workload->default_config(testing::device().properties(), 16, {});
  CHECK_THAT(problem.check(config, Coverage::all_rows).fault, Catch::Equals(""));

  auto run_short = [&](std::span<const TensorView> v) {
    block_fp8_matmul(problem.stream(), v[0].slice(1, 0, 7167), v[1].slice(1, 0, 7167), v[2], v[3], v[4]);
  };
  CHECK(!problem.check(run_short, Coverage::sampled_rows).passed());
}

TEST_CASE("One changed byte of an input is noticed, however large that is", "[tuner]") {
  const int k = GENERATE(128, 1 << 17);
  const auto workload = tuner::library_kernel("group_quant").workload({{"K", std::to_string(k)}});
  InputPool pool{Stream(testing::device())};
  const Problem problem(*workload, pool, 65, Purpose::timing);
  CHECK(!problem.damaged_input());
  const GuardedTensor& x = pool.input(workload->operands(65).front(), 1).copies.front();
  const auto flip =
      kernel("flip", [](const View& v) { v.store({64, 77}, (v.load({64, 77}, {}) ^ 1).to(i8)); });
  flip(pool.stream(), {}, TensorView(x.view().device(), x.view().data(), i8, {65, 2 * k}));
  CHECK(problem.damaged_input() == "x");
}

}  // namespace
}  // namespace tilewright::tuner
