// C++ code as a Python function.
#pragma once

#include <array>
#include <functional>

#include "object.h"
#include "signature.h"

namespace tilewright::python {

/// What one call gave for each parameter.
struct Arguments {
  /// Null for a parameter that was left out.
  std::array<PyObject*, detail::max_operands + detail::max_settings + 2> given;
  const Signature& signature;

  template <typename T>
  T read(std::size_t place) const {
    try {
      return from_python<T>(given[place]);
    } catch (const PythonError&) {
      refuse_type(place);
    }
  }
  [[noreturn]] void refuse_type(std::size_t place) const;
};

Object make_function(Signature signature, std::function<Object(Arguments&)> body);

/// Gives `owner` a function that converts its arguments for `body`, and the result back.
template <typename Body>
void define(PyObject* owner, const char* name, const std::vector<Parameter>& parameters, Body body) {
  std::vector<Object> usual(parameters.size());
  for (std::size_t i = 0; i < usual.size(); ++i) {
    if (!parameters[i].usual.empty())
      usual[i] = import_module("ast").attribute("literal_eval")(parameters[i].usual);
  }
  const auto call = [=](Arguments& arguments) {
    for (std::size_t i = 0; i < usual.size(); ++i) {
      if (arguments.given[i] == nullptr) arguments.given[i] = usual[i];
    }
    return [&]<typename Result, typename... Types>(std::function<Result(Types...)>*) {
      std::size_t place = 0;
      const std::tuple<std::decay_t<Types>...> values{arguments.read<std::decay_t<Types>>(place++)...};
      if constexpr (std::is_void_v<Result>) {
        std::apply(body, values);
        return share(Py_None);
      } else {
        return to_python(std::apply(body, values));
      }
    }(static_cast<decltype(std::function(body))*>(nullptr));
  };
  set_attribute(owner, name, make_function({name, parameters}, call));
}

}  // namespace tilewright::python
