// The tensors of one layer, read with messages that name them.
#pragma once

#include <fmt/format.h>

#include <set>

#include "kernels/quant/weights/checkpoint.h"
#include "tilewright/error.h"

namespace tilewright::kernels {

template <typename... Arguments>
[[noreturn]] void refuse_layer(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw InputError("pack_weights: " + fmt::format(message, std::forward<Arguments>(arguments)...));
}

class LayerTensors {
 public:
  LayerTensors(std::string_view method, const CheckpointTensors& tensors)
      : method_(method), tensors_(tensors) {}

  /// An empty one counts as absent.
  bool has(const std::string& name) const;
  /// With no `types`, any float of 16 or 32 bits. `rank` is -1 for any.
  TensorView take(const std::string& name, int rank, std::initializer_list<DType> types = {});
  /// Row by row. They must be finite.
  static std::vector<double> values(const std::string& name, const TensorView& tensor);
  void require_shape(const std::string& name, const Shape& shape, std::string_view reason) const;
  /// A tensor that was never taken may change what the weights mean.
  void require_all_taken() const;

 private:
  std::string_view method_;
  const CheckpointTensors& tensors_;
  std::set<std::string> taken_;
};

}  // namespace tilewright::kernels
