#include "kernels/gemm/workload.h"
#include "kernels/gemm/router_gemm/host.h"
#include "kernels/gemm/router_gemm/reference.h"

namespace tilewright::kernels {
namespace {

class RouterWorkload : public MatmulWorkload<RouterOperands> {
 public:
  explicit RouterWorkload(const Arguments& arguments)
      : MatmulWorkload(arguments,
                       {.input = arguments.dtype("dtype"), .is_atomic = arguments.is_on("atomic")}) {}

  std::vector<tuner::Operand> operands(std::int64_t m) const override {
    const tuner::RandomValues values{0.001, 1};
    tuner::Operand out{.name = "out", .dtype = shape().output, .rows = m, .columns = shape().n};
    if (shape().is_atomic) {
      out.values = values;
      out.in_place = true;
    }
    return {{"x", shape().input, m, shape().k, values},
            {"weight", shape().input, shape().n, shape().k, values},
            out};
  }

  tuner::Reference reference(std::span<const tuner::HostMatrix* const> inputs, int /*output*/,
                             const tuner::Sample& sample, DeviceKind /*device*/) const override {
    return router_gemm_reference(inputs, sample);
  }

 protected:
  RouterOperands check(std::span<const TensorView> views) const override {
    return RouterOperands::check(views[0], views[1], views[2], shape().is_atomic);
  }
};

}  // namespace

LibraryKernel describe_router_gemm() {
  return {"router_gemm",
          "16-bit activations [M, K] times a router's weights [N, K], for a small N and a long K",
          matmul_parameters({{"dtype", "bf16", "type of the inputs"},
                             {"atomic", "0", "1 to add the parts of K to the output atomically"}},
                            "256", "7168", "f32"),
          create_workload<RouterWorkload>};
}

}  // namespace tilewright::kernels
