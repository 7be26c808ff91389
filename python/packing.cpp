// `pack_weights`, whose results go to Python as DLPack capsules.
#include "binding.h"
#include "dlpack.h"
#include "tilewright/quantized.h"

namespace tilewright::python {
namespace {

using Named = std::map<std::string, Object>;

CheckpointTensors views_of(Arrays& arrays, const Named& tensors) {
  CheckpointTensors views;
  for (const auto& [name, array] : tensors) views.emplace(name, arrays.input(name.c_str(), array));
  return views;
}

/// `prefix` starts the names of the optional operands.
void add_arguments(Named& arguments, const PackedWeights& packed, const char* codes,
                   const char* channel_scales, const std::string& prefix) {
  arguments["format"] = to_python(name_of(packed.format));
  arguments["group_size"] = to_python(packed.group_size);
  arguments[codes] = dlpack::capsule_of(packed.codes);
  arguments[channel_scales] = dlpack::capsule_of(packed.channel_scales);
  for (const auto& [name, tensor] :
       {std::pair("group_scales", packed.group_scales), std::pair("zeros", packed.zeros),
        std::pair("order", packed.order), std::pair("bias", packed.bias)}) {
    if (tensor) arguments[prefix + name] = dlpack::capsule_of(*tensor);
  }
}

Named pack_layer(const std::string& method, const Named& tensors, const std::string& dtype, int group_size,
                 int block_n) {
  Arrays arrays(Caller::torch_module, std::nullopt);
  const CheckpointTensors views = views_of(arrays, tensors);
  const PackedWeights packed = [&] {
    const Unlocked unlocked;
    return pack_weights(Stream(Device::cpu()), method, views, {parse_dtype(dtype), group_size, block_n});
  }();
  Named arguments;
  add_arguments(arguments, packed, "codes", "channel_scales", "");
  arguments["columns"] = to_python(packed.columns);
  return arguments;
}

Named pack_stacks(const std::string& method, const Named& w1, const Named& w2, const std::string& dtype,
                  int group_size, int block_n) {
  Arrays arrays(Caller::torch_module, std::nullopt);
  const CheckpointTensors up = views_of(arrays, w1), down = views_of(arrays, w2);
  const PackedExperts packed = [&] {
    const Unlocked unlocked;
    return pack_experts(Stream(Device::cpu()), method, up, down, {parse_dtype(dtype), group_size, block_n});
  }();
  Named arguments;
  add_arguments(arguments, packed.w1, "w1", "w1_scale", "w1_");
  add_arguments(arguments, packed.w2, "w2", "w2_scale", "w2_");
  return arguments;
}

}  // namespace

void add_packing(PyObject* module) {
  const Parameter method{"method", "str"}, dtype{"dtype", "str"}, group{"group_size", "int"},
      block{"block_n", "int"};
  const char* tensors = "Mapping[str, Array]";
  define(module, "pack_weights", {method, {"tensors", tensors}, dtype, group, block}, pack_layer);
  define(module, "pack_experts", {method, {"w1", tensors}, {"w2", tensors}, dtype, group, block},
         pack_stacks);
}

}  // namespace tilewright::python
