// What the compiler's output depends on, and how it copes with length.
#include <algorithm>
#include <catch2/catch.hpp>
#include <sstream>

#include "runtime/cuda/ptxas.h"
#include "tests/support/device.h"
#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using Catch::Contains;

namespace {

int count_of(const std::string& text, const std::string& word) {
  int count = 0;
  for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

/// In lines of LLVM IR.
int longest_function(const Call& call) {
  std::istringstream text(call.compile("cpu", Stage::llvm).output);
  int longest = 0, length = 0;
  for (std::string line; std::getline(text, line);) {
    length = line.starts_with("define") ? 0 : length + 1;
    longest = std::max(longest, length);
  }
  return longest;
}

}  // namespace

TEST_CASE("code does not depend on the lines that a kernel is written on", "[codegen]") {
  const auto code = [](bool in_loop) {
    const auto two_products = [=](const View& a, const View& b, const View& out) {
      std::vector<Tile> sums(2, zeros({128, 160}, f32));
      for (const Index& k : range(0, a.extent(1), 64)) {
        const Tile left = a.load({0, k}, {128, 64});
        if (in_loop) {
          for (const int i : {0, 1}) sums[i] += dot(left, b.load({160 * i, k}, {160, 64}).t());
        } else {
          sums[0] += dot(left, b.load({0, k}, {160, 64}).t());
          sums[1] += dot(left, b.load({160, k}, {160, 64}).t());
        }
      }
      out.store({0, 0}, (sums[0] * sums[1]).to(bf16));
    };
    const TensorView matrix = TensorView::placeholder(bf16, {512, 512});
    return kernel("two_products", two_products)
        .bind({.num_warps = 8}, matrix, matrix, matrix)
        .compile("sm_90a", Stage::assembly)
        .output;
  };
  const std::string on_one_line = code(true);
  CHECK_THAT(on_one_line, Contains("setmaxnreg.inc"));
  const bool is_same = on_one_line == code(false);
  CHECK(is_same);
}

TEST_CASE("a long kernel is right, and on the CPU no function grows with it", "[codegen]") {
  const auto chain = kernel("chain", [](int length, const View& x, const View& out) {
    Tile v = x.load({0}, {8});
    Tile counter = x.load({0}, {});
    for (const Index& round : range(0, 2)) {
      for (int i = 0; i < length; ++i) {
        v = v * v + 1;
        if (i % 50 == 0) when(round > 0, [&] { counter += i; });
      }
    }
    out.store({0}, v + counter);
  });
  const Tensor x = tensor_of(i32, {8}, {0, 1, 2, 3, 4, 5, 6, 7}), out = filled(i32, {8}, 0);
  chain(stream(), {}, 1000, x, out);
  require_values(out, matrix_of(8, 1, [](std::int64_t first, std::int64_t) {
                   auto v = static_cast<std::uint32_t>(first);
                   for (int i = 0; i < 2000; ++i) v = (v * v) + 1;
                   return static_cast<std::int32_t>(v + 9500);
                 }));
  CHECK(longest_function(chain.bind({}, 1000, x, out)) < 1000);
}

TEST_CASE("a thousand stores, or hundreds of loops, are right on a GPU", "[codegen]") {
  const Stream simulated(simulated_device("sm_90a"));
  const Tensor out(simulated.device(), i32, {1000, 4});
  kernel("stores", [](const View& to) {
    for (int i = 0; i < 1000; ++i) to.store({i, 0}, arange(4) + (4 * i));
  })(simulated, {.num_warps = 1}, out);
  CHECK(out.to_values(simulated) == matrix_of(4000, 1, [](std::int64_t i, std::int64_t) { return i; }));
  kernel("loops", [](const View& to) {
    Tile total = zeros({}, i32);
    for (int i = 0; i < 800; ++i) {
      for (const Index& j : range(0, to.extent(1))) total += j;
    }
    to.store({0, 0}, total);
  })(simulated, {.num_warps = 1}, out);
  CHECK(out.to_values(simulated)[0] == 4800);
}

TEST_CASE("PTX has the oldest version that its instructions allow", "[codegen]") {
  const auto product = kernel("product", [](DType dtype, int parts, const View& a, const View& out) {
    Tile sum = zeros({64, 64}, f32);
    for (const Index& k : range(0, 512, 64).split(parts)) {
      const Tile part = a.load({0, k}, {64, 64});
      sum += dot(part, part.t());
    }
    out.store({0, 0}, sum.to(dtype).to(f32));
  });
  const auto [target, input, rounded, parts, version] =
      GENERATE(table<std::string, DType, DType, int, std::string>({{"sm_89", bf16, bf16, 1, "8.0"},
                                                                   {"sm_89", bf16, e4m3fn, 1, "8.1"},
                                                                   {"sm_89", e5m2, bf16, 1, "8.4"},
                                                                   {"sm_90a", e4m3fn, e4m3fn, 1, "8.0"},
                                                                   {"sm_90a", bf16, bf16, 2, "8.1"},
                                                                   {"sm_100", e4m3fn, bf16, 1, "8.6"}}));
  const Call call = product.bind({}, rounded, parts, TensorView::placeholder(input, {64, 512}),
                                 TensorView::placeholder(f32, {64, 64}));
  CAPTURE(target, version);
  CHECK(count_of(call.compile(target, Stage::assembly).output, ".version " + version) == 1);
  if (detail::cuda::find_ptxas()) CHECK_NOTHROW(call.compile(target, Stage::binary));
}

TEST_CASE("gfx950 narrows f32 in pairs", "[codegen]") {
  const auto [dtype, instruction] =
      GENERATE(table<DType, std::string>({{bf16, "v_cvt_pk_bf16_f32"}, {f16, "v_cvt_pk_f16_f32"}}));
  const auto narrow = kernel("narrow", [](const View& x, const View& out) {
    out.store({0, 0}, x.load({0, 0}, {64, 128}).to(out.dtype()));
  });
  const Call call =
      narrow.bind({}, TensorView::placeholder(f32, {64, 128}), TensorView::placeholder(dtype, {64, 128}));
  CHECK(count_of(call.compile("gfx950", Stage::assembly).output, instruction) == 64 * 128 / 256 / 2);
}
