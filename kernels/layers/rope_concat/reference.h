#pragma once

#include "tuner/workload.h"

namespace tilewright::kernels {

/// The queries or the keys. In each matrix a row is a token, with its heads side by side.
struct RopeInputs {
  const tuner::HostMatrix& positions;
  const tuner::HostMatrix& cos_sin;
  const tuner::HostMatrix& nope;
  const tuner::HostMatrix& pe;
};

tuner::Reference rope_concat_reference(const RopeInputs& inputs, std::int64_t nope_width, bool interleaved,
                                       const tuner::Sample& sample);

}  // namespace tilewright::kernels
