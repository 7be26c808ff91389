#include <catch2/catch.hpp>

#include "tests/support/kernel_case.h"
#include "tilewright/rope.h"

namespace tilewright {
namespace {

using Catch::Contains;
using testing::KernelCase;
using Values = std::vector<double>;

TEST_CASE("RoPE pairs halves or neighbours, and gives zeros outside the table", "[rope_concat][memcheck]") {
  const bool interleaved = GENERATE(false, true);
  const Stream stream(testing::device());
  // Position 1 turns the first pair by a right angle, and doubles the second.
  const Tensor table = Tensor::from_values(stream, f32, {2, 4}, Values{1, 1, 0, 0, 0, 2, 1, 0});
  const Tensor positions = Tensor::from_values(stream, i64, {4}, Values{1, -1, 2, 0x1p32});
  Values heads;
  for (int token = 0; token < 4; ++token) heads.insert(heads.end(), {9, 1, 2, 3, 4});
  const Tensor x = Tensor::from_values(stream, f16, {4, 1, 5}, heads);
  const Tensor q = testing::filled(stream, f16, {4, 1, 5}, 7), k = testing::filled(stream, f16, {4, 1, 5}, 7);
  rope_concat(stream, positions, table, {x.slice(2, 0, 1), x.slice(2, 1, 5), q},
              {x.slice(2, 1, 2), x.slice(2, 1, 5), k}, {.interleaved = interleaved});

  Values expected = interleaved ? Values{9, -2, 1, 6, 8} : Values{9, -3, 4, 1, 8};
  for (int token = 1; token < 4; ++token) expected.insert(expected.end(), {9, 0, 0, 0, 0});
  CHECK(q.to_values(stream) == expected);
  std::ranges::replace(expected, 9, 1);
  CHECK(k.to_values(stream) == expected);
}

TEST_CASE("RoPE takes DeepSeek's and Llama's heads, in ragged and empty batches", "[rope_concat][memcheck]") {
  KernelCase test =
      GENERATE(KernelCase{"rope_concat", 5, {{"heads", "12"}, {"nope-dim", "512"}, {"pairs", "interleaved"}}},
               KernelCase{"rope_concat",
                          7,
                          {{"heads", "5"},
                           {"kv-heads", "5"},
                           {"k-pe", "shared"},
                           {"index-dtype", "i32"},
                           {"pairs", "interleaved"}},
                          {{"BLOCK_SIZE_M", 16}, {"num_warps", 4}}},
               KernelCase{"rope_concat",
                          9,
                          {{"kv-heads", "2"},
                           {"nope-dim", "0"},
                           {"rope-dim", "128"},
                           {"pairs", "neox"},
                           {"table-dtype", "bf16"}},
                          {{"BLOCK_SIZE_M", 32}, {"num_warps", 4}}});
  CAPTURE(test.m);
  CHECK_THAT(test.fault(), Catch::Equals(""));
  test.m = 0;
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("RoPE takes odd widths, and misaligned and strided operands", "[rope_concat][memcheck]") {
  KernelCase test{
      "rope_concat", 6, {{"heads", "3"}, {"nope-dim", "7"}, {"rope-dim", "10"}, {"dtype", "f32"}}};
  test.parameters["pairs"] = GENERATE("neox", "interleaved");
  for (const char* name : {"cos_sin", "q_nope", "q_pe", "q_out"})
    test.layouts[name] = {.padding = 3, .offset = 1};
  for (const char* name : {"k_pe", "k_out"}) test.layouts[name] = {.column_major = true};
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("RoPE writes more than 2^31 elements", "[rope_concat][gpu]") {
  const KernelCase test{
      "rope_concat", 29'200, {{"heads", "128"}, {"pairs", "interleaved"}, {"nope-dim", "512"}}};
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("RoPE says what is wrong with its operands", "[rope_concat]") {
  const Stream stream(testing::device());
  const auto view = TensorView::placeholder;
  const RopeHeads good{view(bf16, {4, 2, 16}), view(bf16, {4, 2, 8}), view(bf16, {4, 2, 24})};
  const auto run = [&](const RopeHeads& k, std::int64_t columns = 8, DType positions = i64) {
    rope_concat(stream, view(positions, {4}), view(f32, {9, columns}), good, k);
  };
  CHECK_THROWS_WITH(run(good, 7), Contains("as many sines as cosines"));
  CHECK_THROWS_WITH(run(good, 8192), Contains("D + R is 8208"));
  CHECK_THROWS_WITH(run(good, 8, f32), Contains("positions is f32"));
  CHECK_THROWS_WITH(run({std::nullopt, good.pe, good.out}), Contains("k_nope is missing"));
  CHECK_THROWS_WITH(run({good.nope, view(bf16, {4, 3, 8}), good.out}),
                    Contains("k_pe has 3 heads, but must have 2, or 1"));
  CHECK_THROWS_WITH(run({good.nope, good.pe, view(f16, {4, 2, 24})}),
                    Contains("k_out is f16, but must be bf16"));
  CHECK_THROWS_WITH(run({good.nope, good.pe, view(bf16, {4, 48})}),
                    Contains("k_out must be [M, kv_heads, nope_dim + rope_dim]"));
  CHECK_THROWS_WITH(run({good.nope, good.pe, {Device::cpu(), nullptr, bf16, {4, 2, 24}, {48, 16, 1}}}),
                    Contains("may overlap"));
}

}  // namespace
}  // namespace tilewright
