#include "kernels/gemm/workload.h"
#include "kernels/common/workload_operands.h"
#include "kernels/gemm/int8_scaled_matmul/host.h"
#include "kernels/gemm/int8_scaled_matmul/reference.h"

namespace tilewright::kernels {
namespace {

class Int8ScaledWorkload : public MatmulWorkload<Int8ScaledOperands> {
 public:
  explicit Int8ScaledWorkload(const Arguments& arguments)
      : MatmulWorkload(arguments, {.input = i8}), has_bias_(arguments.is_on("bias")) {}

  std::vector<tuner::Operand> operands(std::int64_t m) const override {
    const tuner::RandomValues values{1, 128};
    const tuner::RandomValues scales{0.001, 0.01, false};
    std::vector<tuner::Operand> all = {{"a", i8, m, shape().k, values},
                                       {"b", i8, shape().n, shape().k, values},
                                       {"a_scale", f32, 1, m, scales},
                                       {"b_scale", f32, 1, shape().n, scales}};
    if (has_bias_) all.push_back({"bias", shape().output, 1, shape().n, tuner::RandomValues{0.1, 4}});
    all.push_back({"out", shape().output, m, shape().n});
    return all;
  }

  tuner::Reference reference(std::span<const tuner::HostMatrix* const> inputs, int /*output*/,
                             const tuner::Sample& sample, DeviceKind /*device*/) const override {
    return int8_scaled_matmul_reference(inputs, sample);
  }

 protected:
  Int8ScaledOperands check(std::span<const TensorView> views) const override {
    return Int8ScaledOperands::check(views[0], views[1], only_row(views[2]), only_row(views[3]),
                                     has_bias_ ? std::optional(only_row(views[4])) : std::nullopt,
                                     views.back());
  }

 private:
  bool has_bias_;
};

}  // namespace

LibraryKernel describe_int8_scaled_matmul() {
  return {"int8_scaled_matmul",
          "INT8 activations [M, K] times INT8 weights [N, K], with a scale for each row of both",
          matmul_parameters({{"bias", "0", "1 to add a bias"}}), create_workload<Int8ScaledWorkload>};
}

}  // namespace tilewright::kernels
