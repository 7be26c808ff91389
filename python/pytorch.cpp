#include "pytorch.h"

#include <utility>

#include "tilewright/error.h"

namespace tilewright::python::pytorch {
namespace {

namespace nb = nanobind;

nb::object interned(const char* name) { return nb::steal(PyUnicode_InternFromString(name)); }

/// Looked up once, since that would cost more than the checks.
struct Names {
  nb::object torch = nb::module_::import_("torch");
  nb::object core = torch.attr("_C");
  nb::object tensor_type = torch.attr("Tensor");
  nb::object parameter_type = torch.attr("nn").attr("Parameter");
  nb::object dtype_type = torch.attr("dtype");
  nb::object is_neg = tensor_type.attr("is_neg");
  nb::object is_grad_enabled = torch.attr("is_grad_enabled");
  nb::object is_tracing = core.attr("_is_tracing");
  nb::object has_transforms = core.attr("_are_functorch_transforms_active");
  nb::object dispatch_modes = core.attr("_len_torch_dispatch_stack");
  nb::object has_function_mode = core.attr("_is_torch_function_mode_enabled");
  nb::object has_torch_function = torch.attr("overrides").attr("has_torch_function_unary");
  nb::object increment_version = torch.attr("autograd").attr("graph").attr("increment_version");
  nb::object forward_ad = torch.attr("autograd").attr("forward_ad");
  nb::object requires_grad = interned("requires_grad");
  nb::object is_meta = interned("is_meta");
  nb::object torch_dispatch = interned("__torch_dispatch__");
  nb::object dual_level = interned("_current_level");
};

/// Never freed, since Python may have ended by then.
const Names* known_names = nullptr;

const Names& names() {
  if (known_names == nullptr) known_names = new Names;
  return *known_names;
}

bool is_true(nb::handle value) { return value.is(Py_True); }

bool has_mode() {
  return nb::cast<int>(names().dispatch_modes()) > 0 || is_true(names().has_function_mode());
}

bool has_dual_level() { return nb::cast<int>(nb::getattr(names().forward_ad, names().dual_level)) >= 0; }

bool needs_gradient(nb::handle tensor) {
  return is_true(nb::getattr(tensor, names().requires_grad)) && is_true(names().is_grad_enabled());
}

bool is_plain_value(nb::handle value) {
  return value.is_none() || PyLong_Check(value.ptr()) || PyFloat_Check(value.ptr()) ||
         PyUnicode_Check(value.ptr()) || value.type().is(names().dtype_type);
}

bool overrides_dispatch(nb::handle type) {
  return !nb::getattr(type, names().torch_dispatch)
              .is(nb::getattr(names().tensor_type, names().torch_dispatch));
}

}  // namespace

bool needs_dispatcher(const nb::tuple& arguments, const nb::dict& keywords) {
  const Names& torch = names();
  if (has_mode() || is_true(torch.is_tracing()) || is_true(torch.has_transforms()) || has_dual_level())
    return true;
  bool is_first = true;
  const auto is_special = [&](nb::handle value) {
    if (!value.type().is(torch.tensor_type) && !value.type().is(torch.parameter_type)) {
      if (is_plain_value(value)) return false;
      if (is_true(torch.has_torch_function(value))) return true;
      if (!is_tensor(value)) return false;
      if (overrides_dispatch(value.type())) return true;
    }
    // A launch refuses any later one on another device.
    return (std::exchange(is_first, false) && is_true(nb::getattr(value, torch.is_meta))) ||
           is_true(torch.is_neg(value)) || needs_gradient(value);
  };
  bool is_needed = false;
  for (const nb::handle value : arguments) is_needed = is_needed || is_special(value);
  for (const auto& [name, value] : keywords) is_needed = is_needed || is_special(value);
  return is_needed;
}

bool is_tensor(nb::handle array) {
  if (known_names == nullptr) {
    static PyObject* const name = PyUnicode_InternFromString("torch");
    const nb::handle torch = PyDict_GetItem(PyImport_GetModuleDict(), name);
    if (!torch.is_valid() || !nb::hasattr(torch, "Tensor")) return false;
  }
  return PyObject_TypeCheck(array.ptr(), reinterpret_cast<PyTypeObject*>(names().tensor_type.ptr())) != 0;
}

void require_plain(nb::handle tensor) {
  if (is_true(names().is_neg(tensor)))
    throw InputError("it has the negative bit, so its memory does not hold its values. Use resolve_neg().");
  if (needs_gradient(tensor) ||
      (has_dual_level() && !names().forward_ad.attr("unpack_dual")(tensor).attr("tangent").is_none())) {
    throw InputError(
        "it requires gradients, which no kernel gives. Pass its detach(), or call under torch.no_grad().");
  }
}

void require_untraced() {
  const Names& torch = names();
  const auto has_proxy_mode = [&] {
    const nb::object key = torch.core.attr("_TorchDispatchModeKey").attr("PROXY");
    return !torch.core.attr("_get_dispatch_mode")(key).is_none() ||
           !torch.torch.attr("_ops").attr("_get_dispatch_mode_pre_dispatch")(key).is_none();
  };
  if (is_true(torch.is_tracing()) || (has_mode() && has_proxy_mode()))
    throw InputError("it is being traced, and the graph would lack this call. Use tilewright.torch.");
}

void mark_written(nb::handle tensor) { names().increment_version(tensor); }

}  // namespace tilewright::python::pytorch
