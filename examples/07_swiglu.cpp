// Lesson 7: an operation of your own, which the command tunes and PyTorch calls. See docs/operations.md.
#include "tilewright/operation.h"

namespace tw = tilewright;

/// out = silu(x w[0]^T) * (x w[1]^T). The two products share each tile of x, and neither reaches memory.
static void dual_gemm(const tw::Knobs& c, const tw::View& x, const tw::View& w, const tw::View& out) {
  const int rows = c["rows"], columns = c["columns"], depth = c["depth"], cluster = c["cluster"];
  for (const auto& [top, n] : tw::tiles_of(out, {std::int64_t{rows} * cluster, columns}, tw::grouped(8))) {
    for (const tw::Index& block : tw::side_by_side(cluster)) {  // A cluster fetches its weights once.
      const tw::Index m = top + block * rows;
      tw::Tile gate = tw::zeros({rows, columns}, tw::f32), up = gate;
      for (const tw::Index& k : tw::range(0, x.extent(1), depth)) {
        const tw::Tile a = x.load({m, k}, {rows, depth});  // Loads with no dot between them share a ring.
        const tw::Tile g = w.load({0, n, k}, {columns, depth}), u = w.load({1, n, k}, {columns, depth});
        gate += tw::dot(a, g.t());
        up += tw::dot(a, u.t());
      }
      out.store({m, n}, (gate * (0.5 + 0.5 * tw::fast_tanh(0.5 * gate)) * up).to(out.dtype()));
    }
  }
}

static tw::Call bind(const tw::Operands& operands, const tw::Knobs& c) {
  static const auto kernel = tw::kernel("swiglu", dual_gemm);
  return kernel.bind(c.launch_options(), c, operands["x"], operands["w"], operands["out"]);
}

static bool allows(const tw::Sizes& sizes, const tw::Knobs& c, const tw::DeviceProperties& device) {
  const auto rows = c["rows"], m = static_cast<int>(std::clamp<std::int64_t>(sizes.size("M"), 16, 256));
  const tw::DotLoop loop = {rows, c["columns"], 2 * c["depth"], c["num_warps"], /*dots=*/2};
  const bool fits = device.kind != tw::DeviceKind::cuda || c["num_stages"] <= loop.stages_that_fit(device);
  return fits && m <= 2 * rows && rows * c["cluster"] < 2 * m && c["num_warps"] == (rows < 128 ? 4 : 8);
}

const tw::Operation swiglu({
    .name = "swiglu",
    .operands = {tw::input("x", {"M", "K"}, {tw::bf16, tw::f16}),
                 tw::input("w", {2, "N", "K"}, tw::like("x")), tw::output("out", {"M", "N"}, tw::like("x"))},
    .knobs = {{"rows", {128, 64, 32, 16}},
              {"columns", {128, 112, 64}},
              {"depth", {64, 128}},
              {"cluster", {1, 2}},
              {"num_warps", {4, 8}},
              {"num_stages", {4, 3, 5, 8, 2}}},
    .bind = bind,
    .flops = "4 * M * N * K",
    .allows = allows,
});
TILEWRIGHT_EXPORT(swiglu);
