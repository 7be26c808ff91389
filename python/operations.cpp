// The library's operations and users', as functions and as descriptions.
#include "binding.h"
#include "tilewright/library.h"

namespace tilewright::python {
namespace {

/// Not those that are `written` by hand, nor one whose tables only C++ can fill.
std::vector<Operation> described_operations(PyObject* written) {
  std::vector<Operation> all;
  for (const Operation& operation : library_operations()) {
    const OperationDescription& description = operation.description();
    if (find_attribute(written, description.name.c_str()) != nullptr ||
        description.name == "lora_grouped_gemm")
      continue;
    all.push_back(operation);
    for (const auto& [option, form] : description.forms) all.push_back(*form);
  }
  return all;
}

std::vector<Object> describe_operands(const OperationDescription& description) {
  constexpr std::array roles = {"input", "in_place", "output", "scratch"};
  std::vector<Object> all;
  for (const OperandDescription& operand : description.operands) {
    std::vector<std::string_view> extents, types;
    for (const Extent& extent : operand.extents) extents.emplace_back(extent.formula);
    for (const DType dtype : operand.types.any_of) types.push_back(name_of(dtype));
    all.push_back(tuple_of(operand.name, roles.at(static_cast<std::size_t>(operand.role)), extents, types,
                           operand.types.like, operand.is_optional, operand.shape || operand.is_updated,
                           operand.may_be_column));
  }
  return all;
}

std::map<std::string, std::string> stubs_of(const OperationDescription& description) {
  const Signature whole = signature_of(description);
  std::map<std::string, std::string> stubs;
  stubs[whole.name] = "def " + spell(whole, true) + " -> None:\n    " + repr_of(whole.documentation) + "\n";
  for (const OperandDescription& operand : description.operands) {
    if (operand.role != OperandDescription::Role::scratch) continue;
    const Signature size = scratch_signature_of(description, operand);
    stubs[size.name] = "def " + spell(size, true) + " -> int: ...\n";
  }
  return stubs;
}

std::vector<Object> instances_of(const Object& type, const std::vector<Operation>& operations) {
  std::vector<Object> all;
  for (const Operation& operation : operations) {
    const Object& self = all.emplace_back(type());
    const OperationDescription& description = operation.description();
    set_attribute(self, "name", description.name);
    set_attribute(self, "batch", description.batch);
    set_attribute(self, "operands", describe_operands(description));
    set_attribute(self, "stubs", stubs_of(description));
    define(self, "function", {}, [=] { return function_of(operation, Caller::user); });
    define(self, "for_torch", {}, [=] { return function_of(operation, Caller::torch_module); });
    define(self, "scratch_function", {{"place", "int"}},
           [=](std::size_t place) { return scratch_function_of(operation, place); });
  }
  return all;
}

}  // namespace

void add_operations(PyObject* module, PyObject* for_torch) {
  const Object type =
      import_module("builtins")
          .attribute("type")("Operation", tuple_of(),
                             std::map<std::string, std::string>{{"__module__", "tilewright._native"}});
  set_attribute(module, "Operation", type);
  const std::vector<Operation> library = described_operations(module);
  set_attribute(module, "library", instances_of(type, library));
  for (const Operation& operation : library)
    set_attribute(for_torch, operation.description().name, function_of(operation, Caller::torch_module));
  define(module, "load_operations", {{"file", "str | PathLike[str]"}},
         [=](const std::filesystem::path& file) {
           const OperationLibrary loaded = [&] {
             const Unlocked unlocked;
             return load_operations(file);
           }();
           return tuple_of(loaded.hash, instances_of(type, loaded.operations));
         });
}

}  // namespace tilewright::python
