// C++ exceptions as Python's.
#pragma once

#include "object.h"

namespace tilewright::python {

void add_errors(PyObject* module);
/// Sets Python's error to the exception that is being handled.
void raise_current_exception();

}  // namespace tilewright::python
