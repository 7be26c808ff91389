// tilewright._native. Its types and descriptions are in tilewright/_native.pyi.
#include <cstdlib>

#include "binding.h"
#include "tilewright/cache.h"

namespace tilewright::python {
namespace {

void add_settings(PyObject* module) {
  define(module, "cache_counters", {}, [] {
    const CacheCounters counters = cache_counters();
    return std::map<std::string, std::int64_t>{{"compiles", counters.compiles},
                                               {"disk_hits", counters.disk_hits},
                                               {"memory_hits", counters.memory_hits},
                                               {"refused_misses", counters.refused_misses}};
  });
  define(module, "preload_kernels", {{"device", "str", "'auto'", false}}, [](const std::string& device) {
    const Unlocked unlocked;
    return preload_kernels(Device::parse(device));
  });
  define(module, "config_directories", {}, config_directories);
  define(module, "set_config_directories", {{"directories", "Sequence[str | PathLike[str]]"}},
         set_config_directories);
  define(module, "variable", {{"name", "str"}}, [](std::string_view name) {
    const char* value =
        std::getenv(name.data());  // NOLINT(*-stringview-data-usage): Python's text ends in a null.
    return value != nullptr ? value : "";
  });
}

Object make_module() {
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "_native", nullptr, -1};
  Object module(PyModule_Create(&definition));
  const Object for_torch(PyModule_New("tilewright._native.for_torch"));
  set_attribute(module, "for_torch", for_torch);
  add_errors(module);
  add_written_functions(module, Caller::user);
  add_written_functions(for_torch, Caller::torch_module);
  add_operations(module, for_torch);
  add_packing(module);
  add_settings(module);
  define(module, "needs_dispatcher", {{"arguments", "tuple"}, {"keywords", "dict"}},
         pytorch::needs_dispatcher);
  return module;
}

}  // namespace
}  // namespace tilewright::python

PyMODINIT_FUNC PyInit__native() {  // NOLINT(*-identifier-naming)
  try {
    return tilewright::python::make_module().release();
  } catch (...) {
    tilewright::python::raise_current_exception();
    return nullptr;
  }
}
