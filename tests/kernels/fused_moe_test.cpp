#include <catch2/catch.hpp>

#include "tests/support/kernel_case.h"
#include "tilewright/kernels.h"
#include "tilewright/moe.h"

namespace tilewright {
namespace {

using Catch::Contains;
using Flags = std::map<std::string, std::string>;
using testing::filled;
using testing::KernelCase;

std::string fp8() { return std::string(name_of(fp8_format(testing::device().properties()))); }

Config unsorted() {
  return {{"BLOCK_SIZE_M", 1},  {"BLOCK_SIZE_N", 128}, {"split_k", 2},
          {"down_block_n", 64}, {"down_block_k", 256}, {"down_unroll", 2}};
}

TEST_CASE("MoE is right with each kind of scales, and widths that end within a block",
          "[fused_moe][memcheck]") {
  Flags flags = GENERATE(
      Flags{{"scales", "none"}, {"dtype", "f16"}, {"activation", "gelu"}},
      Flags{{"scales", "channel"}, {"weight-dtype", "i8"}, {"activation", "clamped_swiglu"}, {"bias", "1"}},
      Flags{{"scales", "block"}, {"weight-dtype", fp8()}, {"routing", "both"}},
      Flags{{"scales", "block"}, {"weight-dtype", "i8"}, {"block-n", "32"}, {"block-k", "64"}},
      Flags{{"scales", "channel"}, {"weight-dtype", "i8"}});
  flags.insert({{"E", "4"}, {"top-k", "2"}, {"N", "192"}, {"H", "320"}});
  CAPTURE(flags);
  CHECK_THAT((KernelCase{"fused_moe", 7, flags}.fault()), Catch::Equals(""));
  CHECK_THAT((KernelCase{"fused_moe", 2, flags, unsorted()}.fault()), Catch::Equals(""));
}

TEST_CASE("Unsorted MoE takes split sums, short steps, odd sizes and strided operands",
          "[fused_moe][memcheck]") {
  Flags flags = GENERATE(Flags{{"scales", "none"}},
                         Flags{{"scales", "block"}, {"weight-dtype", "i8"}, {"block-n", "24"}},
                         Flags{{"scales", "channel"}, {"weight-dtype", fp8()}});
  flags.insert({{"E", "5"}, {"top-k", "3"}, {"N", "141"}, {"H", "150"}});
  CAPTURE(flags);
  KernelCase test{"fused_moe",
                  2,
                  flags,
                  {{"BLOCK_SIZE_M", 1},
                   {"BLOCK_SIZE_N", 128},
                   {"BLOCK_SIZE_K", 64},
                   {"split_k", 2},
                   {"down_split_k", 3}}};
  for (const char* name : {"x", "w2", "experts", "weights", "out"})
    test.layouts[name] = {.padding = 3, .offset = 1};
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("MoE finds the scale of a row that is too long for one tile", "[fused_moe]") {
  const auto [n, h, rows] =
      GENERATE(table<const char*, const char*, int>({{"8", "8300", 1}, {"8300", "8", 1}, {"8300", "8", 16}}));
  const Flags flags = {{"E", "1"}, {"top-k", "1"},        {"N", n},
                       {"H", h},   {"scales", "channel"}, {"weight-dtype", "i8"}};
  CAPTURE(flags, rows);
  CHECK_THAT((KernelCase{"fused_moe", 1, flags, {{"BLOCK_SIZE_M", rows}, {"BLOCK_SIZE_N", 128}}}.fault()),
             Catch::Equals(""));
}

TEST_CASE("MoE takes many skewed tokens, odd sizes and strided operands", "[fused_moe][memcheck]") {
  KernelCase test{
      "fused_moe", 300, {{"E", "19"}, {"top-k", "3"}, {"N", "21"}, {"H", "40"}, {"routing", "skewed"}}};
  test.config = {{"BLOCK_SIZE_M", 16}, {"BLOCK_SIZE_N", 32}, {"down_block_m", 32}};
  for (const char* name : {"x", "w2", "experts", "weights", "out"})
    test.layouts[name] = {.padding = 3, .offset = 1};
  CHECK_THAT(test.fault(), Catch::Equals(""));
  test.m = 0;
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("MoE is right with a split sum, and with the tallest tile", "[fused_moe][memcheck]") {
  const auto [m, config] =
      GENERATE(table<int, Config>({{2,
                                    {{"BLOCK_SIZE_M", 8},
                                     {"BLOCK_SIZE_N", 256},
                                     {"split_k", 3},
                                     {"down_block_k", 64},
                                     {"down_split_k", 2}}},
                                   {170, {{"BLOCK_SIZE_M", 160}, {"BLOCK_SIZE_N", 128}, {"num_warps", 8}}}}));
  const Flags flags = {{"E", "2"}, {"N", "128"}, {"H", "384"}, {"scales", "block"}, {"weight-dtype", "i8"}};
  CHECK_THAT((KernelCase{"fused_moe", m, flags, config}.fault()), Catch::Equals(""));
}

TEST_CASE("MoE is right at a real model's sizes, from decode to a long prompt", "[fused_moe][gpu]") {
  Flags flags = GENERATE(Flags{{"scales", "none"}}, Flags{{"scales", "block"}, {"weight-dtype", fp8()}},
                         Flags{{"scales", "block"}, {"weight-dtype", "i8"}},
                         Flags{{"scales", "channel"}, {"weight-dtype", "i8"}});
  flags.insert({{"E", "32"}, {"top-k", "8"}, {"N", "256"}, {"H", "7168"}, {"routing", "skewed"}});
  const int m = GENERATE(1, 3, 50, 1000);
  CAPTURE(flags, m);
  CHECK_THAT((KernelCase{"fused_moe", m, flags}.fault()), Catch::Equals(""));
}

/// All-ones tokens, and experts for which every element of the result is 128 * 128 * 128 * (e + 1).
struct Layer {
  Layer(std::int64_t tokens, Config config) : tokens(tokens), config(std::move(config)) {
    scratch.fill_bytes(stream, std::byte{0xff});
  }

  static constexpr int width = 128;
  std::int64_t tokens;
  Config config;
  Stream stream{testing::device()};
  Tensor w1 = filled(stream, bf16, {4, 2 * width, width}, 1);
  Tensor w2 =
      testing::matrix_of(stream, bf16, 4 * width, width, [](auto row, auto) { return 1 + (row / width); });
  MoeWeights weights{w1, {w2.device(), w2.data(), bf16, {4, width, width}}};
  Tensor x = filled(stream, bf16, {tokens, width}, 1);
  Tensor experts{stream.device(), i64, {tokens, 2}};
  Tensor shares = filled(stream, f32, {tokens, 2}, 0x1p-21);
  Tensor out = filled(stream, bf16, {tokens, width}, -1);
  Tensor scratch{stream.device(), i8, {fused_moe_scratch_bytes(weights, tokens, 2)}};

  void route(const std::vector<double>& ids) const {
    experts.copy_from(stream, Tensor::from_values(stream, i64, experts.shape(), ids));
  }
  void run(const TensorView& into) const {
    fused_moe(stream, x, weights, {experts, shares}, into, scratch, {.routed_scaling = 2, .config = config});
  }
  std::vector<double> rows_of(const std::vector<double>& values) const {
    std::vector<double> all;
    for (const double value : values) all.insert(all.end(), width, value);
    return all;
  }
};

TEST_CASE("An expert id out of range adds nothing, and one graph serves any routing",
          "[fused_moe][memcheck]") {
  const Layer layer(3, GENERATE(Config{}, unsorted()));
  layer.route({0, -1, -1, -1, 3, 2});
  layer.run(layer.out);
  CHECK(layer.out.to_values(layer.stream) == layer.rows_of({2, 0, 14}));

  const Graph graph = Graph::capture(layer.stream, [&] { layer.run(layer.out); });
  layer.route({1, 1, 4, 2, 0x1p32, 0});
  graph.replay(layer.stream);
  CHECK(layer.out.to_values(layer.stream) == layer.rows_of({8, 6, 2}));
  layer.route({-1, -1, -1, -1, -1, -1});
  graph.replay(layer.stream);
  CHECK(layer.out.to_values(layer.stream) == layer.rows_of({0, 0, 0}));

  const TensorView inside(layer.stream.device(), layer.scratch.slice(0, 2048, 4096).data(), bf16,
                          layer.out.shape());
  CHECK_THROWS_WITH(layer.run(inside), Contains("out overlaps scratch"));

  layer.route({0, 1, 2, 3, 3, 3});
  layer.run(layer.x);
  CHECK(layer.x.to_values(layer.stream) == layer.rows_of({6, 14, 16}));
}

TEST_CASE("An expert id out of range adds nothing when there are scales", "[fused_moe][memcheck]") {
  Layer layer(3, GENERATE(Config{}, unsorted()));
  const bool is_by_blocks = GENERATE(true, false);
  const auto scales = [&](std::int64_t rows) {
    return filled(layer.stream, f32, is_by_blocks ? Shape{4, rows / Layer::width, 1} : Shape{4, rows}, 1);
  };
  const auto as_i8 = [&](const Tensor& stack) {
    return Tensor::from_values(layer.stream, i8, stack.shape(), stack.to_values(layer.stream));
  };
  const Tensor w1 = as_i8(layer.w1), w2 = as_i8(layer.w2), w1_scale = scales(2 * Layer::width),
               w2_scale = scales(Layer::width);
  layer.weights = {w1, {w2.device(), w2.data(), i8, layer.weights.w2.shape()}, w1_scale, w2_scale};
  layer.scratch = Tensor(layer.stream.device(), i8, {fused_moe_scratch_bytes(layer.weights, 3, 2)});
  layer.scratch.fill_bytes(layer.stream, std::byte{0xff});
  layer.route({4, 0, -1, 0x1p32, 3, 2});
  layer.run(layer.out);
  CHECK(layer.out.to_values(layer.stream) == layer.rows_of({2, 0, 14}));
}

TEST_CASE("A token with no expert gives zeros, whatever it and its weights hold", "[fused_moe]") {
  const Layer layer(2, GENERATE(Config{}, unsorted()));
  layer.route({-1, -1, 0, 1});
  const std::vector nans(2 * Layer::width, std::byte{0xff});
  layer.x.write(layer.stream, nans);
  layer.shares.write(layer.stream, std::span(nans).first(2 * sizeof(float)));
  layer.run(layer.out);
  CHECK(layer.out.to_values(layer.stream) == layer.rows_of({0, 6}));
}

TEST_CASE("MoE takes a prompt whose products have over 2^31 elements", "[fused_moe][gpu]") {
  const KernelCase test{"fused_moe",
                        56'000,
                        {{"E", "16"},
                         {"top-k", "8"},
                         {"N", "128"},
                         {"H", "5120"},
                         {"scales", "block"},
                         {"weight-dtype", fp8()}}};
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("MoE reaches an expert that lies 2^31 elements from the first", "[fused_moe][memcheck]") {
  const Stream stream(testing::device());
  const DType type = parse_dtype(fp8());
  constexpr std::int64_t stride = 1 << 30;
  constexpr std::int64_t matrix = 128 * 128;
  const Tensor memory(stream.device(), type, {(2 * stride) + (3 * matrix)});
  std::vector<std::byte> ones(3 * matrix);
  for (std::byte& one : ones) store_element(type, &one, 1);
  memory.write(stream, ones, 2 * stride);
  const auto stack = [&](std::int64_t offset, std::int64_t rows) {
    return TensorView(stream.device(), memory.slice(0, offset, offset + 1).data(), type, {3, rows, 128},
                      {stride, 128, 1});
  };
  const Tensor w1_scale = filled(stream, f32, {3, 2, 1}, 1), w2_scale = filled(stream, f32, {3, 1, 1}, 1);
  const MoeWeights weights{stack(0, 256), stack(2 * matrix, 128), w1_scale, w2_scale};
  const Tensor x = filled(stream, bf16, {1, 128}, 1), out = filled(stream, bf16, {1, 128}, 0);
  const Tensor expert = filled(stream, i32, {1, 1}, 2), share = filled(stream, f32, {1, 1}, 0x1p-14);
  const Tensor scratch(stream.device(), i8, {fused_moe_scratch_bytes(weights, 1, 1)});
  fused_moe(stream, x, weights, {expert, share}, out, scratch,
            {.config = GENERATE(Config{{"BLOCK_SIZE_M", 16}}, unsorted())});
  CHECK(out.to_values(stream) == std::vector(128, 128.0));
}

TEST_CASE("MoE says what is wrong with its operands", "[fused_moe]") {
  const Stream stream(testing::device());
  const auto view = TensorView::placeholder;
  const TensorView x = view(bf16, {5, 256}), scratch = view(i8, {1 << 20});
  const MoeRouting routing{view(i32, {5, 2}), view(f32, {5, 2})};
  MoeWeights weights{view(i8, {4, 128, 256}), view(i8, {4, 256, 64})};
  CHECK_THROWS_WITH(fused_moe(stream, x, weights, routing, x, scratch),
                    Contains("give both w1_scale and w2_scale"));
  weights.w1_scale = view(f32, {4, 1, 2});
  weights.w2_scale = view(f32, {4, 1, 2});
  CHECK_THROWS_WITH(fused_moe(stream, x, weights, routing, x, scratch),
                    Contains("w2_scale is 4x1x2") && Contains("= 4x2x1"));
  weights.w2_scale = view(f32, {4, 2, 1});
  CHECK_THROWS_WITH(fused_moe(stream, x, weights, routing, x, view(i8, {100})),
                    Contains("fused_moe_scratch_bytes"));
  CHECK_THROWS_WITH(fused_moe(stream, view(bf16, {5, 128}), weights, routing, x, scratch),
                    Contains("w1 is 4x128x256, but must be [E, 2 * N, H] = 4x128x128"));
  CHECK_THROWS_WITH(
      fused_moe_scratch_bytes({weights.w2, weights.w1, weights.w1_scale, weights.w2_scale}, 5, 2),
      Contains("but must be"));
  CHECK_THROWS_WITH(fused_moe_scratch_bytes(weights, 5, 65), Contains("k is 65, but must be from 1 to 64"));
}

TEST_CASE("An expert's result is weighted before it is rounded", "[fused_moe][memcheck]") {
  // Gate and up are both 32, so each of 32 hidden values is 1024, and each expert's result 131,072.
  const Stream stream(testing::device());
  const Tensor x = filled(stream, f16, {2, 32}, 1), out = filled(stream, f16, {2, 32}, -1);
  const Tensor w1 = filled(stream, f16, {2, 64, 32}, 1), w2 = filled(stream, f16, {2, 32, 32}, 4);
  const Tensor experts = Tensor::from_values(stream, i32, {2, 2}, std::vector<double>{0, 1, 1, 0});
  const Tensor weights = Tensor::from_values(stream, f32, {2, 2}, std::vector<double>{0.0625, 0, 0, 0});
  const Tensor scratch(stream.device(), i8, {fused_moe_scratch_bytes({w1, w2}, 2, 2)});
  const int rows = GENERATE(1, 16);
  fused_moe(stream, x, {w1, w2}, {experts, weights}, out, scratch,
            {.config = Config{{"BLOCK_SIZE_M", rows}}});
  std::vector<double> expected(32, 8192);
  expected.resize(64, 0);
  CHECK(out.to_values(stream) == expected);

  // Now only the scaling makes it fit, and the second expert's hidden values overflow.
  std::vector<double> uneven(64 * 32, 1);
  uneven.resize(2 * 64 * 32, 20);
  const Tensor large = Tensor::from_values(stream, f16, w1.shape(), uneven);
  const Tensor whole = Tensor::from_values(stream, f32, {2, 2}, std::vector<double>{1, 0, 0, 0});
  fused_moe(stream, x, {large, w2}, {experts, whole}, out, scratch,
            {.routed_scaling = 0.0625F, .config = Config{{"BLOCK_SIZE_M", rows}}});
  CHECK(out.to_values(stream) == expected);
}

}  // namespace
}  // namespace tilewright
