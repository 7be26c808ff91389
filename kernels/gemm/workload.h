// What the workloads of the dense matmuls share.
#pragma once

#include <vector>

#include "kernels/common/shape_workload.h"
#include "kernels/library/library.h"

namespace tilewright::kernels {

/// --N, --K and --out-dtype, round a kernel's own flags.
inline std::vector<Parameter> matmul_parameters(std::vector<Parameter> own, const char* n = "512",
                                                const char* k = "256", const char* output = "bf16") {
  own.insert(own.begin(), {{"N", n, "columns of the output"}, {"K", k, "columns of the activations"}});
  own.push_back({"out-dtype", output, "type of the output"});
  return own;
}

/// `Operands` has a `shape`, and a method `bind` that takes that shape's knobs.
template <typename Operands, typename T = decltype(Operands::shape)>
class MatmulWorkload : public ShapeWorkload<T> {
 public:
  /// `shape` lacks only what the common flags give.
  MatmulWorkload(const Arguments& arguments, const T& shape)
      : ShapeWorkload<T>(completed(shape, arguments)) {}

  double flops(std::int64_t m) const override {
    return 2 * static_cast<double>(m) * static_cast<double>(this->shape().n * this->shape().k);
  }

  void validate(std::span<const TensorView> views) const override { check(views); }

  tuner::Launches bind(const Config& config, std::span<const TensorView> views) const override {
    return check(views).bind(T::Knobs::from_entry(config));
  }

 protected:
  virtual Operands check(std::span<const TensorView> views) const = 0;
  Traits traits() const override { return check(this->placeholders(1)).traits(); }

 private:
  static T completed(T shape, const Arguments& arguments) {
    shape.n = arguments.extent("N");
    shape.k = arguments.extent("K");
    shape.output = arguments.dtype("out-dtype");
    return shape;
  }
};

}  // namespace tilewright::kernels
