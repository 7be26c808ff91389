#include "tilewright/attention.h"

#include "binding.h"

namespace tilewright::python {

void add_attention(nb::module_& module, Caller caller) {
  module.def("decode_attention_scratch_bytes", decode_attention_scratch_bytes, "heads"_a, "value_size"_a);
  module.def(
      "decode_attention",
      [caller](Array q, Array k, Array v, Array kv_indptr, Array kv_indices, Array out, Array scratch,
               std::optional<float> scale, float logit_cap, const Knobs& config, StreamHandle stream) {
        Arrays arrays(caller, stream);
        const TensorView first = arrays.input("q", q);
        const PagedKv cache{arrays.input("k", k), arrays.input("v", v), arrays.input("kv_indptr", kv_indptr),
                            arrays.input("kv_indices", kv_indices)};
        launch(decode_attention, arrays, first, cache, arrays.output("out", out),
               arrays.output("scratch", scratch),
               DecodeAttentionOptions{scale, logit_cap, config_of(config)});
      },
      "q"_a, "k"_a, "v"_a, "kv_indptr"_a, "kv_indices"_a, "out"_a, "scratch"_a, nb::kw_only(),
      "scale"_a = nb::none(), "logit_cap"_a = 0.0F, "config"_a = nb::none(), "stream"_a = nb::none());
}

}  // namespace tilewright::python
