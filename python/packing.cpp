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

nb::dict pack(const std::string& method, const std::map<std::string, Array>& tensors,
              const std::string& dtype, int group_size) {
  Arrays arrays(Caller::torch_module, std::nullopt);
  std::map<std::string, TensorView> views;
  for (const auto& [name, array] : tensors) views.emplace(name, arrays.input(name.c_str(), array));
  const PackedWeights packed = [&] {
    const nb::gil_scoped_release unlocked;
    return pack_weights(Stream(Device::cpu()), method, views, {parse_dtype(dtype), group_size});
  }();
  nb::dict arguments;
  arguments["format"] = std::string(name_of(packed.format));
  arguments["group_size"] = packed.group_size;
  arguments["columns"] = packed.columns;
  for (const auto& [name, tensor] : std::initializer_list<std::pair<const char*, std::optional<Tensor>>>{
           {"codes", packed.codes},
           {"channel_scales", packed.channel_scales},
           {"group_scales", packed.group_scales},
           {"zeros", packed.zeros},
           {"order", packed.order},
           {"bias", packed.bias}}) {
    if (tensor) arguments[name] = on_host(*tensor);
  }
  return arguments;
}

}  // namespace

void add_packing(nb::module_& module) { module.def("pack_weights", pack); }

}  // namespace tilewright::python
