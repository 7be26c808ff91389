#include "tilewright/moe.h"

#include "binding.h"
#include "tilewright/error.h"

namespace tilewright::python {
namespace {

MoeWeights weights_of(Arrays& arrays, Array w1, Array w2, Array w1_scale, Array w2_scale, int block_n,
                      int block_k) {
  const auto given = [&](const char* name, Array array) {
    return array.is_none() ? std::nullopt : std::optional(arrays.input(name, array));
  };
  return {arrays.input("w1", w1),
          arrays.input("w2", w2),
          given("w1_scale", w1_scale),
          given("w2_scale", w2_scale),
          block_n,
          block_k};
}

MoeActivation activation_named(const std::string& name) {
  if (name != "silu" && name != "gelu")
    throw InputError("fused_moe: activation is \"" + name + "\", but must be silu or gelu");
  return name == "silu" ? MoeActivation::silu : MoeActivation::gelu;
}

}  // namespace

void add_moe(nb::module_& module, Caller caller) {
  module.def(
      "fused_moe_scratch_bytes",
      [](Array w1, Array w2, std::int64_t tokens, int top_k, Array w1_scale, Array w2_scale, int block_n,
         int block_k) {
        Arrays arrays(Caller::torch_module, std::nullopt);  // Only their shapes are read.
        return fused_moe_scratch_bytes(weights_of(arrays, w1, w2, w1_scale, w2_scale, block_n, block_k),
                                       tokens, top_k);
      },
      "w1"_a, "w2"_a, "tokens"_a, "top_k"_a, nb::kw_only(), "w1_scale"_a = nb::none(),
      "w2_scale"_a = nb::none(), "block_n"_a = 128, "block_k"_a = 128);
  module.def(
      "fused_moe",
      [caller](Array x, Array w1, Array w2, Array experts, Array weights, Array out, Array scratch,
               Array w1_scale, Array w2_scale, int block_n, int block_k, const std::string& activation,
               float routed_scaling, const Knobs& config, StreamHandle stream) {
        Arrays arrays(caller, stream);
        const TensorView first = arrays.input("x", x);
        launch(fused_moe, arrays, first, weights_of(arrays, w1, w2, w1_scale, w2_scale, block_n, block_k),
               MoeRouting{arrays.input("experts", experts), arrays.input("weights", weights)},
               arrays.output("out", out), arrays.output("scratch", scratch),
               FusedMoeOptions{activation_named(activation), routed_scaling, config_of(config)});
      },
      "x"_a, "w1"_a, "w2"_a, "experts"_a, "weights"_a, "out"_a, "scratch"_a, nb::kw_only(),
      "w1_scale"_a = nb::none(), "w2_scale"_a = nb::none(), "block_n"_a = 128, "block_k"_a = 128,
      "activation"_a = "silu", "routed_scaling"_a = 1.0, "config"_a = nb::none(), "stream"_a = nb::none());
}

}  // namespace tilewright::python
