#include "kernels/quant/weights/layer_tensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace tilewright::kernels {
namespace {

constexpr std::int64_t most_extent = 1 << 24;

/// They quantise activations, which stay at 16 bits here.
constexpr auto of_activations =
    std::to_array<std::string_view>({"input_scale", "input_global_scale", "input_zero_point", "output_scale",
                                     "q_scale", "k_scale", "v_scale"});

}  // namespace

bool LayerTensors::has(const std::string& name) const {
  return tensors_.contains(name) && tensors_.at(name).shape().size() > 0;
}

TensorView LayerTensors::take(const std::string& name, int rank, std::initializer_list<DType> types) {
  if (!has(name)) {
    std::vector<std::string_view> names;
    for (const auto& [other, tensor] : tensors_) names.emplace_back(other);
    refuse_layer(
        "{} is missing or empty, and {} needs it. The tensors are [{}], and their names must have no prefix.",
        name, method_, fmt::join(names, ", "));
  }
  const TensorView& tensor = tensors_.at(name);
  if (tensor.device() != Device::cpu() || tensor.data() == nullptr)
    refuse_layer("{} is not in the host's memory. Copy it there.", name);
  const std::vector<DType> allowed = types.size() > 0 ? std::vector(types) : std::vector{f16, bf16, f32};
  if (std::ranges::count(allowed, tensor.dtype()) == 0) {
    std::vector<std::string_view> names(allowed.size());
    std::ranges::transform(allowed, names.begin(), [](DType dtype) { return name_of(dtype); });
    refuse_layer("{} is {}, but {} has it as {}", name, name_of(tensor.dtype()), method_,
                 fmt::join(names, " or "));
  }
  if (rank >= 0 && tensor.rank() != rank) {
    refuse_layer("{} is {}, but {} has it with {} axes. Pack one layer, or one expert, at a time.", name,
                 tensor.shape().to_string(), method_, rank);
  }
  if (std::ranges::any_of(tensor.shape(), [](std::int64_t extent) { return extent > most_extent; }))
    refuse_layer("{} is {}, and the limit for an extent is {}", name, tensor.shape().to_string(),
                 most_extent);
  taken_.insert(name);
  return is_packed(tensor.dtype()) ? tensor.bitcast(u8) : tensor;
}

std::vector<double> LayerTensors::values(const std::string& name, const TensorView& tensor) {
  std::vector<double> all(tensor.shape().size());
  const auto* data = static_cast<const std::byte*>(tensor.data());
  for (std::int64_t i = 0; i < std::ssize(all); ++i) {
    std::int64_t offset = 0, rest = i;
    for (int axis = tensor.rank() - 1; axis >= 0; rest /= tensor.shape()[axis--])
      offset += rest % tensor.shape()[axis] * tensor.strides()[axis];
    all[i] = load_element(tensor.dtype(), data + (offset * size_in_bytes(tensor.dtype())));
    if (!std::isfinite(all[i]))
      refuse_layer("element {} of {} is {}, so the checkpoint is damaged", i, name, all[i]);
  }
  return all;
}

void LayerTensors::require_shape(const std::string& name, const Shape& shape, std::string_view reason) const {
  if (const Shape& given = tensors_.at(name).shape(); given != shape)
    refuse_layer("{} is {}, but must be {}, {}", name, given.to_string(), shape.to_string(), reason);
}

void LayerTensors::require_all_taken() const {
  for (const auto& [name, tensor] : tensors_) {
    if (has(name) && !taken_.contains(name) && std::ranges::count(of_activations, name) == 0)
      refuse_layer("{} is not supported in such a {} layer. Leave it out only if it changes no weight.", name,
                   method_);
  }
}

}  // namespace tilewright::kernels
