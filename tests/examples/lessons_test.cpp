// The lessons' kernels on ragged sizes, with the knobs that each would choose for the device under test.
#include <catch2/catch.hpp>

#include "examples/01_vector_add.h"
#include "examples/02_softmax.h"
#include "examples/03_rms_norm.h"
#include "examples/04_matmul.h"
#include "examples/05_attention.h"
#include "examples/06_tuning.h"
#include "examples/lesson.h"
#include "examples/references.h"
#include "tests/support/device.h"
#include "tests/support/tile_case.h"

namespace lessons {
namespace {

using tw::testing::device;
using tw::testing::run;
using tw::testing::stream;

constexpr double untouched = 77;

/// An output with more elements after the end of its last axis, which the kernel must leave alone.
class PaddedOutput {
 public:
  PaddedOutput(tw::DType dtype, tw::Shape shape)
      : columns_(shape[shape.rank() - 1]), whole_(tw::testing::filled(dtype, padded(shape), untouched)) {}

  tw::TensorView view() const { return whole_.slice(whole_.rank() - 1, 0, columns_); }

  void require(const Numbers& expected, Tolerance tolerance) const {
    const Numbers all = whole_.to_values(stream());
    Numbers inside;
    Numbers outside;
    for (std::int64_t i = 0; i < std::ssize(all); ++i) {
      (i % (columns_ + padding) < columns_ ? inside : outside).push_back(all[i]);
    }
    const std::string mistake = find_mistake(inside, expected, tolerance);
    const std::string overrun = find_mistake(outside, Numbers(outside.size(), untouched), {});
    CAPTURE(mistake, overrun);
    REQUIRE((mistake.empty() && overrun.empty()));
  }

