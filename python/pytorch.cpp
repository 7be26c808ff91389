#include "pytorch.h"

#include <utility>

#include "libtorch.h"
#include "tilewright/error.h"

namespace tilewright::python::pytorch {
namespace {

/// It takes one tensor in PyTorch 2.4, and later an iterable of them.
bool takes_iterable(const Object& increment_version) {
  try {
    increment_version(tuple_of());
    return true;
  } catch (const PythonError&) {
    take_error(PyExc_Exception);
    return false;
  }
}

/// Looked up once, since that would cost more than the checks.
struct Names {
  Object torch = import_module("torch");
  Object core = torch.attribute("_C");
  Object tensor_type = torch.attribute("Tensor");
  Object parameter_type = torch.attribute("nn").attribute("Parameter");
  Object dtype_type = torch.attribute("dtype");
  std::optional<Libtorch> libtorch = Libtorch::find(core);
  Object is_neg = tensor_type.attribute("is_neg");
  Object is_grad_enabled = torch.attribute("is_grad_enabled");
  Object is_tracing = core.attribute("_is_tracing");
  Object has_transforms = core.attribute("_are_functorch_transforms_active");
  Object dispatch_modes = core.attribute("_len_torch_dispatch_stack");
  Object has_function_mode = core.attribute("_is_torch_function_mode_enabled");
  Object has_torch_function = torch.attribute("overrides").attribute("has_torch_function_unary");
  Object increment_version = core.attribute("_increment_version");
  bool increments_several = takes_iterable(increment_version);
  Object forward_ad = torch.attribute("autograd").attribute("forward_ad");
  Object forward_ad_variables = forward_ad.attribute("__dict__");
  Object requires_grad{PyUnicode_InternFromString("requires_grad")};
  Object is_meta{PyUnicode_InternFromString("is_meta")};
  Object torch_dispatch{PyUnicode_InternFromString("__torch_dispatch__")};
  Object dual_level{PyUnicode_InternFromString("_current_level")};
};

/// Never freed, since Python may have ended by then.
const Names* known_names = nullptr;

/// Apart, so that `names` is inlined.
[[gnu::noinline]] const Names& look_up_names() { return *(known_names = new Names); }

const Names& names() { return known_names != nullptr ? *known_names : look_up_names(); }

bool is_true(PyObject* value) { return value == Py_True; }

bool has_usual_type(PyObject* value) {
  return type_of(value) == names().tensor_type || type_of(value) == names().parameter_type;
}

/// Null if Python must be asked, as about a subclass, which may override the answers.
const Libtorch::Tensor* unwrap(PyObject* tensor) {
  return names().libtorch && has_usual_type(tensor) ? Libtorch::unwrap(tensor) : nullptr;
}

bool has(PyObject* tensor, PyObject* property) { return is_true(Object(PyObject_GetAttr(tensor, property))); }

bool is_neg(PyObject* tensor) {
  const Libtorch::Tensor* held = unwrap(tensor);
  return held != nullptr ? names().libtorch->is_neg(*held) : is_true(names().is_neg(tensor));
}

bool requires_grad(PyObject* tensor) {
  const Libtorch::Tensor* held = unwrap(tensor);
  return held != nullptr ? names().libtorch->requires_grad(held->implementation)
                         : has(tensor, names().requires_grad);
}

bool is_grad_enabled() {
  return names().libtorch ? names().libtorch->is_grad_enabled() : is_true(names().is_grad_enabled());
}

bool is_tracing() {
  return names().libtorch ? names().libtorch->tracing_state() != nullptr : is_true(names().is_tracing());
}

bool has_mode() {
  if (const auto& libtorch = names().libtorch)
    return libtorch->dispatch_modes() > 0 || libtorch->has_function_mode();
  return from_python<int>(names().dispatch_modes()) > 0 || is_true(names().has_function_mode());
}

bool has_dual_level() {
  PyObject* const level = PyDict_GetItemWithError(names().forward_ad_variables, names().dual_level);
  return from_python<int>(level) >= 0;
}

bool has_proxy_mode() {
  const Object key = names().core.attribute("_TorchDispatchModeKey").attribute("PROXY");
  return names().core.attribute("_get_dispatch_mode")(key) != Py_None ||
         names().torch.attribute("_ops").attribute("_get_dispatch_mode_pre_dispatch")(key) != Py_None;
}

bool is_plain_value(PyObject* value) {
  return value == Py_None || type_of(value) == names().dtype_type || PyLong_Check(value) ||
         PyUnicode_Check(value) || PyFloat_Check(value);
}

bool overrides_dispatch(PyObject* type) {
  return Object(PyObject_GetAttr(type, names().torch_dispatch)) !=
         Object(PyObject_GetAttr(names().tensor_type, names().torch_dispatch));
}

}  // namespace

bool needs_dispatcher(PyObject* arguments, PyObject* keywords) {
  const Names& torch = names();
  if (has_mode() || is_tracing() || is_true(torch.has_transforms()) || has_dual_level()) return true;
  const bool follows_gradients = is_grad_enabled();
  bool is_first = true;
  const auto is_special = [&](PyObject* value) {
    if (!has_usual_type(value)) {
      if (is_plain_value(value)) return false;
      if (is_true(torch.has_torch_function(value))) return true;
      if (!is_tensor(value)) return false;
      if (overrides_dispatch(type_of(value))) return true;
    }
    // A launch refuses any later one on another device.
    return (std::exchange(is_first, false) && has(value, torch.is_meta)) || is_neg(value) ||
           (follows_gradients && requires_grad(value));
  };
  const Py_ssize_t count = PyTuple_Size(arguments);
  check(count);
  for (Py_ssize_t i = 0; i < count; ++i) {
    if (is_special(PyTuple_GetItem(arguments, i))) return true;
  }
  PyObject* value = nullptr;
  for (Py_ssize_t place = 0; PyDict_Next(keywords, &place, nullptr, &value) != 0;) {
    if (is_special(value)) return true;
  }
  return false;
}

bool is_tensor(PyObject* array) {
  if (known_names == nullptr) {
    static PyObject* const name = PyUnicode_InternFromString("torch");
    PyObject* const torch = PyDict_GetItem(PyImport_GetModuleDict(), name);
    if (torch == nullptr || find_attribute(torch, "Tensor") == nullptr) return false;
  }
  return has_usual_type(array) ||
         PyObject_TypeCheck(
             array, reinterpret_cast<PyTypeObject*>(static_cast<PyObject*>(names().tensor_type))) != 0;
}

Checker::Checker() : is_grad_enabled_(is_grad_enabled()), has_dual_level_(has_dual_level()) {
  if (is_tracing() || (has_mode() && has_proxy_mode()))
    throw InputError("it is being traced, and the graph would lack this call. Use tilewright.torch.");
}

void Checker::require_plain(PyObject* tensor) const {
  if (is_neg(tensor))
    throw InputError("it has the negative bit, so its memory does not hold its values. Use resolve_neg().");
  if ((is_grad_enabled_ && requires_grad(tensor)) ||
      (has_dual_level_ &&
       names().forward_ad.attribute("unpack_dual")(tensor).attribute("tangent") != Py_None)) {
    throw InputError(
        "it requires gradients, which no kernel gives. Pass its detach(), or call under torch.no_grad().");
  }
}

bool describe(PyObject* array, dlpack::Description& description) {
  const Libtorch::Tensor* held = is_tensor(array) ? unwrap(array) : nullptr;
  if (held == nullptr) return false;
  try {
    names().libtorch->describe(*held, &description);
  } catch (const std::exception& error) {
    const std::string_view text = error.what();  // A backtrace follows its first line.
    throw InputError(std::string(text.substr(0, text.find('\n'))));
  }
  // A view of freed storage has its offset for an address.
  if (std::int64_t bytes = 0; names().libtorch->storage_bytes(held, &bytes) == 0 && bytes == 0)
    description.data = nullptr;
  return true;
}

void mark_written(PyObject* tensor) {
  if (const Libtorch::Tensor* held = unwrap(tensor)) {
    if (!names().libtorch->is_inference(*held)) names().libtorch->bump_version(*held);
  } else {
    names().increment_version(names().increments_several ? tuple_of(tensor) : share(tensor));
  }
}

}  // namespace tilewright::python::pytorch
