// The search space and cost model of a matmul whose weights are converted in registers.
#pragma once

#include "kernels/gemm/shape.h"
#include "kernels/quant/weights/dequantise.h"

namespace tilewright::kernels {

struct DequantShape {
  using Knobs = MatmulKnobs;

  std::int64_t n = 0;
  std::int64_t k = 0;
  WeightCoding coding;

  int stages_that_fit(const DeviceProperties& device, const Knobs& knobs, int resident = 1) const;
  Knobs with_usual_stages(const DeviceProperties& device, Knobs knobs) const;
  std::optional<Knobs> fitted(const DeviceProperties& device, const Knobs& knobs) const;

  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const;
  /// 0 but on Hopper.
  double estimate(const DeviceProperties& device, std::int64_t m, const Knobs& knobs) const;
  std::vector<Knobs> candidates(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> neighbours(const DeviceProperties& device, std::int64_t m, const Knobs& leader) const;
};

}  // namespace tilewright::kernels
