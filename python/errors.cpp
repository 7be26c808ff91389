// C++ exceptions as Python's.
#include <cxxabi.h>

#include "binding.h"
#include "tilewright/cache.h"
#include "tilewright/error.h"

namespace tilewright::python {
namespace {

template <typename T>
PyObject* class_for = nullptr;

template <typename T>
void add_error(PyObject* module, const std::string& name, PyObject* bases) {
  class_for<T> = Object(PyErr_NewException(("tilewright._native." + name).c_str(), bases, nullptr)).release();
  set_attribute(module, name, class_for<T>);
}

template <typename... Types>
bool is_any(const std::exception& error) {
  return (... || (dynamic_cast<const Types*>(&error) != nullptr));
}

PyObject* class_of(const std::exception& error) {
  if (is_any<InputError>(error)) return class_for<InputError>;
  if (is_any<ResourceError>(error)) return class_for<ResourceError>;
  if (is_any<CacheMissError>(error)) return class_for<CacheMissError>;
  if (is_any<SystemError>(error)) return class_for<SystemError>;
  if (is_any<Error>(error)) return class_for<Error>;
  if (is_any<std::bad_alloc>(error)) return PyExc_MemoryError;
  if (is_any<std::out_of_range>(error)) return PyExc_IndexError;
  if (is_any<std::overflow_error>(error)) return PyExc_OverflowError;
  if (is_any<std::invalid_argument, std::domain_error, std::length_error, std::range_error>(error))
    return PyExc_ValueError;
  return PyExc_RuntimeError;
}

}  // namespace

void add_errors(PyObject* module) {
  add_error<Error>(module, "Error", PyExc_RuntimeError);
  add_error<InputError>(module, "InputError", tuple_of(class_for<Error>, PyExc_ValueError));
  add_error<ResourceError>(module, "ResourceError", class_for<Error>);
  add_error<SystemError>(module, "PlatformError", class_for<Error>);
  add_error<CacheMissError>(module, "CacheMissError", class_for<SystemError>);
}

void raise_current_exception() {
  try {
    throw;
  } catch (const PythonError&) {
    return;
  } catch (const std::exception& error) {
    PyErr_Format(class_of(error), "%s", error.what());
  } catch (const abi::__forced_unwind&) {
    throw;  // Python is ending this thread.
  } catch (...) {
    PyErr_SetString(PyExc_SystemError, "C++ threw something that is not a std::exception");
  }
}

}  // namespace tilewright::python
