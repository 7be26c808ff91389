#include "kernels/gemm/workload.h"
#include "kernels/gemm/matmul/host.h"
#include "kernels/gemm/matmul/reference.h"

namespace tilewright::kernels {
namespace {

class DenseWorkload : public MatmulWorkload<MatmulOperands> {
 public:
  explicit DenseWorkload(const Arguments& arguments)
      : MatmulWorkload(arguments, {.input = arguments.dtype("dtype")}),
        b_layout_(arguments.layout("b-layout")) {}

  std::vector<tuner::Operand> operands(std::int64_t m) const override {
    const tuner::RandomValues values{0.001, 1};
    return {{"a", shape().input, m, shape().k, values},
            {"b", shape().input, shape().k, shape().n, values, b_layout_},
            {"out", shape().output, m, shape().n}};
  }

  tuner::Reference reference(std::span<const tuner::HostMatrix* const> inputs, int /*output*/,
                             const tuner::Sample& sample, DeviceKind /*device*/) const override {
    return matmul_reference(*inputs[0], *inputs[1], sample);
  }

 protected:
  MatmulOperands check(std::span<const TensorView> views) const override {
    return MatmulOperands::check(views[0], views[1], views[2]);
  }

 private:
  tuner::Layout b_layout_;
};

}  // namespace

LibraryKernel describe_matmul() {
  return {"matmul", "16-bit activations [M, K] times 16-bit weights [K, N]",
          matmul_parameters(
              {{"dtype", "bf16", "type of the inputs"},
               {"b-layout", "column", "of the weights: row, or column as a linear layer stores them"}}),
          create_workload<DenseWorkload>};
}

}  // namespace tilewright::kernels
