#include "kernels/block_fp8_matmul/host.h"
#include "kernels/block_fp8_matmul/reference.h"
#include "kernels/library.h"
#include "kernels/operands.h"
#include "kernels/shape_workload.h"

namespace tilewright::kernels {
namespace {

class BlockFp8Workload : public ShapeWorkload<MatmulShape> {
 public:
  explicit BlockFp8Workload(const Arguments& arguments)
      : ShapeWorkload({arguments.extent("N"), arguments.extent("K"), arguments.dtype("dtype"),
                       arguments.dtype("out-dtype"), arguments.block_size("block-n"),
                       arguments.block_size("block-k")}),
        scale_layout_(arguments.layout("scale-layout")) {}

  std::vector<tuner::Operand> operands(std::int64_t m) const override {
    // The whole range of e4m3, with scales that keep the sums well within f16.
    const tuner::RandomValues values{0.0625, shape().input == e4m3fnuz ? 240.0 : 448.0};
    const tuner::RandomValues scales{0.001, 0.01, false};
    const auto& [n, k, input, output, block_n, block_k, may_split] = shape();
    return {{"a", input, m, k, values},
            {"b", input, n, k, values},
            {"a_scale", f32, m, ceil_div(k, block_k), scales, scale_layout_},
            {"b_scale", f32, ceil_div(n, block_n), ceil_div(k, block_k), scales},
            {"out", output, m, n}};
  }

  double flops(std::int64_t m) const override {
    return 2 * static_cast<double>(m) * static_cast<double>(shape().n * shape().k);
  }

  void validate(std::span<const TensorView> views) const override { check(views); }

  tuner::Launches bind(const Config& config, std::span<const TensorView> views) const override {
    return check(views).bind(Knobs::from_entry(config));
  }

  tuner::Reference reference(std::span<const tuner::HostMatrix* const> inputs, int /*output*/,
                             const tuner::Sample& sample, DeviceKind device) const override {
    return block_fp8_matmul_reference(inputs, shape().scale_n, shape().scale_k, sample, device);
  }

 private:
  BlockFp8Operands check(std::span<const TensorView> views) const {
    return BlockFp8Operands::check(views[0], views[1], views[2], views[3], views[4], shape().scale_n,
                                   shape().scale_k);
  }

  tuner::Layout scale_layout_;
};

}  // namespace

LibraryKernel describe_block_fp8_matmul() {
  return {"block_fp8_matmul",
          "FP8 activations [M, K] times FP8 weights [N, K], with a scale for each block",
          {{"N", "512", "columns of the output"},
           {"K", "256", "columns of the activations"},
           {"block-n", "128", "weight rows that share a scale"},
           {"block-k", "128", "columns that share a scale"},
           {"dtype", "e4m3fn", "type of the inputs"},
           {"out-dtype", "bf16", "type of the output"},
           {"scale-layout", "row", "of the activations' scales: row or column"}},
          create_workload<BlockFp8Workload>};
}

}  // namespace tilewright::kernels
