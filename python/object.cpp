#include "object.h"

#include <unistd.h>

namespace tilewright::python {

std::string take_error(PyObject* type) {
  if (PyErr_ExceptionMatches(type) == 0) throw PythonError();
  PyObject *found = nullptr, *value = nullptr, *traceback = nullptr;
  PyErr_Fetch(&found, &value, &traceback);
  PyErr_NormalizeException(&found, &value, &traceback);
  Py_XDECREF(found);
  Py_XDECREF(traceback);
  return from_python<std::string>(Object(PyObject_Str(Object(value))));
}

Object find_attribute(PyObject* object, const char* name) {
  if (PyObject* const found = PyObject_GetAttrString(object, name)) return Object(found);
  if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw PythonError();
  PyErr_Clear();
  return {};
}

Unlocked::~Unlocked() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // As Python ends, it unwinds a daemon thread that asks for the lock. From here that would abort.
    while (true) pause();
  }
}

}  // namespace tilewright::python
