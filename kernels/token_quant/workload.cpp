#include "kernels/group_quant/reference.h"
#include "kernels/library.h"
#include "kernels/shape_workload.h"
#include "kernels/token_quant/host.h"
#include "kernels/token_quant/reference.h"

namespace tilewright::kernels {
namespace {

class TokenQuantWorkload : public ShapeWorkload<TokenQuantShape> {
 public:
  explicit TokenQuantWorkload(const Arguments& arguments)
      : ShapeWorkload({.k = arguments.extent("K"),
                       .input = arguments.dtype("dtype"),
                       .output = arguments.dtype("out-dtype")}) {}

  std::vector<tuner::Operand> operands(std::int64_t m) const override {
    return {{"x", shape().input, m, shape().k, tuner::RandomValues{0.001, 8}},
            {"q", shape().output, m, shape().k},
            {"scales", f32, m, 1}};
  }

  /// A comparison and a multiplication for each element.
  double flops(std::int64_t m) const override { return 2 * static_cast<double>(m * shape().k); }

  void validate(std::span<const TensorView> views) const override { check(views); }

  tuner::Launches bind(const Config& config, std::span<const TensorView> views) const override {
    return check(views).bind(Knobs::from_entry(config));
  }

  tuner::Reference reference(std::span<const tuner::HostMatrix* const> inputs, int output,
                             const tuner::Sample& sample, DeviceKind /*device*/) const override {
    if (output == 0 && shape().output == i8) return token_int8_reference(*inputs[0], sample);
    auto* compute = output == 0 ? quantised_values_reference : group_scales_reference;
    return compute(*inputs[0], static_cast<int>(shape().k), shape().output, sample);
  }

 protected:
  Traits traits() const override { return {}; }

 private:
  static TokenQuantOperands check(std::span<const TensorView> views) {
    return TokenQuantOperands::check(views[0], views[1], views[2]);
  }
};

}  // namespace

LibraryKernel describe_token_quant() {
  return {"token_quant",
          "activations [M, K] to INT8 or FP8, with a scale for each row",
          {{"K", "1024", "columns of the activations"},
           {"dtype", "bf16", "type of the inputs"},
           {"out-dtype", "i8", "type of the output"}},
          create_workload<TokenQuantWorkload>};
}

}  // namespace tilewright::kernels
