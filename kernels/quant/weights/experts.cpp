// A stack of experts, read one at a time.
#include "kernels/quant/weights/layer_tensors.h"

namespace tilewright::kernels {
namespace {

TensorView expert_of(const TensorView& stack, std::int64_t expert) {
  const TensorView one = stack.slice(0, expert, expert + 1);
  const auto rest = [](const Shape& shape) { return Shape(std::span(shape.begin() + 1, shape.end())); };
  return {one.device(), one.data(), one.dtype(), rest(one.shape()), rest(one.strides())};
}

template <typename T>
void part_alternate(std::vector<T>& values, std::size_t rows) {
  const std::vector<T> old = values;
  for (std::size_t i = 0; i < old.size(); ++i)
    values[(i / rows * rows) + (i % 2 * rows / 2) + (i % rows / 2)] = old[i];
}

}  // namespace

std::vector<CheckpointLayer> read_experts(std::string_view stack, std::string_view method,
                                          const CheckpointTensors& tensors, const PackOptions& options) {
  std::int64_t experts = 1;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.rank() > 0) experts = std::max(experts, tensor.shape()[0]);
  }
  std::vector<CheckpointLayer> layers;
  for (std::int64_t expert = 0; expert < experts; ++expert) {
    CheckpointTensors own;
    for (const auto& [name, tensor] : tensors) {
      if (tensor.shape().size() == 0) continue;
      if (tensor.rank() == 0 || tensor.shape()[0] != experts)
        refuse_layer("{}'s {} is {}, but must have the {} experts as its first axis", stack, name,
                     tensor.shape().to_string(), experts);
      own.emplace(name, expert_of(tensor, expert));
    }
    try {
      layers.push_back(read_checkpoint(method, own, options));
    } catch (const InputError& error) {
      throw InputError(fmt::format("{} (in expert {} of {})", error.what(), expert, stack));
    }
    if (!layers.back().order.empty())
      refuse_layer("{}'s g_idx reorders the groups, which experts cannot do", stack);
    if (layers.back().columns() != layers.front().columns())
      refuse_layer("{}'s weight_shape differs between experts", stack);
  }
  return layers;
}

void part_alternate_rows(CheckpointLayer& layer) {
  const std::size_t rows = layer.rows();
  part_alternate(layer.codes.row_bits, rows);
  part_alternate(layer.scales, rows);
  part_alternate(layer.zeros, rows);
  part_alternate(layer.bias, rows);
}

}  // namespace tilewright::kernels
