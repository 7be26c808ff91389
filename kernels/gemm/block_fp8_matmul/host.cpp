#include "kernels/gemm/block_fp8_matmul/host.h"

#include <fmt/format.h>

#include "dsl/operation/operand_checker.h"
#include "kernels/common/choice.h"
#include "kernels/gemm/block_fp8_matmul/kernel.h"
#include "kernels/library/operations.h"
#include "kernels/quant/fp8.h"
#include "kernels/quant/group_quant/kernel.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace kernels {

namespace {

OperandChecker checker_for(bool is_int8) {
  return OperandChecker(is_int8 ? "block_int8_matmul" : "block_fp8_matmul");
}

LaunchOptions dependent_if(const BlockFp8MatmulOptions& options, LaunchOptions launch) {
  launch.dependent_launch = options.dependent_launch;
  return launch;
}

/// Each program of the fused kernel quantises its rows for itself, which pays only if that is little work.
bool is_worth_fusing(const MatmulShape& shape, const MatmulTiling& tiling, std::int64_t m) {
  constexpr std::int64_t most_elements = 2048;
  const std::int64_t steps = ceil_div(ceil_div(shape.k, shape.scale_k), tiling.split_k);
  return tiling.block_k == shape.scale_k && m <= tiling.block_m &&
         tiling.block_m * steps * shape.scale_k <= most_elements;
}

}  // namespace

BlockOperands BlockOperands::check(BlockFormat format, const TensorView& a, const TensorView& b,
                                   const TensorView& a_scale, const TensorView& b_scale,
                                   const TensorView& out, int block_n, int block_k) {
  const OperandChecker checker = checker_for(format == BlockFormat::int8);
  const std::initializer_list<DType> integers = {i8};
  const std::initializer_list<DType> types = format == BlockFormat::int8 ? integers : fp8_types;
  checker.require_positive("block_n", block_n);
  checker.require_positive("block_k", block_k);
  BlockOperands checked{checker.batch("a", a, types), checker.matrix("b", b, types),
                        checker.batch("a_scale", a_scale, {f32}), checker.matrix("b_scale", b_scale, {f32}),
                        checker.batch("out", out, {f16, bf16, f32})};
  if (is_fnuz(a.dtype()) != is_fnuz(b.dtype())) {
    checker.fail(
        fmt::format("a is {} and b is {}, in which the same bits mean different numbers. Convert e4m3fn "
                    "weights and their scales with convert_to_fnuz, or quantise a to the format of b.",
                    name_of(a.dtype()), name_of(b.dtype())));
  }
  const std::int64_t m = checked.a.shape()[0];
  const std::int64_t k = checked.a.shape()[1];
  const std::int64_t n = checked.out.shape()[1];
  checker.require_shape("out", checked.out, "[M, N]", m, n);
  checker.require_shape("b", b, "[N, K]", n, k);
  checker.require_shape("a_scale", checked.a_scale, "[M, ceil(K / block_k)]", m, ceil_div(k, block_k));
  checker.require_shape("b_scale", b_scale, "[ceil(N / block_n), ceil(K / block_k)]", ceil_div(n, block_n),
                        ceil_div(k, block_k));
  checker.require_same_order("a", a, {{"a_scale", a_scale}, {"out", out}});
  checker.require_distinct_elements("out", checked.out);
  checked.shape = {n, k, a.dtype(), out.dtype(), block_n, block_k};
  return checked;
}

BlockWeights BlockOperands::weights(const BlockFp8MatmulOptions& options) const {
  return {b, b_scale, shape.scale_n, shape.scale_k, options.constant_weights};
}

Call BlockOperands::bind(const MatmulKnobs& knobs, const BlockFp8MatmulOptions& options) const {
  return bind_block_fp8_matmul(knobs.tiling, dependent_if(options, knobs.launch_options()), a, a_scale,
                               weights(options), out);
}

MatmulKnobs BlockOperands::choose(Device device, const BlockFp8MatmulOptions& options) const {
  const std::int64_t m = a.shape()[0];
  const MatmulKnobs usual = choose_knobs(shape, traits(), device, m, options.config);
  if (!options.batch_invariant || shape.keeps_order_of_sums(device.properties(), usual)) return usual;
  MatmulShape whole = shape;
  whole.may_split = false;
  const MatmulKnobs modelled = model_choice(whole, device, m);
  if (!options.config) return modelled;
  const MatmulKnobs given = whole.overridden(device.properties(), modelled, *options.config);
  if (!shape.keeps_order_of_sums(device.properties(), given)) {
    checker_for(shape.input == i8)
        .fail(
            "batch_invariant fixes the order of the sums, which this config changes. Leave out split_k, "
            "BLOCK_SIZE_K and any num_warps under 4.");
  }
  return given;
}

void BlockOperands::launch(const Stream& stream, const BlockFp8MatmulOptions& options) const {
  const MatmulKnobs knobs = choose(stream.device(), options);
  if (out.shape().size() != 0) bind(knobs, options).launch(stream);
}

}  // namespace kernels

void block_fp8_matmul(const Stream& stream, const TensorView& a, const TensorView& b,
                      const TensorView& a_scale, const TensorView& b_scale, const TensorView& out,
                      const BlockFp8MatmulOptions& options) {
  kernels::BlockOperands::check(kernels::BlockFormat::fp8, a, b, a_scale, b_scale, out, options.block_n,
                                options.block_k)
      .launch(stream, options);
}

void block_int8_matmul(const Stream& stream, const TensorView& a, const TensorView& b,
                       const TensorView& a_scale, const TensorView& b_scale, const TensorView& out,
                       const BlockInt8MatmulOptions& options) {
  kernels::BlockOperands::check(kernels::BlockFormat::int8, a, b, a_scale, b_scale, out, options.block_n,
                                options.block_k)
      .launch(stream, options);
}

void block_fp8_linear(const Stream& stream, const TensorView& x, const TensorView& b,
                      const TensorView& b_scale, const TensorView& out, const QuantScratch& scratch,
                      const BlockFp8MatmulOptions& options) {
  using namespace kernels;
  const Operands quant = group_quant_operation().check(
      std::array{x, scratch.q, scratch.scales},
      std::array{OptionValue{"group_size", static_cast<double>(options.block_k)}});
  const auto matmul = BlockOperands::check(BlockFormat::fp8, scratch.q, b, scratch.scales, b_scale, out,
                                           options.block_n, options.block_k);
  for (const TensorView* room : {&scratch.q, &scratch.scales})
    OperandChecker("block_fp8_linear").require_outside(*room, {{"b", b}, {"b_scale", b_scale}});
  const std::int64_t m = quant["x"].shape()[0];
  const MatmulKnobs knobs = matmul.choose(stream.device(), options);
  if (out.shape().size() == 0) return;
  if (is_worth_fusing(matmul.shape, knobs.tiling, m)) {
    bind_block_fp8_linear(knobs.tiling, dependent_if(options, knobs.launch_options()), quant["x"],
                          scratch.q.dtype(), matmul.weights(options), matmul.out)
        .launch(stream);
    return;
  }
  // Both are bound first, so that a refusal leaves the scratch as it was.
  const Knobs rows = group_quant_operation().choose(stream.device(), quant);
  const Call first = bind_group_quant(rows["BLOCK_SIZE_M"], dependent_if(options, rows.launch_options()),
                                      options.block_k, quant["x"], quant["q"], quant["scales"]);
  const Call second = matmul.bind(knobs, options);
  first.launch(stream);
  second.launch(stream);
}

}  // namespace tilewright
