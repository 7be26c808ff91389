#include <catch2/catch.hpp>

#include "tests/support/kernel_case.h"
#include "tilewright/quantized.h"

namespace tilewright {
namespace {

using Catch::Contains;
using Flags = std::map<std::string, std::string>;
using testing::filled;
using testing::KernelCase;

TEST_CASE("dequant_moe takes every format, sorted or not, with ragged widths", "[dequant][memcheck]") {
  Flags flags = GENERATE(Flags{{"format", "mxfp4"}, {"activation", "clamped_swiglu"}, {"bias", "1"}},
                         Flags{{"format", "int4"}, {"zeros", "1"}, {"group-size", "64"}, {"dtype", "f16"}},
                         Flags{{"format", "int8"}, {"group-size", "0"}}, Flags{{"format", "nvfp4"}},
                         Flags{{"format", "fp8"}});
  flags.insert({{"E", "3"}, {"top-k", "2"}, {"N", "136"}, {"H", "200"}});
  CAPTURE(flags);
  CHECK_THAT((KernelCase{"dequant_moe", 7, flags}.fault()), Catch::Equals(""));
  const Config unsorted = {
      {"BLOCK_SIZE_M", 1}, {"BLOCK_SIZE_N", 128}, {"num_warps", 4}, {"split_k", 2}, {"down_block_n", 64}};
  CHECK_THAT((KernelCase{"dequant_moe", 1, flags, unsorted}.fault()), Catch::Equals(""));
}

TEST_CASE("dequant_moe is right with gpt-oss's kind of layer, at the defaults of each size",
          "[dequant][gpu]") {
  const Flags flags = {{"format", "mxfp4"}, {"activation", "clamped_swiglu"},
                       {"bias", "1"},       {"E", "8"},
                       {"top-k", "2"},      {"N", "576"},
                       {"H", "704"}};
  CHECK_THAT((KernelCase{"dequant_moe", GENERATE(1, 40, 900), flags}.fault()), Catch::Equals(""));
}

TEST_CASE("gpt-oss's experts have alternate rows parted, and their products clamped", "[dequant][memcheck]") {
  const Stream host(Device::cpu()), stream(testing::device());
  // Code 2 is 1.0. The gates' products are then 32 and the others' -0.25 times 32, both past the limit.
  const Tensor up = filled(host, u8, {2, 64, 1, 16}, 0x22), down = filled(host, u8, {2, 32, 1, 16}, 0x22);
  const Tensor scales =
      testing::matrix_of(host, u8, 128, 1, [](auto row, auto) { return row % 2 == 0 ? 127 : 125; });
  const Tensor bias =
      testing::matrix_of(host, f32, 2, 64, [](auto, auto row) { return row % 2 == 0 ? 0 : -16; });
  const Tensor down_scales = filled(host, u8, {2, 32, 1}, 122), down_bias = filled(host, f32, {2, 32}, 2);
  const CheckpointTensors w1 = {
      {"blocks", up}, {"scales", TensorView(host.device(), scales.data(), u8, {2, 64, 1})}, {"bias", bias}};
  const CheckpointTensors w2 = {{"blocks", down}, {"scales", down_scales}, {"bias", down_bias}};
  const PackedExperts weights = pack_experts(stream, "mxfp4", w1, w2);
  const Tensor x = filled(stream, bf16, {1, 32}, 1),
               scratch(stream.device(), i8, {dequant_moe_scratch_bytes(weights, 1, 2)});
  const Tensor experts = Tensor::from_values(stream, i32, {1, 2}, std::vector{1.0, -1.0}),
               shares = filled(stream, f32, {1, 2}, 0.5);
  dequant_moe(stream, x, weights, {experts, shares}, x, scratch,
              {.activation = MoeActivation::clamped_swiglu});
  CHECK(x.to_values(stream) == std::vector(32, 0.5 * ((7 * (-7 + 1)) + 2)));

  CHECK_THROWS_WITH(pack_experts(stream, "mxfp4", w2, w1), Contains("must be [E, 2 N, H] and [E, H, N]"));
  CHECK_THROWS_WITH(pack_experts(stream, "mxfp4", w1, {{"blocks", down}}),
                    Contains("scales is missing") && Contains("expert 0 of w2"));
  CHECK_THROWS_WITH(
      pack_experts(stream, "mxfp4", w1, {{"blocks", down}, {"scales", down_scales.slice(0, 0, 1)}}),
      Contains("w2's scales is 1x32x1, but must have the 2 experts"));
}

}  // namespace
}  // namespace tilewright
