#pragma once

#include <functional>

#include "tilewright/control.h"

namespace tilewright::kernels {

/// How a matmul is cut up. None of it changes the result by more than rounding.
struct MatmulTiling {
  int block_m = 0;
  int block_n = 0;
  int block_k = 0;
  int group_m = 1;
  int unroll = 1;
  int split_k = 1;
  /// Neighbouring tiles along M, or along N, that run side by side and share the other operand.
  int cluster_m = 1;
  int cluster_n = 1;
  int last_wave_split = 1;

  /// The multiprocessors that one program takes.
  int blocks() const { return split_k * cluster_m * cluster_n; }
  bool operator==(const MatmulTiling&) const = default;
};

/// The steps of one tile along K.
Range steps_of(const MatmulTiling& c, const Index& depth, int step);

/// Traces `body` for the corner of each tile of `out`. In a cluster, the last ones may lie beyond its edge.
void for_each_tile(const MatmulTiling& c, const View& out,
                   const std::function<void(const Index& m, const Index& n)>& body);

}  // namespace tilewright::kernels
