// An operation as a Python function.
#pragma once

#include "arrays.h"
#include "tilewright/operation.h"

namespace tilewright::python {

Object function_of(const Operation& operation, Caller caller);
/// It gives the size of one of the scratch operands, for a call with all that is not scratch.
Object scratch_function_of(const Operation& operation, std::size_t place);

}  // namespace tilewright::python
