// The functions whose parameters are not their operation's operands.
#include "binding.h"
#include "tilewright/attention.h"
#include "tilewright/error.h"
#include "tilewright/grouped_gemm.h"
#include "tilewright/logprobs.h"
#include "tilewright/lora.h"
#include "tilewright/moe.h"

namespace tilewright::python {
namespace {

const Parameter invariant_parameter{"batch_invariant", "bool", "False"};

void add_grouped_gemm(PyObject* module, Caller caller) {
  define(module, "grouped_gemm",
         {{"sizes"},
          {"addresses"},
          {"leading_dimensions"},
          {"dtype", "str"},
          {"typical_m", "int", "128"},
          {"typical_n", "int", "1024"},
          {"typical_k", "int", "1024"},
          {"b_is_k_by_n", "bool", "False"},
          config_parameter,
          invariant_parameter,
          stream_parameter},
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
         });
}

LoraBatchView batch_of(Arrays& arrays, const std::vector<Object>& batch) {
  if (batch.size() != 7) throw InputError("batch must be a tilewright.LoraBatch");
  const TensorView permutation = arrays.input("permutation", batch[0]);
  return {permutation,
          arrays.input("seg_indptr", batch[1]),
          arrays.input("weight_indices", batch[2]),
          batch[3] == Py_None ? TensorView(permutation.device(), nullptr, i32, {0})
                              : arrays.input("segment_count", batch[3]),
          arrays.input("lora_ranks", batch[4]),
          arrays.input("scalings", batch[5]),
          from_python<int>(batch[6])};
}

void add_lora(PyObject* module, Caller caller) {
  const auto parameters = [](const Parameter& slices) -> std::vector<Parameter> {
    return {{"x"},   {"weights"},      {"batch", "LoraBatch"}, slices,
            {"out"}, config_parameter, invariant_parameter,    stream_parameter};
  };
  define(module, "lora_shrink", parameters({"slices", "int"}),
         [caller](Array x, Array weights, const std::vector<Object>& batch, int slices, Array out,
                  const Knobs& config, bool batch_invariant, StreamHandle stream) {
           Arrays arrays(caller, stream);
           const TensorView first = arrays.input("x", x);
           launch(lora_shrink, arrays, first, arrays.input("weights", weights), batch_of(arrays, batch),
                  slices, arrays.output("out", out), LoraOptions{config_of(config), batch_invariant});
         });
  define(module, "lora_expand", parameters({"slice_offsets", "Sequence[int]"}),
         [caller](Array x, Array weights, const std::vector<Object>& batch,
                  const std::vector<std::int64_t>& slice_offsets, Array out, const Knobs& config,
                  bool batch_invariant, StreamHandle stream) {
           Arrays arrays(caller, stream);
           const TensorView first = arrays.input("x", x);
           // It is overloaded.
           const auto expand = [](const auto&... arguments) { lora_expand(arguments...); };
           launch(expand, arrays, first, arrays.input("weights", weights), batch_of(arrays, batch),
                  slice_offsets, arrays.output("out", out), LoraOptions{config_of(config), batch_invariant});
         });
}

void add_scratch_sizes(PyObject* module) {
  define(module, "decode_attention_scratch_bytes", {{"heads", "int"}, {"value_size", "int"}},
         decode_attention_scratch_bytes);
  define(module, "token_logprobs_scratch_bytes", {{"rows", "int"}, {"vocabulary", "int"}},
         token_logprobs_scratch_bytes);
  define(module, "fused_moe_scratch_bytes",
         {{"w1"},
          {"w2"},
          {"tokens", "int"},
          {"top_k", "int"},
          {"w1_scale", "Array | None", "None"},
          {"w2_scale", "Array | None", "None"},
          {"block_n", "int", "128"},
          {"block_k", "int", "128"}},
         [](Array w1, Array w2, std::int64_t tokens, int top_k, Array w1_scale, Array w2_scale, int block_n,
            int block_k) {
           Arrays arrays(Caller::torch_module, std::nullopt);  // Only their shapes are read.
           const auto given = [&](const char* name, Array array) {
             return array == Py_None ? std::nullopt : std::optional(arrays.input(name, array));
           };
           return fused_moe_scratch_bytes(
               {arrays.input("w1", w1), arrays.input("w2", w2), given("w1_scale", w1_scale),
                given("w2_scale", w2_scale), block_n, block_k},
               tokens, top_k);
         });
}

}  // namespace

void add_written_functions(PyObject* module, Caller caller) {
  add_grouped_gemm(module, caller);
  add_lora(module, caller);
  add_scratch_sizes(module);
}

}  // namespace tilewright::python
