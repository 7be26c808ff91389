#include "tilewright/layers.h"

#include <catch2/catch.hpp>
#include <cmath>
#include <numeric>

#include "tests/support/device.h"
#include "tests/support/kernel_case.h"
#include "tilewright/attention.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace {

using Catch::Contains;
using Catch::Equals;
using Numbers = std::vector<double>;
using testing::filled;
using testing::KernelCase;
using Flags = std::map<std::string, std::string>;

TEST_CASE("The steps of a layer agree with their references", "[layers][memcheck]") {
  const auto [kernel, flags] = GENERATE(table<std::string, Flags>({
      {"add_rms_norm", {{"N", "1100"}, {"dtype", "f16"}}},
      {"add_rms_norm_quant", {{"N", "384"}}},
      {"add_rms_norm_quant", {{"N", "200"}, {"group-size", "200"}, {"out-dtype", "i8"}}},
      {"gated_activation", {{"N", "1100"}, {"activation", "gelu"}}},
      {"gated_activation", {{"N", "7"}, {"activation", "clamped_swiglu"}}},
      {"gated_activation_quant", {{"N", "1152"}}},
      {"gated_activation_quant", {{"N", "1200"}, {"group-size", "600"}, {"out-dtype", "i8"}}},
      {"rope_cache", {{"heads", "12"}, {"kv-heads", "3"}}},
      {"rope_cache",
       {{"head-size", "80"}, {"rope-dim", "20"}, {"kv-dtype", "e4m3fn"}, {"slot-dtype", "i32"}}},
      {"route_experts", {{"E", "60"}, {"top-k", "4"}, {"renormalize", "0"}, {"dtype", "bf16"}}},
      {"route_experts", {{"E", "48"}, {"groups", "6"}, {"top-groups", "2"}, {"top-k", "6"}}},
      {"route_experts",
       {{"E", "256"}, {"groups", "8"}, {"top-groups", "4"}, {"sigmoid", "1"}, {"bias", "1"}}},
      {"sample_tokens", {{"V", "9001"}}},
      {"sample_tokens", {{"V", "300"}, {"dtype", "bf16"}, {"out-dtype", "i32"}}},
      {"batched_matmul", {{"heads", "3"}, {"N", "136"}, {"K", "128"}}},
      {"batched_matmul", {{"N", "8"}, {"K", "0"}}},
      {"batched_matmul", {{"heads", "2"}, {"N", "9"}, {"K", "75"}, {"dtype", "f16"}}},
  }));
  CAPTURE(kernel, flags);
  CHECK_THAT((KernelCase{kernel, 21, flags}.fault()), Equals(""));
  CHECK_THAT((KernelCase{kernel, 0, flags}.fault()), Equals(""));
}

struct Small {
  Tensor of(DType dtype, const Shape& shape, const Numbers& values) const {
    return Tensor::from_values(stream, dtype, shape, values);
  }
  Stream stream{testing::device()};
};

TEST_CASE_METHOD(Small, "An RMSNorm needs no residual, and takes its epsilon and offset", "[layers]") {
  const Tensor x = of(f16, {1, 2}, {1, -1}), weight = of(f16, {2}, {1, 5});
  const Tensor out = filled(stream, f16, {1, 2}, 0), sum = filled(stream, f16, {1, 2}, 0);
  add_rms_norm(stream, x, weight, out, sum, {.eps = 3, .weight_offset = 1});
  CHECK(out.to_values(stream) == Numbers{1, -3});
  CHECK(sum.to_values(stream) == Numbers{1, -1});
  const Tensor q = filled(stream, i8, {1, 2}, 0), scales = filled(stream, f32, {1, 1}, 0);
  add_rms_norm_quant(stream, x, weight, {q, scales}, sum, {.residual = x});
  CHECK(q.to_values(stream) == Numbers{25, -127});
  CHECK(sum.to_values(stream) == Numbers{2, -2});
}

TEST_CASE_METHOD(Small, "A cache is scaled, and a padded token leaves it alone", "[layers][memcheck]") {
  const Tensor x = of(f16, {2, 1, 2}, {2, 4, 2, 4}), quarter_turn = of(f32, {1, 2}, {0, 1});
  const Tensor positions = of(i32, {2}, {0, 1}), slots = of(i32, {2}, {1, -1});
  const Tensor k = filled(stream, e4m3fn, {2, 1, 2}, 7), v = filled(stream, e4m3fn, {2, 1, 2}, 7);
  const Tensor out = filled(stream, f16, {2, 1, 2}, 0);
  rope_cache(stream, {x, x, x, positions, slots}, quarter_turn, k, v, out, {.k_scale = 2, .v_scale = 4});
  CHECK(k.to_values(stream) == Numbers{7, 7, -2, 1});
  CHECK(v.to_values(stream) == Numbers{7, 7, 0.5, 1});
  CHECK(out.to_values(stream)[0] == -4);
  CHECK(std::isnan(out.to_values(stream)[2]));
}

