#include "pytorch.h"

#include <utility>

#include "tilewright/error.h"

namespace tilewright::python::pytorch {
namespace {

namespace nb = nanobind;

nb::object owned(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object interned(const char* name) { return owned(PyUnicode_InternFromString(name)); }

/// A function or a method with no arguments. If it is written in C, it is called with no help from Python.
class Question {
 public:
  explicit Question(nb::object function) : function_(std::move(function)) {
    PyObject* const object = function_.ptr();
    const PyMethodDef* method = nullptr;
    if (PyCFunction_Check(object)) method = reinterpret_cast<PyCFunctionObject*>(object)->m_ml;
    if (Py_IS_TYPE(object, &PyMethodDescr_Type))
      method = reinterpret_cast<PyMethodDescrObject*>(object)->d_method;
    if (method != nullptr && method->ml_flags == METH_NOARGS) direct_ = method->ml_meth;
  }

  nb::object operator()() const {
    PyObject* const object = function_.ptr();
    return owned(direct_ != nullptr ? direct_(PyCFunction_GET_SELF(object), nullptr)
                                    : PyObject_CallNoArgs(object));
  }

  /// Nothing checks the type of `self`.
  nb::object operator()(nb::handle self) const {
    return direct_ != nullptr ? owned(direct_(self.ptr(), nullptr)) : function_(self);
  }

 private:
  nb::object function_;
  PyCFunction direct_ = nullptr;
};

struct Property {
  Property(nb::handle type, const char* text) : name(interned(text)), descriptor(nb::getattr(type, name)) {
    if (Py_IS_TYPE(descriptor.ptr(), &PyGetSetDescr_Type))
      direct = reinterpret_cast<PyGetSetDescrObject*>(descriptor.ptr())->d_getset;
  }

  nb::object name;
  nb::object descriptor;
  const PyGetSetDef* direct = nullptr;
};

/// It takes one tensor in PyTorch 2.4, and later an iterable of them.
bool takes_iterable(nb::handle increment_version) {
  try {
    increment_version(nb::tuple());
    return true;
  } catch (const nb::python_error&) {
    return false;
  }
}

/// Looked up once, since that would cost more than the checks.
struct Names {
  nb::object torch = nb::module_::import_("torch");
  nb::object core = torch.attr("_C");
  nb::object tensor_type = torch.attr("Tensor");
  nb::object parameter_type = torch.attr("nn").attr("Parameter");
  nb::object dtype_type = torch.attr("dtype");
  Question is_neg{tensor_type.attr("is_neg")};
  Question is_grad_enabled{torch.attr("is_grad_enabled")};
  Question is_tracing{core.attr("_is_tracing")};
  Question has_transforms{core.attr("_are_functorch_transforms_active")};
  Question dispatch_modes{core.attr("_len_torch_dispatch_stack")};
  Question has_function_mode{core.attr("_is_torch_function_mode_enabled")};
  nb::object has_torch_function = torch.attr("overrides").attr("has_torch_function_unary");
  nb::object increment_version = core.attr("_increment_version");
  bool increments_several = takes_iterable(increment_version);
  nb::object forward_ad = torch.attr("autograd").attr("forward_ad");
  nb::object forward_ad_variables = forward_ad.attr("__dict__");
  Property requires_grad{tensor_type, "requires_grad"};
  Property is_meta{tensor_type, "is_meta"};
  nb::object torch_dispatch = interned("__torch_dispatch__");
  nb::object dual_level = interned("_current_level");
};

/// Never freed, since Python may have ended by then.
const Names* known_names = nullptr;

/// Apart, so that `names` is inlined.
[[gnu::noinline]] const Names& look_up_names() { return *(known_names = new Names); }

const Names& names() { return known_names != nullptr ? *known_names : look_up_names(); }

bool is_true(nb::handle value) { return value.is(Py_True); }

bool has_usual_type(nb::handle value) {
  return value.type().is(names().tensor_type) || value.type().is(names().parameter_type);
}

/// Only a subclass, which may override it, needs the look-up.
bool has(nb::handle tensor, const Property& property) {
  if (property.direct == nullptr || !has_usual_type(tensor))
    return is_true(nb::getattr(tensor, property.name));
  return is_true(owned(property.direct->get(tensor.ptr(), property.direct->closure)));
}

bool has_mode() {
  return nb::cast<int>(names().dispatch_modes()) > 0 || is_true(names().has_function_mode());
}

bool has_dual_level() {
  PyObject* const level =
      PyDict_GetItemWithError(names().forward_ad_variables.ptr(), names().dual_level.ptr());
  return nb::cast<int>(nb::handle(level)) >= 0;
}

bool has_proxy_mode() {
  const nb::object key = names().core.attr("_TorchDispatchModeKey").attr("PROXY");
  return !names().core.attr("_get_dispatch_mode")(key).is_none() ||
         !names().torch.attr("_ops").attr("_get_dispatch_mode_pre_dispatch")(key).is_none();
}

bool is_plain_value(nb::handle value) {
  return value.is_none() || PyLong_Check(value.ptr()) || value.type().is(names().dtype_type) ||
         PyUnicode_Check(value.ptr()) || PyFloat_Check(value.ptr());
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
  const bool is_grad_enabled = is_true(torch.is_grad_enabled());
  bool is_first = true;
  const auto is_special = [&](nb::handle value) {
    if (!has_usual_type(value)) {
      if (is_plain_value(value)) return false;
      if (is_true(torch.has_torch_function(value))) return true;
      if (!is_tensor(value)) return false;
      if (overrides_dispatch(value.type())) return true;
    }
    // A launch refuses any later one on another device.
    return (std::exchange(is_first, false) && has(value, torch.is_meta)) || is_true(torch.is_neg(value)) ||
           (is_grad_enabled && has(value, torch.requires_grad));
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
  return has_usual_type(array) ||
         PyObject_TypeCheck(array.ptr(), reinterpret_cast<PyTypeObject*>(names().tensor_type.ptr())) != 0;
}

Checker::Checker() : is_grad_enabled_(is_true(names().is_grad_enabled())), has_dual_level_(has_dual_level()) {
  if (is_true(names().is_tracing()) || (has_mode() && has_proxy_mode()))
    throw InputError("it is being traced, and the graph would lack this call. Use tilewright.torch.");
}

void Checker::require_plain(nb::handle tensor) const {
  if (is_true(names().is_neg(tensor)))
    throw InputError("it has the negative bit, so its memory does not hold its values. Use resolve_neg().");
  if ((is_grad_enabled_ && has(tensor, names().requires_grad)) ||
      (has_dual_level_ && !names().forward_ad.attr("unpack_dual")(tensor).attr("tangent").is_none())) {
    throw InputError(
        "it requires gradients, which no kernel gives. Pass its detach(), or call under torch.no_grad().");
  }
}

void mark_written(std::span<const nb::handle> tensors) {
  if (!names().increments_several) {
    for (const nb::handle tensor : tensors) names().increment_version(tensor);
    return;
  }
  const nb::object all = owned(PyTuple_New(std::ssize(tensors)));
  for (Py_ssize_t i = 0; const nb::handle tensor : tensors)
    PyTuple_SET_ITEM(all.ptr(), i++, tensor.inc_ref().ptr());
  names().increment_version(all);
}

}  // namespace tilewright::python::pytorch
