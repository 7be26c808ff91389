// The functions whose parameters are not their operation's operands.
#include <nanobind/stl/vector.h>

#include "binding.h"
#include "tilewright/attention.h"
#include "tilewright/error.h"
#include "tilewright/grouped_gemm.h"
#include "tilewright/logprobs.h"
#include "tilewright/lora.h"
#include "tilewright/moe.h"

namespace tilewright::python {
namespace {

void add_grouped_gemm(nb::module_& module, Caller caller) {
  module.def(
      "grouped_gemm",
      [caller](Array sizes, Array addresses, Array leading_dimensions, const std::string& dtype,
               std::int64_t typical_m, std::int64_t typical_n, std::int64_t typical_k, bool b_is_k_by_n,
               const Knobs& config, bool batch_invariant, StreamHandle stream) {
        Arrays arrays(caller, stream);
        const GemmProblems problems{parse_dtype(dtype), arrays.input("sizes", sizes),
                                    arrays.input("addresses", addresses),
                                    arrays.input("leading_dimensions", leading_dimensions)};
        launch(grouped_gemm, arrays, problems,
               GroupedGemmOptions{.typical_m = typical_m,
                                  .typical_n = typical_n,
                                  .typical_k = typical_k,
                                  .b_is_k_by_n = b_is_k_by_n,
                                  .config = config_of(config),
                                  .batch_invariant = batch_invariant});
      },
      "sizes"_a, "addresses"_a, "leading_dimensions"_a, "dtype"_a, nb::kw_only(), "typical_m"_a = 128,
      "typical_n"_a = 1024, "typical_k"_a = 1024, "b_is_k_by_n"_a = false, "config"_a = nb::none(),
      "batch_invariant"_a = false, "stream"_a = nb::none());
}

LoraBatchView batch_of(Arrays& arrays, const nb::tuple& batch) {
  if (batch.size() != 7) throw InputError("batch must be a tilewright.LoraBatch");
  const TensorView permutation = arrays.input("permutation", batch[0]);
  return {permutation,
          arrays.input("seg_indptr", batch[1]),
          arrays.input("weight_indices", batch[2]),
          batch[3].is_none() ? TensorView(permutation.device(), nullptr, i32, {0})
                             : arrays.input("segment_count", batch[3]),
          arrays.input("lora_ranks", batch[4]),
          arrays.input("scalings", batch[5]),
          nb::cast<int>(batch[6])};
}

void add_lora(nb::module_& module, Caller caller) {
  module.def(
      "lora_shrink",
      [caller](Array x, Array weights, const nb::tuple& batch, int slices, Array out, const Knobs& config,
               bool batch_invariant, StreamHandle stream) {
        Arrays arrays(caller, stream);
        const TensorView first = arrays.input("x", x);
        launch(lora_shrink, arrays, first, arrays.input("weights", weights), batch_of(arrays, batch), slices,
               arrays.output("out", out), LoraOptions{config_of(config), batch_invariant});
      },
      "x"_a, "weights"_a, "batch"_a, "slices"_a, "out"_a, nb::kw_only(), "config"_a = nb::none(),
      "batch_invariant"_a = false, "stream"_a = nb::none());
  module.def(
      "lora_expand",
      [caller](Array x, Array weights, const nb::tuple& batch, const std::vector<std::int64_t>& slice_offsets,
               Array out, const Knobs& config, bool batch_invariant, StreamHandle stream) {
        Arrays arrays(caller, stream);
        const TensorView first = arrays.input("x", x);
        const auto expand = [](const auto&... arguments) { lora_expand(arguments...); };  // It is overloaded.
        launch(expand, arrays, first, arrays.input("weights", weights), batch_of(arrays, batch),
               slice_offsets, arrays.output("out", out), LoraOptions{config_of(config), batch_invariant});
      },
      "x"_a, "weights"_a, "batch"_a, "slice_offsets"_a, "out"_a, nb::kw_only(), "config"_a = nb::none(),
      "batch_invariant"_a = false, "stream"_a = nb::none());
}

void add_scratch_sizes(nb::module_& module) {
  module.def("decode_attention_scratch_bytes", decode_attention_scratch_bytes, "heads"_a, "value_size"_a);
  module.def("token_logprobs_scratch_bytes", token_logprobs_scratch_bytes, "rows"_a, "vocabulary"_a);
  module.def(
      "fused_moe_scratch_bytes",
      [](Array w1, Array w2, std::int64_t tokens, int top_k, Array w1_scale, Array w2_scale, int block_n,
         int block_k) {
        Arrays arrays(Caller::torch_module, std::nullopt);  // Only their shapes are read.
        const auto given = [&](const char* name, Array array) {
          return array.is_none() ? std::nullopt : std::optional(arrays.input(name, array));
        };
        return fused_moe_scratch_bytes(
            {arrays.input("w1", w1), arrays.input("w2", w2), given("w1_scale", w1_scale),
             given("w2_scale", w2_scale), block_n, block_k},
            tokens, top_k);
      },
      "w1"_a, "w2"_a, "tokens"_a, "top_k"_a, nb::kw_only(), "w1_scale"_a = nb::none(),
      "w2_scale"_a = nb::none(), "block_n"_a = 128, "block_k"_a = 128);
}

}  // namespace

void add_written_functions(nb::module_& module, Caller caller) {
  add_grouped_gemm(module, caller);
  add_lora(module, caller);
  add_scratch_sizes(module);
}

}  // namespace tilewright::python
