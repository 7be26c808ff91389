// `pack_weights`, whose results go to Python as DLPack capsules.
#include "binding.h"
#include "tilewright/quantized.h"

namespace tilewright::python {
namespace {

nb::ndarray<> on_host(const Tensor& tensor) {
  const nb::capsule owner(new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return {tensor.data(), shape.size(), shape.data(), owner, nullptr, dlpack_type(tensor.dtype())};
}

using Tensors = std::map<std::string, Array>;

CheckpointTensors views_of(Arrays& arrays, const Tensors& tensors) {
  CheckpointTensors views;
  for (const auto& [name, array] : tensors) views.emplace(name, arrays.input(name.c_str(), array));
  return views;
}

/// `prefix` starts the names of the optional operands.
void add_arguments(nb::dict& arguments, const PackedWeights& packed, const char* codes,
                   const char* channel_scales, const std::string& prefix) {
  arguments["format"] = std::string(name_of(packed.format));
  arguments["group_size"] = packed.group_size;
  arguments[codes] = on_host(packed.codes);
  arguments[channel_scales] = on_host(packed.channel_scales);
  for (const auto& [name, tensor] :
       {std::pair("group_scales", packed.group_scales), std::pair("zeros", packed.zeros),
        std::pair("order", packed.order), std::pair("bias", packed.bias)}) {
    if (tensor) arguments[(prefix + name).c_str()] = on_host(*tensor);
  }
}

nb::dict pack_layer(const std::string& method, const Tensors& tensors, const std::string& dtype,
                    int group_size, int block_n) {
  Arrays arrays(Caller::torch_module, std::nullopt);
  const CheckpointTensors views = views_of(arrays, tensors);
  const PackedWeights packed = [&] {
    const nb::gil_scoped_release unlocked;
    return pack_weights(Stream(Device::cpu()), method, views, {parse_dtype(dtype), group_size, block_n});
  }();
  nb::dict arguments;
  add_arguments(arguments, packed, "codes", "channel_scales", "");
  arguments["columns"] = packed.columns;
  return arguments;
}

nb::dict pack_stacks(const std::string& method, const Tensors& w1, const Tensors& w2,
                     const std::string& dtype, int group_size, int block_n) {
  Arrays arrays(Caller::torch_module, std::nullopt);
  const CheckpointTensors up = views_of(arrays, w1), down = views_of(arrays, w2);
  const PackedExperts packed = [&] {
    const nb::gil_scoped_release unlocked;
    return pack_experts(Stream(Device::cpu()), method, up, down, {parse_dtype(dtype), group_size, block_n});
  }();
  nb::dict arguments;
  add_arguments(arguments, packed.w1, "w1", "w1_scale", "w1_");
  add_arguments(arguments, packed.w2, "w2", "w2_scale", "w2_");
  return arguments;
}

}  // namespace

void add_packing(nb::module_& module) {
  module.def("pack_weights", pack_layer);
  module.def("pack_experts", pack_stacks);
}

}  // namespace tilewright::python
