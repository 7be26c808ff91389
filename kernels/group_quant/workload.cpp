#include "kernels/group_quant/host.h"
#include "kernels/group_quant/reference.h"
#include "kernels/library.h"
#include "kernels/shape_workload.h"

namespace tilewright::kernels {
namespace {

class GroupQuantWorkload : public ShapeWorkload<GroupQuantShape> {
 public:
  explicit GroupQuantWorkload(const Arguments& arguments)
      : ShapeWorkload({{},
                       arguments.extent("K"),
                       arguments.block_size("group-size"),
                       arguments.dtype("dtype"),
                       arguments.dtype("out-dtype")}),
        scale_layout_(arguments.layout("scale-layout")) {}

  std::vector<tuner::Operand> operands(std::int64_t m) const override {
    const std::int64_t k = shape().k;
    return {{"x", shape().input, m, k, tuner::RandomValues{0.001, 8}},
            {"q", shape().output, m, k},
            {"scales", f32, m, k / shape().group_size, std::nullopt, scale_layout_}};
  }

  /// A comparison and a division for each element.
  double flops(std::int64_t m) const override { return 2 * static_cast<double>(m * shape().k); }

  void validate(std::span<const TensorView> views) const override { check(views); }

  tuner::Launches bind(const Config& config, std::span<const TensorView> views) const override {
    return check(views).bind(Knobs::from_entry(config));
  }

  tuner::Reference reference(std::span<const tuner::HostMatrix* const> inputs, int output,
                             const tuner::Sample& sample, DeviceKind /*device*/) const override {
    auto* compute = output == 0 ? quantised_values_reference : group_scales_reference;
    return compute(*inputs[0], shape().group_size, shape().output, sample);
  }

 protected:
  Traits traits() const override { return check(placeholders(1)).traits(); }

 private:
  GroupQuantOperands check(std::span<const TensorView> views) const {
    return GroupQuantOperands::check(views[0], views[1], views[2], shape().group_size);
  }

  tuner::Layout scale_layout_;
};

}  // namespace

LibraryKernel describe_group_quant() {
  return {"group_quant",
          "activations [M, K] to FP8 or INT8, with a scale for each group of columns",
          {{"K", "1024", "columns of the activations"},
           {"group-size", "128", "columns that share a scale"},
           {"dtype", "bf16", "type of the inputs"},
           {"out-dtype", "e4m3fn", "type of the output"},
           {"scale-layout", "row", "of the activations' scales: row or column"}},
          create_workload<GroupQuantWorkload>};
}

}  // namespace tilewright::kernels
