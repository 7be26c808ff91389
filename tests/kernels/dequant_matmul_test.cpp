#include <catch2/catch.hpp>

#include "tests/support/kernel_case.h"
#include "tilewright/kernels.h"
#include "tilewright/quantized.h"

namespace tilewright {
namespace {

using Catch::Contains;
using testing::KernelCase;
using testing::matrix_of;
using Flags = std::map<std::string, std::string>;

KernelCase sized(std::int64_t m, int n, int k, Flags flags, const Config& config = {}) {
  flags.insert({{"N", std::to_string(n)}, {"K", std::to_string(k)}});
  return {"dequant_matmul", m, flags, config};
}

const std::vector<Flags>& codings() {
  static const std::vector<Flags> all = {
      {{"format", "int4"}},
      {{"format", "int4"}, {"zeros", "1"}, {"group-size", "32"}, {"dtype", "f16"}, {"bias", "1"}},
      {{"format", "int4"}, {"zeros", "1"}, {"group-size", "512"}, {"order", "1"}},
      {{"format", "int8"}, {"zeros", "1"}, {"group-size", "64"}},
      {{"format", "int8"}, {"group-size", "0"}, {"dtype", "f16"}},
      {{"format", "mxfp4"}, {"bias", "1"}},
      {{"format", "nvfp4"}, {"dtype", "f16"}},
      {{"format", "fp8"}}};
  return all;
}

TEST_CASE("dequant_matmul takes every format, on a ragged shape", "[dequant][memcheck]") {
  const std::size_t coding = GENERATE(Catch::Generators::range<std::size_t>(0, codings().size()));
  CAPTURE(coding);
  CHECK_THAT(sized(5, 72, 600, codings()[coding]).fault(), Catch::Equals(""));
}

TEST_CASE("dequant_matmul takes empty, odd and strided operands", "[dequant][memcheck]") {
  const auto [m, n, k] = GENERATE(table<int, int, int>({{0, 24, 64}, {5, 24, 0}, {3, 37, 131}}));
  CAPTURE(m, n, k);
  KernelCase test = sized(m, n, k, codings()[1]);
  for (const char* name : {"x", "codes", "zeros", "out"}) test.layouts[name] = {.padding = 3, .offset = 1};
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("dequant_matmul is right with other tiles", "[dequant][memcheck]") {
  const auto [m, block_m, block_n, block_k, warps, split, unroll] =
      GENERATE(table<int, int, int, int, int, int, int>(
          {{140, 96, 128, 64, 8, 1, 2}, {20, 24, 128, 128, 4, 3, 1}, {9, 16, 40, 100, 2, 1, 1}}));
  CAPTURE(block_m, block_n);
  Config config = testing::tile(block_m, block_n, block_k);
  config.set("num_warps", warps);
  config.set("split_k", split);
  config.set("unroll", unroll);
  CHECK_THAT(sized(m, 136, 448, {{"zeros", "1"}, {"bias", "1"}}, config).fault(), Catch::Equals(""));
}

TEST_CASE("dequant_matmul is right at a model's sizes", "[dequant][gpu]") {
  const std::size_t coding = GENERATE(0, 2, 3, 5, 6, 7);
  const int m = GENERATE(1, 50, 1100);
  CAPTURE(coding, m);
  CHECK_THAT(sized(m, 4608, 2048, codings()[coding]).fault(), Catch::Equals(""));
}

/// A GPTQ layer of 8 x 32 whose columns alternate between two groups.
struct Gptq {
  static int code(std::int64_t n, std::int64_t k) { return static_cast<int>((n + (3 * k)) % 16); }
  static double word(std::int64_t row, std::int64_t n) {
    std::uint32_t bits = 0;
    for (int i = 0; i < 8; ++i) bits |= static_cast<std::uint32_t>(code(n, (8 * row) + i)) << (4 * i);
    return static_cast<std::int32_t>(bits);
  }

  Stream host{Device::cpu()};
  Tensor qweight = matrix_of(host, i32, 4, 8, word);
  // Less one, the first group's are 0 for channel 0 and 5 for the others, and the second's are 8.
  Tensor qzeros =
      Tensor::from_values(host, i32, {2, 1}, std::vector<double>{0x55555550 - 0x11111111, 0x77777777});
  Tensor scales = matrix_of(host, f16, 2, 8, [](auto group, auto n) { return 0x1p-20 * (1 + group + n); });
  Tensor groups = matrix_of(host, i32, 1, 32, [](auto, auto k) { return k % 2; });
  Tensor bias = testing::filled(host, f32, {8}, 1);
  std::map<std::string, TensorView> tensors = {
      {"qweight", qweight},
      {"qzeros", qzeros},
      {"scales", scales},
      {"bias", bias},
      {"g_idx", TensorView(Device::cpu(), groups.data(), i32, {32})}};
};

TEST_CASE("Packed GPTQ weights give their exact values", "[dequant][memcheck]") {
  const Stream stream(testing::device());
  const PackedWeights weights = pack_weights(stream, "gptq", Gptq().tensors, {.dtype = f16});
  const Tensor x = matrix_of(stream, f16, 32, 32, [](auto m, auto k) { return m == k ? 0x1p15 : 0; });
  const Tensor out(stream.device(), f16, {32, 8}),
      scratch(stream.device(), i8, {dequant_matmul_scratch_bytes(weights, 32)});
  dequant_matmul(stream, x, weights, out, {.scratch = scratch});
  CHECK(out.to_values(stream) == matrix_of(stream, f32, 32, 8, [](auto k, auto n) {
                                   const int zero = k % 2 == 1 ? 8 : n == 0 ? 0 : 5;
                                   return 1 + ((Gptq::code(n, k) - zero) * (1 + (k % 2) + n) * 0x1p-5);
                                 }).to_values(stream));
  CHECK_THROWS_WITH(dequant_matmul(stream, x, weights, out), Contains("needs a scratch"));
  CHECK_THROWS_WITH(dequant_matmul(stream, x.slice(1, 0, 30), weights, out),
                    Contains("x has 30 columns, and the weights have 32"));
  CHECK_THROWS_WITH(dequant_matmul(stream, x.bitcast(bf16), weights, out.bitcast(bf16)),
                    Contains("must be bf16"));
}

TEST_CASE("A chain of dependent products gives the bits of plain ones", "[dequant][memcheck]") {
  constexpr int size = 256;
  const int m = GENERATE(2, 70);
  const Stream stream(testing::device()), host(Device::cpu());
  const Tensor qweight = matrix_of(host, i32, size / 8, size, Gptq::word);
  const Tensor qzeros = testing::filled(host, i32, {2, size / 8}, GENERATE(0x77777777, 0x67676767));
  const Tensor scales =
      matrix_of(host, f16, 2, size, [](auto group, auto n) { return 0x1p-8 * (1 + group + (n % 3)); });
  const PackedWeights packed =
      pack_weights(stream, "gptq", {{"qweight", qweight}, {"qzeros", qzeros}, {"scales", scales}});
  const auto element = [](std::int64_t i, std::int64_t j) {
    return static_cast<double>((i + (j * j)) % 7) / 64;
  };
  const Tensor dense = matrix_of(stream, bf16, size, size, element);
  const auto result = [&](bool is_chained) {
    const Tensor x = matrix_of(stream, bf16, m, size, element),
                 y = testing::filled(stream, bf16, x.shape(), NAN);
    for (int layer = 0; layer < 2; ++layer) {
      matmul(stream, x, dense.t(), y, {.dependent_launch = is_chained, .constant_weights = is_chained});
      dequant_matmul(stream, y, packed, x, {.dependent_launch = is_chained, .constant_weights = is_chained});
    }
    return x.to_values(stream);
  };
  const std::vector<double> plain = result(false);
  CHECK(plain.front() != plain.back());
  CHECK(result(true) == plain);
}

TEST_CASE("A malformed checkpoint gets a message that names the tensor", "[dequant]") {
  const Gptq good;
  const auto pack = [&](const std::string& name, const std::optional<TensorView>& tensor,
                        std::string_view method = "gptq") {
    auto tensors = good.tensors;
    tensors.erase(name);
    if (tensor) tensors.emplace(name, *tensor);
    pack_weights(good.host, method, tensors);
  };
  CHECK_THROWS_WITH(pack("qzeros", {}), Contains("qzeros is missing"));
  CHECK_THROWS_WITH(pack("", {}, "hqq"), Contains("\"hqq\" is not supported"));
  CHECK_THROWS_WITH(pack("", {}, "awq"), Contains("scales is 2x8, but must be 2x64"));
  CHECK_THROWS_WITH(pack("pre_quant_scale", good.bias), Contains("pre_quant_scale is not supported"));
  CHECK_THROWS_WITH(pack("qweight", good.qweight.bitcast(f32)),
                    Contains("qweight is f32, but gptq has it as i32"));
  CHECK_THROWS_WITH(pack("qweight", TensorView::placeholder(i32, {4, 8})),
                    Contains("qweight is not in the host's memory"));
  CHECK_THROWS_WITH(pack("qzeros", testing::filled(good.host, i32, {2, 3}, 0)),
                    Contains("only 4 and 8 are supported"));
  CHECK_THROWS_WITH(pack("scales", testing::filled(good.host, f16, {2, 8}, 1e9)),
                    Contains("element 0 of scales is inf"));
  CHECK_THROWS_WITH(pack("g_idx", testing::filled(good.host, i32, {32}, -2)),
                    Contains("g_idx does not share the columns evenly"));
  CHECK_THROWS_WITH(pack("bias", good.bias.slice(0, 0, 7)), Contains("bias is 7, but must be 8"));

  const Tensor square = testing::filled(good.host, e4m3fn, {192, 128}, 1),
               two = testing::filled(good.host, f32, {2, 1}, 1);
  CHECK_THROWS_WITH(pack_weights(good.host, "fp8", {{"weight", square}, {"weight_scale_inv", two}}),
                    Contains("Give block_n"));
  const Tensor later = matrix_of(good.host, i32, 1, 32, [](auto, auto k) { return 6 + (k / 16); });
  CHECK_NOTHROW(pack("g_idx", TensorView(Device::cpu(), later.data(), i32, {32})));

  const Tensor weight = testing::filled(good.host, i8, {4, 192}, 1),
               scales = testing::filled(good.host, f32, {4, 2}, 1);
  const std::map<std::string, TensorView> ragged = {{"weight", weight}, {"weight_scale", scales}};
  CHECK_THROWS_WITH(pack_weights(good.host, "compressed-tensors", ragged),
                    Contains("of 96 or more. Give group_size"));
  CHECK(pack_weights(good.host, "compressed-tensors", ragged, {.group_size = 96}).group_size == 32);
  CHECK_THROWS_WITH(pack_weights(good.host, "compressed-tensors", ragged, {.group_size = 64}),
                    Contains("parts of 64 would be 3"));
}

}  // namespace
}  // namespace tilewright