TEST_CASE_METHOD(Small, "Layers that start early give the bits of those that wait", "[layers][memcheck]") {
  constexpr int m = 2, head = 64, n = 3 * head, slots = 140;
  const auto varied = [&](DType dtype, const Shape& shape, double size) {
    Numbers values(shape.size());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = size * std::sin(static_cast<double>(i * i));
    return of(dtype, shape, values);
  };
  const auto as_rows = [](const Tensor& x) {
    return TensorView(x.device(), x.data(), bf16, {m, x.shape().size() / m});
  };
  Numbers pages(slots);
  std::iota(pages.begin(), pages.end(), 0);
  const Tensor starts = of(i32, {m + 1}, {0, 5, slots}), table = of(i32, {slots}, pages);
  const Tensor positions = of(i32, {m}, {1, 0}), newest = of(i32, {m}, {4, slots - 1});
  const Tensor gains = varied(bf16, {n}, 2), cos_sin = varied(f32, {m, head}, 1);
  const Tensor up = varied(bf16, {n, n}, 0.2), down = varied(bf16, {n, head}, 1);
  const Tensor scratch(stream.device(), i8, {decode_attention_scratch_bytes(1, head)});
  const Config tile = {{"BLOCK_SIZE_M", 16}, {"BLOCK_SIZE_N", 64}, {"BLOCK_SIZE_K", 16}, {"num_stages", 6}};
  const int layers = testing::is_real_gpu(stream.device()) ? 40 : 2;

  const auto result = [&](bool early) {
    const Tensor x = varied(bf16, {m, n}, 1), normed = varied(bf16, {m, n}, 0), sum = varied(bf16, {m, n}, 0);
    const Tensor qkv = varied(bf16, {m, 3, head}, 0), q = varied(bf16, {m, 1, head}, 0),
                 mixed = varied(bf16, q.shape(), 0);
    const Tensor k = varied(bf16, {slots, 1, head}, 1), v = varied(bf16, k.shape(), 1),
                 hidden = varied(bf16, {m, head}, 0);
    const MatmulOptions product{.config = tile, .dependent_launch = early, .constant_weights = early};
    const auto layer = [&] {
      add_rms_norm(stream, x, gains, normed, sum, {.constant_tables = early});
      matmul(stream, normed, up.t(), as_rows(qkv), product);
      rope_cache(stream, {qkv.slice(1, 0, 1), qkv.slice(1, 1, 2), qkv.slice(1, 2, 3), positions, newest},
                 cos_sin, k, v, q, {.constant_tables = early});
      decode_attention(stream, q, {k, v, starts, table}, mixed, scratch,
                       {.config = Config{{"PARTS", 3}}, .constant_tables = early});
      gated_activation(stream, as_rows(mixed), as_rows(q), hidden);
      matmul(stream, hidden, down.t(), x, product);
    };
    stream.synchronize();
    layer();
    Graph::capture(stream, [&] {
      for (int i = 1; i < layers; ++i) layer();
    }).replay(stream);
    return x.to_values(stream);
  };
  const Numbers plain = result(false);
  CHECK(plain.front() != plain.back());
  CHECK(result(true) == plain);
}

TEST_CASE_METHOD(Small, "A router's bias chooses the experts, and does not weigh them", "[layers]") {
  const Tensor logits = of(f32, {1, 4}, {0, 9, 0, 9}), bias = of(f32, {4}, {1, 0, 2, 0});
  const Tensor experts = filled(stream, i32, {1, 2}, 0), weights = filled(stream, f32, {1, 2}, 0);
  route_experts(stream, logits, experts, weights, {.sigmoid = true, .bias = bias, .scale = 3});
  CHECK(experts.to_values(stream) == Numbers{2, 0});
  CHECK_THAT(weights.to_values(stream), Catch::Approx(Numbers{1.5, 1.5}));
  CHECK_THROWS_WITH(route_experts(stream, logits, experts, weights, {.groups = 3}),
                    Contains("3 equal groups"));
  CHECK_THROWS_WITH(route_experts(stream, logits, experts, weights, {.groups = 4}),
                    Contains("only 1 experts"));
}

}  // namespace
}  // namespace tilewright
