// Python's objects from C++, through the stable ABI of Python 3.11, which binding libraries do not reach.
#pragma once

#include <Python.h>

#include <concepts>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace tilewright::python {

/// Python's error indicator is set, and says the rest.
struct PythonError {};

/// Clears the indicator and gives its message if it is of this type, and else throws `PythonError`.
std::string take_error(PyObject* type);
/// Sets the indicator to the exception that is being handled.
void raise_current_exception();

/// A counted reference. A plain `PyObject*` is a borrowed one.
class Object {
 public:
  Object() = default;
  /// Takes over what a function of the C API has returned, and throws if that failed.
  explicit Object(PyObject* result) : held_(result) {
    if (result == nullptr) throw PythonError();
  }
  Object(const Object& other) : held_(other.held_) { Py_XINCREF(held_); }
  Object(Object&& other) noexcept : held_(other.release()) {}
  Object& operator=(Object other) noexcept {
    std::swap(held_, other.held_);
    return *this;
  }
  /// As Python ends it unwinds daemon threads, which then do not hold its lock.
  ~Object() {
    if (held_ != nullptr && Py_IsInitialized() != 0) Py_DECREF(held_);
  }

  operator PyObject*() const { return held_; }
  PyObject* release() { return std::exchange(held_, nullptr); }

  Object attribute(const char* name) const { return Object(PyObject_GetAttrString(held_, name)); }
  Object item(Py_ssize_t place) const { return Object(PySequence_GetItem(held_, place)); }
  template <typename... Values>
  Object operator()(const Values&... values) const;

 private:
  PyObject* held_ = nullptr;
};

inline Object share(PyObject* object) { return Object(Py_NewRef(object)); }
inline Object import_module(const char* name) { return Object(PyImport_ImportModule(name)); }
inline PyObject* type_of(PyObject* object) { return reinterpret_cast<PyObject*>(Py_TYPE(object)); }
/// Null if there is none.
Object find_attribute(PyObject* object, const char* name);

inline void check(int status) {
  if (status < 0) throw PythonError();
}

template <typename T>
Object to_python(const T& value) {
  if constexpr (std::convertible_to<T, PyObject*>) {
    return share(value);
  } else if constexpr (std::same_as<T, bool>) {
    return share(value ? Py_True : Py_False);
  } else if constexpr (std::integral<T>) {
    return Object(std::is_signed_v<T> ? PyLong_FromLongLong(value) : PyLong_FromUnsignedLongLong(value));
  } else if constexpr (std::floating_point<T>) {
    return Object(PyFloat_FromDouble(value));
  } else if constexpr (std::convertible_to<T, std::string_view>) {
    const std::string_view text = value;
    return Object(PyUnicode_DecodeUTF8(text.data(), text.size(), "replace"));
  } else if constexpr (std::same_as<T, std::filesystem::path>) {
    return import_module("pathlib").attribute("Path")(Object(PyUnicode_DecodeFSDefault(value.c_str())));
  } else if constexpr (requires { typename T::mapped_type; }) {
    Object all(PyDict_New());
    for (const auto& [key, each] : value) check(PyDict_SetItem(all, to_python(key), to_python(each)));
    return all;
  } else {
    Object all(PyList_New(0));
    for (const auto& each : value) check(PyList_Append(all, to_python(each)));
    return all;
  }
}

template <typename T>
T from_python(PyObject* value) {
  const auto require = [](bool holds) {
    if (!holds && PyErr_Occurred() == nullptr) PyErr_SetString(PyExc_TypeError, "a wrong type, or too large");
    if (!holds) throw PythonError();
  };
  if constexpr (std::same_as<T, PyObject*>) {
    return value;
  } else if constexpr (std::same_as<T, Object>) {
    return share(value);
  } else if constexpr (std::same_as<T, bool>) {
    require(value == Py_True || value == Py_False);
    return value == Py_True;
  } else if constexpr (std::integral<T>) {
    const long long number = PyLong_AsLongLong(value);
    require((number != -1 || PyErr_Occurred() == nullptr) && std::in_range<T>(number));
    return static_cast<T>(number);
  } else if constexpr (std::floating_point<T>) {
    const double number = PyFloat_AsDouble(value);
    require(number != -1 || PyErr_Occurred() == nullptr);
    return number;
  } else if constexpr (std::same_as<T, std::string_view> || std::same_as<T, std::string>) {
    Py_ssize_t size = 0;
    const char* text = PyUnicode_AsUTF8AndSize(value, &size);
    require(text != nullptr);
    return T(text, size);
  } else if constexpr (std::same_as<T, std::filesystem::path>) {
    PyObject* bytes = nullptr;
    require(PyUnicode_FSConverter(value, static_cast<void*>(&bytes)) != 0);
    return PyBytes_AsString(Object(bytes));
  } else if constexpr (requires(T optional) { optional.has_value(); }) {
    return value == Py_None ? T() : T(from_python<typename T::value_type>(value));
  } else if constexpr (requires { typename T::mapped_type; }) {
    T all;
    for (const Object& pair : from_python<std::vector<Object>>(Object(PyMapping_Items(value))))
      all.emplace(from_python<std::string>(pair.item(0)), from_python<typename T::mapped_type>(pair.item(1)));
    return all;
  } else {
    require(PySequence_Check(value) != 0 && !PyUnicode_Check(value) && !PyBytes_Check(value));
    const Object items(PySequence_Tuple(value));
    T all(PyTuple_Size(items));
    for (Py_ssize_t i = 0; auto& each : all) each = from_python<typename T::value_type>(items.item(i++));
    return all;
  }
}

template <typename... Values>
Object tuple_of(const Values&... values) {
  return Object(PyTuple_Pack(sizeof...(values), static_cast<PyObject*>(to_python(values))...));
}

template <typename... Values>
Object Object::operator()(const Values&... values) const {
  return Object(PyObject_CallFunctionObjArgs(held_, static_cast<PyObject*>(to_python(values))..., nullptr));
}

void set_attribute(PyObject* object, const std::string& name, const auto& value) {
  check(PyObject_SetAttrString(object, name.c_str(), to_python(value)));
}

std::string repr_of(const auto& value) {
  return from_python<std::string>(Object(PyObject_Repr(to_python(value))));
}

/// Other Python threads run while it lives.
class Unlocked {
 public:
  Unlocked() = default;
  Unlocked(const Unlocked&) = delete;
  ~Unlocked();

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

}  // namespace tilewright::python
