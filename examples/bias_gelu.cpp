// A kernel of your own: block FP8 matmul, plus a bias, through GELU, in one launch.
//
//   build/bin/bias-gelu [M N K]
//
// It checks the result, and times the kernel beside the library's plain matmul.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <string>
#include <vector>

#include "lesson.h"
#include "tilewright/kernels.h"
#include "tilewright/tilewright.h"

namespace tw = tilewright;

namespace {

using lessons::Input;
using lessons::random_input;

constexpr int block = 128;  // Of the scales, and so of each step.

/// The tanh form of GELU.
tw::Tile gelu(const tw::Tile& x) {
  const tw::Tile half = 0.5 * x;
  return tw::fma(half, tw::fast_tanh(x * tw::fma(x * x, 0.0356774081, 0.7978845608)), half);
}

void matmul_bias_gelu(int block_m, int block_n, const tw::View& a, const tw::View& b, const tw::View& a_scale,
                      const tw::View& b_scale, const tw::View& bias, const tw::View& out) {
  for (const auto& [m, n] : tw::tiles_of(out, {block_m, block_n}, tw::grouped(32))) {
    // Starting the sum from the bias adds it for nothing.
    tw::Tile acc = bias.load({n}, {block_n}).to(tw::f32).broadcast_to({block_m, block_n});
    for (const tw::Index& k : tw::range(0, a.extent(1), block).unroll(4)) {
      const tw::Tile row_scales = a_scale.load({m, k / block}, {block_m, 1});
      const tw::Tile column_scales = b_scale.load({n / block, k / block}, {block_n / block, 1});
      acc += tw::dot(a.load({m, k}, {block_m, block}), b.load({n, k}, {block_n, block}).t()) *
             (row_scales * tw::repeat(column_scales, 0, block).t());
    }
    out.store({m, n}, gelu(acc).to(out.dtype()));
  }
}

/// Replays the graphs in turn, so that both meet the same clocks, and returns each one's median.
std::array<double, 2> median_seconds(const tw::Stream& stream, const std::array<tw::Graph, 2>& graphs) {
  std::array<std::vector<double>, 2> times;
  for (int replay = 0; replay < 2 * 9; ++replay) {
    times[replay % 2].push_back(stream.time([&] { graphs[replay % 2].replay(stream); }));
  }
  for (std::vector<double>& series : times) std::ranges::sort(series);
  return {times[0][4], times[1][4]};
}

int run(const tw::Device& device, std::int64_t m, std::int64_t n, std::int64_t k) {
  const tw::Stream stream(device);
  const std::int64_t groups = (k + block - 1) / block;
  const Input a = random_input(stream, tw::e4m3fn, {m, k}, 1, 448);
  const Input b = random_input(stream, tw::e4m3fn, {n, k}, 2, 448);
  const Input a_scale = random_input(stream, tw::f32, {m, groups}, 3, 1e-2);
  const Input b_scale =
      random_input(stream, tw::f32, {(n + block - 1) / block, groups}, 4, 1e-2 / std::sqrt(k));
  const Input bias = random_input(stream, tw::bf16, {n}, 5);
  const tw::Tensor out(device, tw::bf16, {m, n});

  const auto fused = tw::kernel("matmul_bias_gelu", matmul_bias_gelu);
  const bool roomy = device.properties().target == "sm_90a";
  const auto launch_fused = [&] {
    fused(stream, {.num_warps = 8, .num_stages = roomy ? 3 : 2}, 128, roomy ? 256 : 128,
          tw::ViewArgument(a.tensor).with_constant_extents({1}), b.tensor, a_scale.tensor, b_scale.tensor,
          bias.tensor, tw::ViewArgument(out).with_constant_extents({1}));
  };
  const auto launch_plain = [&] {
    tw::block_fp8_matmul(stream, a.tensor, b.tensor, a_scale.tensor, b_scale.tensor, out);
  };

  launch_fused();
  const std::vector<double> result = out.to_values(stream);
  // Up to about 20,000 elements, by a stride that reaches every row and column.
  for (std::int64_t index = m * n - 1; index >= 0; index -= m * n / 20'011 + 1) {
    const std::int64_t row = index / n;
    const std::int64_t column = index % n;
    double x = bias.values[column];
    for (std::int64_t i = 0; i < k; ++i) {
      x += a.values[row * k + i] * b.values[column * k + i] * a_scale.values[row * groups + i / block] *
           b_scale.values[column / block * groups + i / block];
    }
    const double expected = 0.5 * x * (1 + std::tanh(0.7978845608 * (x + 0.044715 * x * x * x)));
    if (!(std::abs(result[index] - expected) <= 5e-3 * (1 + std::abs(expected)))) {
      std::printf("wrong at row %ld, column %ld: %g, not %g\n", row, column, result[index], expected);
      return 1;
    }
  }

  constexpr int launches = 12;
  const auto graph_of = [&](const auto& launch) {
    return tw::Graph::capture(stream, [&] {
      for (int i = 0; i < launches; ++i) launch();
    });
  };
  const auto [plain, with_gelu] = median_seconds(stream, {graph_of(launch_plain), graph_of(launch_fused)});
  std::printf("%ld x %ld x %ld on %s: right. Plain %.1f us, with bias and GELU %.1f us (%.3f times)\n", m, n,
              k, device.properties().name.c_str(), plain * 1e6 / launches, with_gelu * 1e6 / launches,
              with_gelu / plain);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const tw::Device device = tw::Device::parse("auto");
    if (argc == 4) return run(device, std::stoll(argv[1]), std::stoll(argv[2]), std::stoll(argv[3]));
    if (argc == 1)
      return device == tw::Device::cpu() ? run(device, 256, 512, 512) : run(device, 4096, 7168, 2048);
    std::fputs("usage: bias-gelu [M N K]\n", stderr);
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
