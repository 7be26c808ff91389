// tilewright._native. Its types and descriptions are in tilewright/_native.pyi.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/vector.h>

#include <cstdlib>

#include "binding.h"
#include "pytorch.h"
#include "tilewright/cache.h"
#include "tilewright/grouped_gemm.h"
#include "tilewright/kernels.h"
#include "tilewright/lora.h"

namespace tilewright::python {
namespace {

void add_errors(nb::module_& module) {
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<InputError> input(module, "InputError",
                                        nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  const nb::exception<ResourceError> resource(module, "ResourceError", error);
  const nb::exception<SystemError> platform(module, "PlatformError", error);
  const nb::exception<CacheMissError> miss(module, "CacheMissError", platform);
}

void add_matmuls(nb::module_& module, Caller caller) {
  const auto define_scaled = [&](const char* name, auto function, auto... operands) {
    module.def(name, function, operands..., nb::kw_only(), "block_n"_a = 128, "block_k"_a = 128,
               "config"_a = nb::none(), "batch_invariant"_a = false, "dependent_launch"_a = false,
               "constant_weights"_a = false, "stream"_a = nb::none());
  };
  const auto define_matmul = [&](const char* name, auto function) {
    define_scaled(
        name,
        [caller, function](Array a, Array b, Array a_scale, Array b_scale, Array out, int block_n,
                           int block_k, const Knobs& config, bool batch_invariant, bool dependent_launch,
                           bool constant_weights, StreamHandle stream) {
          Arrays arrays(caller, stream);
          const TensorView first = arrays.input("a", a);
          launch(function, arrays, first, arrays.input("b", b), arrays.input("a_scale", a_scale),
                 arrays.input("b_scale", b_scale), arrays.output("out", out),
                 BlockFp8MatmulOptions{block_n, block_k, config_of(config), batch_invariant, dependent_launch,
                                       constant_weights});
        },
        "a"_a, "b"_a, "a_scale"_a, "b_scale"_a, "out"_a);
  };
  define_matmul("block_fp8_matmul", block_fp8_matmul);
  define_matmul("block_int8_matmul", block_int8_matmul);
  define_scaled(
      "block_fp8_linear",
      [caller](Array x, Array b, Array b_scale, Array out, Array q, Array scales, int block_n, int block_k,
               const Knobs& config, bool batch_invariant, bool dependent_launch, bool constant_weights,
               StreamHandle stream) {
        Arrays arrays(caller, stream);
        const TensorView first = arrays.input("x", x);
        launch(block_fp8_linear, arrays, first, arrays.input("b", b), arrays.input("b_scale", b_scale),
               arrays.output("out", out),
               QuantScratch{arrays.output("q", q), arrays.output("scales", scales)},
               BlockFp8MatmulOptions{block_n, block_k, config_of(config), batch_invariant, dependent_launch,
                                     constant_weights});
      },
      "x"_a, "b"_a, "b_scale"_a, "out"_a, "q"_a, "scales"_a);
  module.def(
      "matmul",
      [caller](Array a, Array b, Array out, const Knobs& config, StreamHandle stream) {
        Arrays arrays(caller, stream);
        const TensorView first = arrays.input("a", a);
        launch(matmul, arrays, first, arrays.input("b", b), arrays.output("out", out),
               MatmulOptions{.config = config_of(config)});
      },
      "a"_a, "b"_a, "out"_a, nb::kw_only(), "config"_a = nb::none(), "stream"_a = nb::none());
  module.def(
      "group_quant",
      [caller](Array x, Array q, Array scales, int group_size, const Knobs& config, StreamHandle stream) {
        Arrays arrays(caller, stream);
        const TensorView first = arrays.input("x", x);
        launch(group_quant, arrays, first, arrays.output("q", q), arrays.output("scales", scales),
               GroupQuantOptions{.group_size = group_size, .config = config_of(config)});
      },
      "x"_a, "q"_a, "scales"_a, nb::kw_only(), "group_size"_a = 128, "config"_a = nb::none(),
      "stream"_a = nb::none());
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

void add_kernels(nb::module_ module, Caller caller) {
  add_matmuls(module, caller);
  add_int8_and_router(module, caller);
  add_moe(module, caller);
  add_lora(module, caller);
  add_attention(module, caller);
  add_rope_and_logprobs(module, caller);
}

void add_settings(nb::module_& module) {
  module.def("cache_counters", [] {
    const CacheCounters counters = cache_counters();
    return std::map<std::string, std::int64_t>{{"compiles", counters.compiles},
                                               {"disk_hits", counters.disk_hits},
                                               {"memory_hits", counters.memory_hits},
                                               {"refused_misses", counters.refused_misses}};
  });
  module.def(
      "preload_kernels", [](const std::string& device) { return preload_kernels(Device::parse(device)); },
      "device"_a = "auto", nb::call_guard<nb::gil_scoped_release>());
  module.def("config_directories", config_directories);
  module.def("set_config_directories", set_config_directories, "directories"_a);
}

}  // namespace
}  // namespace tilewright::python

NB_MODULE(_native, module) {
  using namespace tilewright::python;
  add_errors(module);
  add_kernels(module, Caller::user);
  add_kernels(module.def_submodule("for_torch"), Caller::torch_module);
  add_operations(module);
  add_settings(module);
  module.def("needs_dispatcher", pytorch::needs_dispatcher);
  module.def("variable", [](const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
  });
}
