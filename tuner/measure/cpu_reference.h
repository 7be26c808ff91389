// For a workload with no reference: what its default config computes on the CPU, whose back end shares no
// layouts, staging or instructions with the GPUs'.
#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include "tuner/measure/host_matrix.h"

namespace tilewright::tuner {

class Workload;

/// May be called from several threads at once. It keeps the outputs of the latest batch size.
class CpuReference {
 public:
  Reference compute(const Workload& workload, std::int64_t m, int output, const Sample& sample);

 private:
  struct Output {
    HostMatrix matrix;
    double usual_magnitude = 0;
  };
  void run(const Workload& workload, std::int64_t m);

  std::mutex mutex_;
  std::int64_t m_ = -1;
  std::vector<Output> outputs_;
};

}  // namespace tilewright::tuner
