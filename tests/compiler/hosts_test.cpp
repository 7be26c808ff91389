// Each CPU target's code, whatever the host. tools/test-aarch64 runs Arm's.
#include <catch2/catch.hpp>
#include <regex>
#include <sstream>

#include "tilewright/tilewright.h"

namespace tilewright {
namespace {

using Catch::Contains;

TEST_CASE("A dot uses each CPU target's widest vectors, and links", "[hosts]") {
  const auto [target, instruction] =
      GENERATE(table<std::string, std::string>({{"aarch64", R"(fmla\tv\d+\.4s)"},
                                                {"x86-64-v3", R"(vfmadd\d+ps\t%ymm)"},
                                                {"x86-64-v4", R"(vfmadd\d+ps\t%zmm)"}}));
  CAPTURE(target);
  const auto product = kernel("product", [](const View& a, const View& b, const View& out) {
    out.store({0, 0}, dot(a.load({0, 0}, {64, 64}), b.load({0, 0}, {64, 64})).to(f16));
  });
  const TensorView matrix = TensorView::placeholder(f16, {64, 64});
  const Call call = product.bind({}, matrix, matrix, matrix);
  CHECK(std::regex_search(call.compile(target, Stage::assembly).output, std::regex(instruction)));
  CHECK(call.compile(target, Stage::binary).output.starts_with("\177ELF"));
}

TEST_CASE("Code for aarch64 needs neither libm nor the C++ compiler's helpers", "[hosts]") {
  const DType dtype = GENERATE(e4m3fn, f16, bf16, f32);
  CAPTURE(name_of(dtype));
  const auto mixed = kernel("mixed", [](const View& in, const View& out, const View& sums) {
    const Tile x = in.load({0}, {64}).to(f32);
    const Tile y = maximum(floor(exp(x)), ceil(log(x))) + fma(sin(x), sqrt(x), tanh(x));
    out.store({0}, (y + (x.to(i64) / y.to(i64)).to(f32)).to(out.dtype()));
    sums.atomic(Atomic::add, {0}, y.to(sums.dtype()));
  });
  const TensorView row = TensorView::placeholder(dtype, {64});
  const Call call = mixed.bind({}, row, row, TensorView::placeholder(dtype == e4m3fn ? i64 : dtype, {64}));
  std::istringstream code(call.compile("aarch64", Stage::assembly).output);
  for (std::string line; std::getline(code, line);) {
    if (line.starts_with("\tbl\t")) CHECK_THAT(line, Contains("memcpy") || Contains("memset"));
  }
}

}  // namespace
}  // namespace tilewright
