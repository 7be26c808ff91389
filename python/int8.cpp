// The kernels with a scale for each token, and the router.
#include "binding.h"
#include "tilewright/kernels.h"

namespace tilewright::python {

void add_int8_and_router(nb::module_& module, Caller caller) {
  module.def(
      "token_quant",
      [caller](Array x, Array q, Array scales, const Knobs& config, StreamHandle stream) {
        Arrays arrays(caller, stream);
        const TensorView first = arrays.input("x", x);
        launch(token_quant, arrays, first, arrays.output("q", q), arrays.output("scales", scales),
               TokenQuantOptions{.config = config_of(config)});
      },
      "x"_a, "q"_a, "scales"_a, nb::kw_only(), "config"_a = nb::none(), "stream"_a = nb::none());
  module.def(
      "int8_scaled_matmul",
      [caller](Array a, Array b, Array a_scale, Array b_scale, Array out, Array bias, const Knobs& config,
               StreamHandle stream) {
        Arrays arrays(caller, stream);
        const TensorView first = arrays.input("a", a);
        Int8ScaledMatmulOptions options{.config = config_of(config)};
        if (!bias.is_none()) options.bias = arrays.input("bias", bias);
        launch(int8_scaled_matmul, arrays, first, arrays.input("b", b), arrays.input("a_scale", a_scale),
               arrays.input("b_scale", b_scale), arrays.output("out", out), options);
      },
      "a"_a, "b"_a, "a_scale"_a, "b_scale"_a, "out"_a, nb::kw_only(), "bias"_a = nb::none(),
      "config"_a = nb::none(), "stream"_a = nb::none());
  module.def(
      "router_gemm",
      [caller](Array x, Array weight, Array out, bool atomic, const Knobs& config, StreamHandle stream) {
        Arrays arrays(caller, stream);
        const TensorView first = arrays.input("x", x);
        launch(router_gemm, arrays, first, arrays.input("weight", weight), arrays.output("out", out),
               RouterGemmOptions{.atomic = atomic, .config = config_of(config)});
      },
      "x"_a, "weight"_a, "out"_a, nb::kw_only(), "atomic"_a = false, "config"_a = nb::none(),
      "stream"_a = nb::none());
}

}  // namespace tilewright::python
