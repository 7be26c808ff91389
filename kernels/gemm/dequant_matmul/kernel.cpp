#include "kernels/gemm/dequant_matmul/kernel.h"

#include "kernels/common/integers.h"
#include "kernels/common/launch_options.h"
#include "kernels/common/view_arguments.h"
#include "kernels/gemm/shape.h"

namespace tilewright::kernels {
namespace {

void weight_only_matmul(const MatmulTiling& c, const WeightCoding& coding, bool has_bias, const View& x,
                        const View& codes, const View& group_scales, const View& zeros,
                        const View& channel_scales, const View& bias, const View& out) {
  const PackedView weights{coding, codes, group_scales, zeros};
  const int step = whole_chunks(c.block_k);
  for_each_tile(c, out, [&](const Index& m, const Index& n) {
    const Tile scales = channel_scales.load({n}, {c.block_n});
    const Tile offsets = has_bias ? bias.load({n}, {c.block_n}) : Tile();
    Tile acc = tilewright::zeros({c.block_m, c.block_n}, f32);
    for (const Index& k : steps_of(c, x.extent(1), step))
      acc += dot(x.load({m, k}, {c.block_m, step}), weights.load({}, n, k, c.block_n, step, x.dtype()).t());
    out.store({m, n}, (has_bias ? fma(acc, scales, offsets) : acc * scales).to(out.dtype()));
  });
}

void reorder_columns(const View& x, const View& order, const View& out) {
  constexpr int rows = 4, columns = 256;
  for (const auto& [m, k] : tiles_of(out, {rows, columns}))
    out.store({m, k}, x.load({m, order.load({k}, {columns})}, {rows, columns}));
}

}  // namespace

std::int64_t reordered_bytes(std::int64_t rows, std::int64_t columns) {
  return 2 * rows * round_up(columns, 8);
}

Calls bind_dequant_matmul(const Operands& in, const Knobs& knobs) {
  static const auto matmul = kernel("dequant_matmul", weight_only_matmul);
  static const auto reorder = kernel("reorder_columns", reorder_columns);
  const MatmulTiling tiling = as_struct<MatmulKnobs>(knobs).tiling;
  Calls calls;
  TensorView x = in["x"];
  if (in.is_on("has_order")) {
    const TensorView& room = in["scratch"];
    x = TensorView(room.device(), room.data(), x.dtype(), x.shape(),
                   {reordered_bytes(1, x.shape()[1]) / 2, 1});
    calls.push_back(reorder.bind({}, with_known_width(in["x"]), in["order"], with_known_width(x)));
  }
  // What is absent is never read, so another operand stands in for it.
  const auto matrix = [&](Name name) {
    return as_weights(in, tiling.block_m, with_known_shape(in.find(name).value_or(in["codes"])));
  };
  const auto vector = [&](Name name) {
    return ViewArgument(in.find(name).value_or(in["channel_scales"])).with_constant_extents({0});
  };
  calls.push_back(matmul.bind(
      launch_options(in, knobs), tiling, coding_of(in), in.is_on("has_bias"), with_known_width(x),
      as_weights(in, tiling.block_m, with_known_shape(as_words(in["codes"]))), matrix("group_scales"),
      matrix("zeros"), vector("channel_scales"), vector("bias"), with_known_width(in["out"])));
  return calls;
}

}  // namespace tilewright::kernels
