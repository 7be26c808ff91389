// These parse their own arguments, since nanobind fixes a function's parameters when it is compiled.
#include "function.h"

#include <nanobind/stl/string_view.h>

#include <memory_resource>

#include "binding.h"
#include "signature.h"

namespace tilewright::python {
namespace {

using Kind = Parameter::Kind;
using Role = OperandDescription::Role;

constexpr int max_parameters = detail::max_operands + detail::max_settings + 2;
using Arguments = std::array<PyObject*, max_parameters>;

/// Sets Python's error to the exception that is being handled, as nanobind would.
void raise_current_exception() {
  static PyObject* const rethrow = nb::cpp_function([] { throw; }).release().ptr();
  PyObject_CallNoArgs(rethrow);
}

class Function {
 public:
  /// With no `caller`, it gives the size of that `scratch` operand.
  static nb::object make(const Operation& operation, std::optional<Caller> caller, std::size_t scratch = 0) {
    auto* function = new Function(operation, caller, scratch);
    const nb::capsule owner(function, [](void* held) noexcept { delete static_cast<Function*>(held); });
    return nb::steal(PyCFunction_NewEx(&function->definition_, owner.ptr(), nb::str("tilewright").ptr()));
  }

 private:
  Function(const Operation& operation, std::optional<Caller> caller, std::size_t scratch)
      : operation_(operation),
        description_(operation.description()),
        caller_(caller),
        scratch_(scratch),
        parameters_(caller ? parameters_of(description_) : scratch_parameters_of(description_)),
        name_(description_.name +
              (caller
                   ? ""
                   : "_" +
                         description_.operands
                             .at(std::ranges::count(parameters_, Kind::operand, &Parameter::kind) + scratch)
                             .name +
                         "_bytes")),
        documentation_(name_ + "(" + spell(parameters_, false) + ")\n--\n\n" +
                       documentation_of(description_)),
        definition_{name_.c_str(), reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(enter)),
                    METH_FASTCALL | METH_KEYWORDS, documentation_.c_str()} {
    for (const Parameter& each : parameters_) {
      names_.push_back(nb::steal(PyUnicode_InternFromString(each.name.c_str())));
      hashed_names_.emplace_back(each.name);
      positional_count_ += each.usual.empty() ? 1 : 0;
      operand_count_ += each.kind == Kind::operand ? 1 : 0;
    }
  }

  static PyObject* enter(PyObject* owner, PyObject* const* values, Py_ssize_t count, PyObject* keywords) {
    try {
      const auto& function = *static_cast<const Function*>(PyCapsule_GetPointer(owner, nullptr));
      return function.call(function.match(values, count, keywords)).release().ptr();
    } catch (...) {
      raise_current_exception();
      return nullptr;
    }
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    throw nb::type_error((name_ + "(" + spell(parameters_, false) + "): " + reason).c_str());
  }

  std::size_t place_of(nb::handle keyword) const {
    auto found = std::ranges::find(names_, keyword.ptr(), &nb::object::ptr);
    if (found == names_.end())
      found = std::ranges::find_if(names_, [&](auto& name) { return name.equal(keyword); });
    if (found == names_.end()) refuse(std::string("there is no parameter ") + nb::repr(keyword).c_str());
    return found - names_.begin();
  }

  /// Null for a parameter that was left out.
  Arguments match(PyObject* const* values, std::size_t count, PyObject* keywords) const {
    if (count > positional_count_)
      refuse("it was given " + std::to_string(count) + " arguments without names");
    Arguments given = {};
    std::copy_n(values, count, given.begin());
    for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
      const std::size_t place = place_of(PyTuple_GET_ITEM(keywords, i));
      if (std::exchange(given[place], values[count + i]) != nullptr)
        refuse(parameters_[place].name + " was given twice");
    }
    for (std::size_t i = count; i < positional_count_; ++i) {
      if (given[i] == nullptr) refuse(parameters_[i].name + " is missing");
    }
    return given;
  }

  template <typename T>
  T read(std::size_t place, nb::handle value) const {
    T result = {};
    if (!nb::try_cast(value, result)) refuse(parameters_[place].name + " must be " + parameters_[place].type);
    return result;
  }

  OptionValue read_option(std::size_t place, nb::handle value) const {
    const Name& name = hashed_names_[place];
    const std::string_view type = parameters_[place].type;
    if (type == "int") return {name, read<std::int64_t>(place, value)};
    if (type == "bool") return {name, read<bool>(place, value)};
    if (type == "str") return {name, read<std::string_view>(place, value)};
    return {name, read<double>(place, value)};
  }

  nb::object call(const Arguments& given) const {
    alignas(OptionValue) std::array<std::byte, detail::max_settings * sizeof(OptionValue)> room;
    std::pmr::monotonic_buffer_resource stack(room.data(), room.size());
    std::pmr::vector<OptionValue> options(&stack);
    options.reserve(parameters_.size() - operand_count_);
    std::optional<Config> config;
    StreamHandle stream;
    for (std::size_t i = operand_count_; i < parameters_.size(); ++i) {
      if (given[i] == nullptr || (given[i] == Py_None && parameters_[i].usual == "None")) continue;
      if (parameters_[i].kind == Kind::option) options.push_back(read_option(i, given[i]));
      if (parameters_[i].kind == Kind::config) config = config_of(read<Knobs>(i, given[i]));
      if (parameters_[i].kind == Kind::stream) stream = read<std::uintptr_t>(i, given[i]);
    }

    Arrays arrays(caller_.value_or(Caller::torch_module), stream);
    std::array<std::optional<TensorView>, detail::max_operands> views;
    std::array<OperandArgument, detail::max_operands> all;
    for (std::size_t i = 0; i < operand_count_; ++i) {
      const std::size_t place = parameters_[i].place;
      const OperandDescription& operand = description_.operands[place];
      if (operand.is_optional && (given[i] == nullptr || given[i] == Py_None)) continue;
      const char* name = operand.name.c_str();
      all[place] = views[place].emplace(operand.role == Role::input ? arrays.input(name, given[i])
                                                                    : arrays.output(name, given[i]));
    }
    const std::span<const OperandArgument> operands(all.data(), operand_count_);
    if (!caller_) return nb::cast(operation_.scratch_bytes(operands, options).at(scratch_));
    launch([&](const Stream& on) { operation_.launch(on, operands, options, config); }, arrays);
    return nb::none();
  }

  Operation operation_;
  const OperationDescription& description_;
  std::optional<Caller> caller_;
  std::size_t scratch_;
  std::vector<Parameter> parameters_;
  std::string name_, documentation_;
  PyMethodDef definition_;
  std::vector<nb::object> names_;
  std::vector<Name> hashed_names_;
  std::size_t positional_count_ = 0, operand_count_ = 0;
};

}  // namespace

nb::object function_of(const Operation& operation, Caller caller) {
  return Function::make(operation, caller);
}

nb::object scratch_function_of(const Operation& operation, std::size_t place) {
  return Function::make(operation, std::nullopt, place);
}

}  // namespace tilewright::python
