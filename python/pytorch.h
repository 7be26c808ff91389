// What DLPack does not say about a PyTorch tensor. `tilewright.torch` has PyTorch's dispatcher see to these
// things; the functions that write into given arrays treat them as PyTorch's own `out=` does. Every call
// asks, which is why this is not in Python.
#pragma once

#include <nanobind/nanobind.h>

namespace tilewright::python::pytorch {

/// Whether a tracer, a mode or autograd follows a call with these, or one is more than its memory.
bool needs_dispatcher(const nanobind::tuple& arguments, const nanobind::dict& keywords);

/// It does not import PyTorch.
bool is_tensor(nanobind::handle array);

/// Throws unless the tensor's memory holds its values, and autograd does not follow it.
void require_plain(nanobind::handle tensor);

/// Throws under a tracer, whose graph would lack the launch.
void require_untraced();

/// So that autograd notices, if it had saved the tensor.
void mark_written(nanobind::handle tensor);

}  // namespace tilewright::python::pytorch
