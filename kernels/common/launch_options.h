#pragma once

#include "tilewright/operation.h"

namespace tilewright::kernels {

/// For a layer's chain of dependent launches, which one plain launch would break.
inline LaunchOptions chained(const Knobs& knobs, bool early_dependents = false) {
  LaunchOptions options = knobs.launch_options();
  options.dependent_launch = true;
  options.early_dependents = early_dependents;
  return options;
}

/// For a matmul that has the host options `dependent_launch` and `constant_weights`.
inline LaunchOptions launch_options(const Sizes& sizes, const Knobs& knobs) {
  return sizes.is_on("dependent_launch") ? chained(knobs, sizes.is_on("constant_weights"))
                                         : knobs.launch_options();
}

inline bool fetches_early(const Sizes& sizes) {
  return sizes.is_on("constant_weights") && sizes.is_on("dependent_launch");
}

/// One row of tiles reads its weights once. They should not push the small kernels' code and tables out of
/// the cache.
inline ViewArgument as_weights(const Sizes& sizes, int block_m, const ViewArgument& view) {
  if (!fetches_early(sizes)) return view;
  return (sizes.batch() <= block_m ? view.with_streamed_contents() : view).with_constant_contents();
}

/// For an operation that has the host option `constant_tables`.
inline ViewArgument as_table(const Sizes& sizes, const ViewArgument& view) {
  return sizes.is_on("constant_tables") ? view.with_constant_contents() : view;
}

}  // namespace tilewright::kernels
