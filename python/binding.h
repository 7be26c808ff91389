// What the bindings of all kernels share.
#pragma once

#include "arrays.h"
#include "function.h"
#include "tilewright/config.h"

namespace tilewright::python {

using Array = PyObject*;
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
    const Unlocked unlocked;
    function(stream, arguments...);
  }
  arrays.finish(stream);
}

Object function_of(const Operation& operation, Caller caller);
/// It gives the size of one of the scratch operands, for a call with all that is not scratch.
Object scratch_function_of(const Operation& operation, std::size_t place);

void add_errors(PyObject* module);
void add_written_functions(PyObject* module, Caller caller);
void add_packing(PyObject* module);
void add_operations(PyObject* module, PyObject* for_torch);

}  // namespace tilewright::python
