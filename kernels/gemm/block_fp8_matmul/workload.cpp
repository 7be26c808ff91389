#include "kernels/gemm/workload.h"
#include "dsl/operation/operand_checker.h"
#include "kernels/gemm/block_fp8_matmul/host.h"
#include "kernels/gemm/block_fp8_matmul/reference.h"

namespace tilewright::kernels {
namespace {

template <BlockFormat Format>
class BlockWorkload : public MatmulWorkload<BlockOperands> {
 public:
  explicit BlockWorkload(const Arguments& arguments)
      : MatmulWorkload(arguments, {.input = Format == BlockFormat::int8 ? i8 : arguments.dtype("dtype"),
                                   .scale_n = arguments.block_size("block-n"),
                                   .scale_k = arguments.block_size("block-k")}),
        scale_layout_(arguments.layout("scale-layout")) {}

  std::vector<tuner::Operand> operands(std::int64_t m) const override {
    const auto& [n, k, input, output, block_n, block_k, may_split] = shape();
    // The whole range of e4m3 or i8, with scales that keep the sums well within f16.
    const tuner::RandomValues values = input == i8
                                           ? tuner::RandomValues{1, 128}
                                           : tuner::RandomValues{0.0625, input == e4m3fnuz ? 240.0 : 448.0};
    const tuner::RandomValues scales{0.001, 0.01, false};
    return {{"a", input, m, k, values},
            {"b", input, n, k, values},
            {"a_scale", f32, m, ceil_div(k, block_k), scales, scale_layout_},
            {"b_scale", f32, ceil_div(n, block_n), ceil_div(k, block_k), scales},
            {"out", output, m, n}};
  }

  tuner::Reference reference(std::span<const tuner::HostMatrix* const> inputs, int /*output*/,
                             const tuner::Sample& sample, DeviceKind device) const override {
    return block_fp8_matmul_reference(inputs, shape().scale_n, shape().scale_k, sample, device);
  }

 protected:
  BlockOperands check(std::span<const TensorView> views) const override {
    return BlockOperands::check(Format, views[0], views[1], views[2], views[3], views[4], shape().scale_n,
                                shape().scale_k);
  }

 private:
  tuner::Layout scale_layout_;
};

std::vector<Parameter> block_parameters(std::vector<Parameter> own) {
  own.insert(own.end(), {{"block-n", "128", "weight rows that share a scale"},
                         {"block-k", "128", "columns that share a scale"},
                         {"scale-layout", "row", "of the activations' scales: row or column"}});
  return matmul_parameters(std::move(own));
}

}  // namespace

LibraryKernel describe_block_fp8_matmul() {
  return {"block_fp8_matmul", "FP8 activations [M, K] times FP8 weights [N, K], with a scale for each block",
          block_parameters({{"dtype", "e4m3fn", "type of the inputs"}}),
          create_workload<BlockWorkload<BlockFormat::fp8>>};
}

LibraryKernel describe_block_int8_matmul() {
  return {"block_int8_matmul",
          "INT8 activations [M, K] times INT8 weights [N, K], with a scale for each block",
          block_parameters({}), create_workload<BlockWorkload<BlockFormat::int8>>};
}

}  // namespace tilewright::kernels
