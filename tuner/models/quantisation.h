// How a checkpoint stores each layer's weights, from its `quantization_config`.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/config/json.h"

namespace tilewright::tuner {

struct WeightFormat {
  enum class Kind : std::uint8_t {
    plain,  ///< 16 bits.
    // Activations are quantised too, and the weights have a scale for each of these.
    block,
    channel,
    tensor,
    weight_only,  ///< As `pack_weights` takes them.
    unknown,
  };

  Kind kind = Kind::plain;
  std::string name = {};  ///< A `--format`: "fp8", "int4" and so on. If unknown, the checkpoint's method.
  std::int64_t block_n = 0;
  std::int64_t block_k = 0;  ///< Or the group, which is 0 for a whole channel.
  bool has_static_input_scale = false;
  bool has_power_of_two_scales = false;
  bool has_zeros = false;
  bool has_order = false;

  bool operator==(const WeightFormat&) const = default;
};

class Quantisation {
 public:
  /// Null for a checkpoint that is not quantised.
  explicit Quantisation(const Json& config);

  /// Of a module such as "mlp.down_proj", in so many layers. There are two if only some are quantised.
  std::vector<WeightFormat> formats_of(const std::string& module, std::int64_t layers) const;

 private:
  WeightFormat format_;
  std::vector<std::string> exempt_;
};

}  // namespace tilewright::tuner
