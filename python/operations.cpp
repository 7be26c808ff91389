// The library's operations and users', as functions and as descriptions.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "binding.h"
#include "function.h"
#include "signature.h"
#include "tilewright/library.h"

namespace tilewright::python {
namespace {

/// Not those that are `written` by hand, nor one whose tables only C++ can fill.
std::vector<Operation> described_operations(nb::handle written) {
  std::vector<Operation> all;
  for (const Operation& operation : library_operations()) {
    const OperationDescription& description = operation.description();
    if (nb::hasattr(written, description.name.c_str()) || description.name == "lora_grouped_gemm") continue;
    all.push_back(operation);
    for (const auto& [option, form] : description.forms) all.push_back(*form);
  }
  return all;
}

nb::list describe_operands(const Operation& operation) {
  constexpr std::array roles = {"input", "in_place", "output", "scratch"};
  nb::list all;
  for (const OperandDescription& operand : operation.description().operands) {
    nb::list extents, types;
    for (const Extent& extent : operand.extents) extents.append(extent.formula);
    for (const DType dtype : operand.types.any_of) types.append(std::string(name_of(dtype)));
    all.append(nb::make_tuple(operand.name, roles.at(static_cast<std::size_t>(operand.role)), extents, types,
                              operand.types.like, operand.is_optional, operand.shape || operand.is_updated,
                              operand.may_be_column));
  }
  return all;
}

std::map<std::string, std::string> stubs_of(const Operation& operation) {
  const OperationDescription& description = operation.description();
  std::map<std::string, std::string> stubs;
  stubs[description.name] = "def " + description.name + "(" + spell(parameters_of(description), true) +
                            ") -> None:\n    " + nb::repr(nb::cast(documentation_of(description))).c_str() +
                            "\n";
  for (const OperandDescription& operand : description.operands) {
    const std::string name = description.name + "_" + operand.name + "_bytes";
    if (operand.role == OperandDescription::Role::scratch)
      stubs[name] = "def " + name + "(" + spell(scratch_parameters_of(description), true) + ") -> int: ...\n";
  }
  return stubs;
}

}  // namespace

void add_operations(nb::module_& module, nb::module_& for_torch) {
  // PyTorch keeps its ops, and so their operations, past the interpreter's end.
  nb::set_leak_warnings(false);
  nb::class_<Operation>(module, "Operation")
      .def_prop_ro("name", [](const Operation& operation) { return operation.description().name; })
      .def_prop_ro("batch", [](const Operation& operation) { return operation.description().batch; })
      .def_prop_ro("operands", describe_operands)
      .def_prop_ro("stubs", stubs_of)
      .def("function", [](const Operation& operation) { return function_of(operation, Caller::user); })
      .def("for_torch",
           [](const Operation& operation) { return function_of(operation, Caller::torch_module); })
      .def("scratch_function", scratch_function_of);
  const std::vector<Operation> library = described_operations(module);
  module.attr("library") = library;
  for (const Operation& operation : library)
    for_torch.attr(operation.description().name.c_str()) = function_of(operation, Caller::torch_module);
  module.def(
      "load_operations",
      [](const std::filesystem::path& file) {
        OperationLibrary loaded = load_operations(file);
        return std::pair(std::move(loaded.hash), std::move(loaded.operations));
      },
      nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace tilewright::python
