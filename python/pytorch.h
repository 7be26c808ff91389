// What DLPack does not say about a PyTorch tensor. `tilewright.torch` has PyTorch's dispatcher see to these
// things; the functions that write into given arrays treat them as PyTorch's own `out=` does. Every call
// asks, which is why this is not in Python.
#pragma once

#include "dlpack.h"

namespace tilewright::python::pytorch {

/// Whether a tracer, a mode or autograd follows a call with these, or one is more than its memory.
bool needs_dispatcher(PyObject* arguments, PyObject* keywords);

/// It does not import PyTorch.
bool is_tensor(PyObject* array);

/// As DLPack's exchange API does, but faster. False if that must be asked.
bool describe(PyObject* array, dlpack::Description& description);

/// What holds for all the tensors of one call, and so is asked once.
class Checker {
 public:
  /// Throws under a tracer, whose graph would lack the launch.
  Checker();

  /// Throws unless its memory holds its values, and autograd does not follow it. It must pass `is_tensor`.
  void require_plain(PyObject* tensor) const;

 private:
  bool is_grad_enabled_;
  bool has_dual_level_;
};

/// So that autograd notices, if it had saved the tensor.
void mark_written(PyObject* tensor);

}  // namespace tilewright::python::pytorch
