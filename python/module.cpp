// tilewright._native. Its types and descriptions are in tilewright/_native.pyi.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/vector.h>

#include <cstdlib>

#include "binding.h"
#include "pytorch.h"
#include "tilewright/cache.h"
#include "tilewright/error.h"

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
  nb::module_ for_torch = module.def_submodule("for_torch");
  add_written_functions(module, Caller::user);
  add_written_functions(for_torch, Caller::torch_module);
  add_operations(module, for_torch);
  add_packing(module);
  add_settings(module);
  module.def("needs_dispatcher", pytorch::needs_dispatcher);
  module.def("variable", [](const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
  });
}
