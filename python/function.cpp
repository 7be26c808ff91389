#include "function.h"

#include <algorithm>

namespace tilewright::python {
namespace {

[[noreturn]] void refuse(const Signature& signature, const std::string& reason) {
  PyErr_Format(PyExc_TypeError, "%s: %s", spell(signature, false).c_str(), reason.c_str());
  throw PythonError();
}

class Function {
 public:
  Function(Signature signature, std::function<Object(Arguments&)> body)
      : signature_(std::move(signature)),
        body_(std::move(body)),
        documentation_(spell(signature_, false) + "\n--\n\n" + signature_.documentation),
        definition_{signature_.name.c_str(),
                    reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(enter)),
                    METH_FASTCALL | METH_KEYWORDS, documentation_.c_str()} {
    for (const Parameter& each : signature_.parameters) {
      names_.emplace_back(PyUnicode_InternFromString(each.name.c_str()));
      required_count_ += each.usual.empty() ? 1 : 0;
      positional_count_ += each.is_by_name ? 0 : 1;
    }
  }

  PyMethodDef* definition() { return &definition_; }

 private:
  static PyObject* enter(PyObject* owner, PyObject* const* values, Py_ssize_t count, PyObject* keywords) {
    try {
      const auto& function = *static_cast<const Function*>(PyCapsule_GetPointer(owner, nullptr));
      Arguments arguments = function.match(values, count, keywords);
      return function.body_(arguments).release();
    } catch (...) {
      raise_current_exception();
      return nullptr;
    }
  }

  std::size_t place_of(PyObject* keyword) const {
    auto found = std::find(names_.begin(), names_.end(), keyword);
    if (found == names_.end())
      found = std::ranges::find_if(names_, [&](auto& name) { return PyUnicode_Compare(name, keyword) == 0; });
    if (found == names_.end()) refuse(signature_, "there is no parameter " + repr_of(keyword));
    return found - names_.begin();
  }

  Arguments match(PyObject* const* values, std::size_t count, PyObject* keywords) const {
    if (count > positional_count_)
      refuse(signature_, "it was given " + std::to_string(count) + " arguments without names");
    Arguments arguments{{}, signature_};
    std::copy_n(values, count, arguments.given.begin());
    for (Py_ssize_t i = 0; keywords != nullptr && i < Py_SIZE(keywords); ++i) {
      const std::size_t place = place_of(PyTuple_GetItem(keywords, i));
      if (std::exchange(arguments.given[place], values[count + i]) != nullptr)
        refuse(signature_, signature_.parameters[place].name + " was given twice");
    }
    for (std::size_t i = count; i < required_count_; ++i) {
      if (arguments.given[i] == nullptr) refuse(signature_, signature_.parameters[i].name + " is missing");
    }
    return arguments;
  }

  Signature signature_;
  std::function<Object(Arguments&)> body_;
  std::string documentation_;
  PyMethodDef definition_;
  std::vector<Object> names_;
  std::size_t required_count_ = 0, positional_count_ = 0;
};

}  // namespace

void Arguments::refuse_type(std::size_t place) const {
  take_error(PyExc_Exception);
  refuse(signature, signature.parameters[place].name + " must be " + signature.parameters[place].type);
}

Object make_function(Signature signature, std::function<Object(Arguments&)> body) {
  auto* function = new Function(std::move(signature), std::move(body));
  const Object owner(PyCapsule_New(function, nullptr, [](PyObject* capsule) {
    delete static_cast<Function*>(PyCapsule_GetPointer(capsule, nullptr));
  }));
  return Object(PyCFunction_NewEx(function->definition(), owner, to_python("tilewright")));
}

}  // namespace tilewright::python
