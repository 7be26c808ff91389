#pragma once

#include "tilewright/operation.h"

namespace tilewright::kernels {

/// For a layer's chain of dependent launches, which one plain launch would break.
inline LaunchOptions chained(const Knobs& knobs) {
  LaunchOptions options = knobs.launch_options();
  options.dependent_launch = true;
  return options;
}

}  // namespace tilewright::kernels
