#pragma once

#include "tilewright/operation.h"

namespace tilewright::kernels {

/// For a layer's chain of dependent launches, which one plain launch would break.
inline LaunchOptions chained(const Knobs& knobs) {
  LaunchOptions options = knobs.launch_options();
  options.dependent_launch = true;
  return options;
}

/// For a matmul that has the host options `dependent_launch` and `constant_weights`.
inline LaunchOptions launch_options(const Sizes& sizes, const Knobs& knobs) {
  return sizes.is_on("dependent_launch") ? chained(knobs) : knobs.launch_options();
}

inline ViewArgument as_weights(const Sizes& sizes, const ViewArgument& view) {
  return sizes.is_on("constant_weights") ? view.with_constant_contents() : view;
}

}  // namespace tilewright::kernels
