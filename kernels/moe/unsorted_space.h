// The tiles that are worth trying for a layer that is not sorted. Each list has the likeliest first.
#pragma once

#include <vector>

#include "kernels/moe/shape.h"

namespace tilewright::kernels {

class UnsortedPlanner {
 public:
  UnsortedPlanner(const MoeShape& shape, const DeviceProperties& device, std::int64_t m)
      : shape_(shape), device_(device), m_(m) {}

  /// Whether the tuner should try it at all.
  bool is_plausible() const;
  /// Whether it is expected to beat sorting.
  bool is_likely() const;

  std::vector<MatmulKnobs> up_tiles() const;
  std::vector<MatmulKnobs> down_tiles() const;

 private:
  std::int64_t up_tile_count(int width) const;
  int split_for(std::int64_t tiles, int blocks_a_processor, std::int64_t most) const;
  void add(std::vector<MatmulKnobs>& tiles, const MatmulTiling& tiling, int ring_kilobytes, bool is_up) const;

  const MoeShape& shape_;
  const DeviceProperties& device_;
  std::int64_t m_;
};

}  // namespace tilewright::kernels
