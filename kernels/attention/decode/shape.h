// The search space and default choice of decode attention.
#pragma once

#include <vector>

#include "kernels/attention/decode/kernel.h"

namespace tilewright::kernels {

/// The host does not know the requests' lengths, so only the number of queries, `m`, chooses among a shape's
/// configs.
struct AttentionShape {
  using Knobs = AttentionKnobs;

  std::int64_t heads = 0;  ///< Of all the queries of a request.
  std::int64_t kv_heads = 0;
  std::int64_t key_size = 0;
  std::int64_t value_size = 0;
  bool values_in_keys = false;
  bool is_fp8 = false;
  int queries = 1;

  Knobs with_usual_stages(const DeviceProperties& device, Knobs knobs) const;
  std::optional<Knobs> fitted(const DeviceProperties& device, const Knobs& knobs) const;
  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> candidates(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> neighbours(const DeviceProperties& device, std::int64_t m, const Knobs& leader) const;

 private:
  /// With this many programs on each processor. 0 if there is no room for even one.
  int stages_that_fit(const DeviceProperties& device, const Knobs& knobs, int resident) const;
  /// The knobs that go with a tile. Their stages are 0 if it does not fit.
  Knobs for_tile(const DeviceProperties& device, std::int64_t m, int block_h, int block_n,
                 int resident) const;
  int widest_block_h(const DeviceProperties& device) const;
};

}  // namespace tilewright::kernels
