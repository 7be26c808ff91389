#include "kernels/library.h"
#include "kernels/matmul/host.h"
#include "kernels/matmul/reference.h"
#include "kernels/shape_workload.h"

namespace tilewright::kernels {
namespace {

class MatmulWorkload : public ShapeWorkload<MatmulShape> {
 public:
  explicit MatmulWorkload(const Arguments& arguments)
      : ShapeWorkload({arguments.extent("N"), arguments.extent("K"), arguments.dtype("dtype"),
                       arguments.dtype("out-dtype")}),
        b_layout_(arguments.layout("b-layout")) {}

  std::vector<tuner::Operand> operands(std::int64_t m) const override {
    const tuner::RandomValues values{0.001, 1};
    return {{"a", shape().input, m, shape().k, values},
            {"b", shape().input, shape().k, shape().n, values, b_layout_},
            {"out", shape().output, m, shape().n}};
  }

  double flops(std::int64_t m) const override {
    return 2 * static_cast<double>(m) * static_cast<double>(shape().n * shape().k);
  }

  void validate(std::span<const TensorView> views) const override { check(views); }

  tuner::Launches bind(const Config& config, std::span<const TensorView> views) const override {
    return check(views).bind(Knobs::from_entry(config));
  }

  tuner::Reference reference(std::span<const tuner::HostMatrix* const> inputs, int /*output*/,
                             const tuner::Sample& sample, DeviceKind /*device*/) const override {
    return matmul_reference(*inputs[0], *inputs[1], sample);
  }

 private:
  static MatmulOperands check(std::span<const TensorView> views) {
    return MatmulOperands::check(views[0], views[1], views[2]);
  }

  tuner::Layout b_layout_;
};

}  // namespace

LibraryKernel describe_matmul() {
  return {"matmul",
          "16-bit activations [M, K] times 16-bit weights [K, N]",
          {{"N", "512", "columns of the output"},
           {"K", "256", "columns of the activations"},
           {"dtype", "bf16", "type of the inputs"},
           {"out-dtype", "bf16", "type of the output"},
           {"b-layout", "column", "of the weights: row, or column as a linear layer stores them"}},
          create_workload<MatmulWorkload>};
}

}  // namespace tilewright::kernels