 private:
  static constexpr int padding = 8;
  static tw::Shape padded(tw::Shape shape) {
    shape[shape.rank() - 1] += padding;
    return shape;
  }
  std::int64_t columns_;
  tw::Tensor whole_;
};

double rounding_error(tw::DType dtype) { return dtype == tw::f32 ? 2e-5 : 4e-3; }

TEST_CASE("lesson: vector add is right at any length, with views and with pointers", "[examples]") {
  const std::int64_t length = GENERATE(0, 1, 1024, 2051);
  const bool pointers = GENERATE(false, true);
  CAPTURE(length, pointers);
  const Input x = random_input(stream(), tw::f32, {length}, 1);
  const Input y = random_input(stream(), tw::f32, {length}, 2);
  const PaddedOutput out(tw::f32, {length});
  run((pointers ? add_with_pointers : add)(x.tensor, y.tensor, out.view(), {}));
  out.require(reference::add(x.values, y.values), {.relative = 0x1p-24});
}

TEST_CASE("lesson: softmax is right for ragged rows of large values", "[examples]") {
  const auto [dtype, rows, columns] = GENERATE(table<tw::DType, int, int>(
      {{tw::f32, 3, 1}, {tw::f32, 35, 77}, {tw::bf16, 5, 1000}, {tw::bf16, 2, 4104}}));
  CAPTURE(rows, columns);
  // Their exponentials overflow unless the maximum is taken off first.
  const Input x = random_input(stream(), dtype, {rows, columns}, 1, 100);
  const PaddedOutput out(dtype, {rows, columns});
  run(softmax(x.tensor, out.view(), SoftmaxKnobs::for_columns(columns)));
  out.require(reference::softmax(x.values, columns), {rounding_error(dtype), 1e-30});
}

TEST_CASE("lesson: softmax leaves out what lies past the end of a row", "[examples]") {
  const PaddedOutput out(tw::f32, {3, 77});
  run(softmax(tw::testing::filled(tw::f32, {3, 77}, -5), out.view(), SoftmaxKnobs::for_columns(77)));
  out.require(Numbers(3 * 77, 1.0 / 77), {rounding_error(tw::f32)});
}

TEST_CASE("lesson: RMSNorm is right for ragged rows and any epsilon", "[examples]") {
  const auto [dtype, rows, columns] =
      GENERATE(table<tw::DType, int, int>({{tw::f32, 35, 77}, {tw::bf16, 5, 1000}, {tw::bf16, 2, 7168}}));
  const float epsilon = GENERATE(1e-6F, 0.5F);
  CAPTURE(rows, columns, epsilon);
  const Input x = random_input(stream(), dtype, {rows, columns}, 1);
  const Input weight = random_input(stream(), dtype, {columns}, 2);
  const PaddedOutput out(dtype, {rows, columns});
  run(rms_norm(x.tensor, weight.tensor, epsilon, out.view(), RmsNormKnobs::for_columns(columns)));
  out.require(reference::rms_norm(x.values, weight.values, epsilon), {rounding_error(dtype)});
}

TEST_CASE("lesson: matmul is right on ragged sizes, with views and with pointers", "[examples]") {
  const auto [m, n, k, transposed] = GENERATE(
      table<int, int, int, bool>({{130, 264, 264, false}, {130, 72, 136, true}, {7, 33, 45, false}}));
  const bool pointers = GENERATE(false, true);
  CAPTURE(m, n, k, transposed, pointers);
  const Input a = random_input(stream(), tw::bf16, {m, k}, 1);
  const Input b = random_input(stream(), tw::bf16, transposed ? tw::Shape{n, k} : tw::Shape{k, n}, 2);
  const Numbers b_values = tw::testing::matrix_of(k, n, [&](std::int64_t row, std::int64_t column) {
    return b.values[transposed ? column * k + row : row * n + column];
  });
  const tw::TensorView b_view = transposed ? b.tensor.t() : tw::TensorView(b.tensor);
  const PaddedOutput out(tw::bf16, {m, n});
  run((pointers ? matmul_with_pointers : matmul)(a.tensor, b_view, out.view(),
                                                 MatmulKnobs::for_device(device().properties())));
  out.require(reference::matmul(a.values, b_values, m, n, k), {4e-3, 1e-3});
}

TEST_CASE("lesson: causal attention is right for any number of tokens", "[examples]") {
  const auto [batch, heads, tokens, size, persistent] = GENERATE(table<int, int, int, int, bool>(
      {{1, 1, 1, 128, true}, {1, 2, 261, 128, true}, {2, 9, 37, 64, true}, {1, 2, 128, 80, false}}));
  CAPTURE(batch, heads, tokens, size);
  const tw::Shape shape = {batch, heads, tokens, size};
  const Input q = random_input(stream(), tw::bf16, shape, 1, 3);
  const Input k = random_input(stream(), tw::bf16, shape, 2, 3);
  const Input v = random_input(stream(), tw::bf16, shape, 3);
  const PaddedOutput out(tw::bf16, shape);
  AttentionKnobs knobs = AttentionKnobs::for_device(device().properties());
  knobs.persistent = persistent;
  run(causal_attention(q.tensor, k.tensor, v.tensor, out.view(), knobs));
  out.require(reference::causal_attention(q.values, k.values, v.values, tokens, size), {4e-3, 4e-3});
}

TEST_CASE("lesson: the knobs for a GPU with little shared memory fit it", "[examples]") {
  const tw::DeviceProperties ada = {.kind = tw::DeviceKind::cuda, .target = "sm_89"};
  const auto matrix = tw::TensorView::placeholder(tw::bf16, {4096, 4096});
  const auto heads = tw::TensorView::placeholder(tw::bf16, {4, 16, 4096, 128});
  for (const tw::Call& call :
       {matmul(matrix, matrix, matrix, MatmulKnobs::for_device(ada)),
        causal_attention(heads, heads, heads, heads, AttentionKnobs::for_device(ada))}) {
    CHECK(call.compile(ada.target, tw::Stage::assembly).report.remarks.empty());
  }
}

TEST_CASE("lesson: attention takes no slow path on Hopper", "[examples]") {
  const tw::DeviceProperties hopper = {.kind = tw::DeviceKind::cuda, .target = "sm_90a"};
  const auto heads = tw::TensorView::placeholder(tw::bf16, {4, 16, 4096, 128});
  const tw::Compiled compiled =
      causal_attention(heads, heads, heads, heads, AttentionKnobs::for_device(hopper))
          .compile(hopper.target, tw::Stage::assembly);
  CHECK(compiled.report.remarks.empty());
  // Two stages of keys, of values and of queries, and the result, but no tile for the weights.
  CHECK(compiled.report.shared_bytes / (128 * 128 * 2) == 7);
}

TEST_CASE("lesson: tuning rejects a candidate that is wrong or too large", "[examples]") {
  constexpr int size = 64;
  const Input a = random_input(stream(), tw::bf16, {size, size}, 1);
  const Input b = random_input(stream(), tw::bf16, {size, size}, 2);
  const Numbers expected = reference::matmul(a.values, b.values, size, size, size);
  const tw::Tensor out(device(), tw::bf16, {size, size});
  const tw::Config small = matmul_configs().front();
  tw::Config half = small;
  half.set("half", 1);
  const tw::Config deep = matmul_configs().back();

  // The second writes only half of the output, and would pass on what the first left there.
  tw::TunableCall call = tunable_matmul(a.tensor, b.tensor, out);
  call.bind = [&](const tw::Config& config) {
    return tunable_matmul(a.tensor, b.tensor, out.slice(0, 0, config == half ? size / 2 : size)).bind(config);
  };
  call.find_mistake = [&] { return find_mistake(out.to_values(stream()), expected, {4e-3, 1e-3}); };
  const tw::TuningResult result = tw::Autotuner("lesson", {small, half, deep}).tune(stream(), "", call);
  CHECK(result.default_microseconds.has_value());
  CHECK(result.rejected.at(0).config == half);
  CHECK_THAT(result.rejected.at(0).why, Catch::StartsWith("element 2048 is"));
  if (device() != tw::Device::cpu()) CHECK_THAT(result.rejected.at(1).why, Catch::Contains("shared memory"));
}

}  // namespace
}  // namespace lessons
