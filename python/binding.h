// What the bindings of all kernels share.
#pragma once

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "arrays.h"
#include "tilewright/config.h"

namespace tilewright::python {

namespace nb = nanobind;
using namespace nb::literals;
using Array = nb::handle;
using Knobs = std::optional<std::map<std::string, std::int64_t>>;

inline std::optional<Config> config_of(const Knobs& knobs) {
  if (!knobs) return std::nullopt;
  Config config;
  for (const auto& [name, value] : *knobs) config.set(name, value);
  return config;
}

/// Other Python threads run meanwhile, since it may compile, or compute on the CPU.
template <typename Function, typename... Arguments>
void launch(Function function, const Arrays& arrays, const Arguments&... arguments) {
  const Stream stream = arrays.stream();
  {
    const nb::gil_scoped_release unlocked;
    function(stream, arguments...);
  }
  arrays.finish(stream);
}

void add_written_functions(nb::module_& module, Caller caller);
void add_packing(nb::module_& module);
void add_operations(nb::module_& module, nb::module_& for_torch);

}  // namespace tilewright::python
