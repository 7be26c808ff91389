// Users' operations.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "binding.h"
#include "tilewright/operation.h"

namespace tilewright::python {
namespace {

using Role = OperandDescription::Role;

std::vector<TensorView> views_of(Arrays& arrays, const OperationDescription& description,
                                 const nb::args& given) {
  const std::vector<OperandDescription>& operands = description.operands;
  if (given.size() > operands.size()) {
    throw InputError(description.name + ": it takes " + std::to_string(operands.size()) +
                     " operands, but was given " + std::to_string(given.size()));
  }
  std::vector<TensorView> views;
  views.reserve(given.size());
  for (const Array array : given) {
    const OperandDescription& operand = operands[views.size()];
    const char* name = operand.name.c_str();
    views.push_back(operand.role == Role::input ? arrays.input(name, array) : arrays.output(name, array));
  }
  return views;
}

/// The names are those in `given`, which must outlive the result.
std::vector<OptionValue> options_of(const nb::kwargs& given) {
  std::vector<OptionValue> options;
  for (const auto [name, value] : given) {
    OptionValue& option = options.emplace_back(nb::borrow<nb::str>(name).c_str());
    if (!nb::try_cast(value, option.value)) throw InputError(std::string(option.name) + " must be a number");
  }
  return options;
}

template <Caller Who>
void call(const Operation& operation, const nb::args& operands, const Knobs& config, StreamHandle stream,
          const nb::kwargs& options) {
  Arrays arrays(Who, stream);
  const std::vector<TensorView> views = views_of(arrays, operation.description(), operands);
  if (views.empty()) operation.check(views);  // It throws. With no array there would be no stream.
  launch([&](const auto&... arguments) { operation.launch(arguments...); }, arrays, views,
         options_of(options), config_of(config));
}

nb::list describe_operands(const Operation& operation) {
  constexpr std::array roles = {"input", "in_place", "output", "scratch"};
  nb::list all;
  for (const OperandDescription& operand : operation.description().operands) {
    std::vector<std::string> extents, types;
    extents.reserve(operand.extents.size());
    types.reserve(operand.types.any_of.size());
    for (const Extent& extent : operand.extents) extents.push_back(extent.formula);
    for (const DType dtype : operand.types.any_of) types.emplace_back(name_of(dtype));
    all.append(nb::make_tuple(operand.name, roles.at(static_cast<std::size_t>(operand.role)), extents, types,
                              operand.types.like));
  }
  return all;
}

}  // namespace

void add_operations(nb::module_& module) {
  nb::set_leak_warnings(
      false);  // PyTorch keeps its ops, and so their operations, past the interpreter's end.
  const auto define_call = [](auto& type, const char* name, auto function) {
    type.def(name, function, "operands"_a, "config"_a = nb::none(), "stream"_a = nb::none(), "options"_a);
  };
  nb::class_<Operation> type(module, "Operation");
  define_call(type, "__call__", call<Caller::user>);
  define_call(type, "_for_torch", call<Caller::torch_module>);
  type.def("scratch_bytes", [](const Operation& operation, const nb::args& others,
                               const nb::kwargs& options) {
    Arrays arrays(Caller::torch_module, std::nullopt);
    return operation.scratch_bytes(views_of(arrays, operation.description(), others), options_of(options));
  });
  type.def_prop_ro("name", [](const Operation& operation) { return operation.description().name; });
  type.def_prop_ro("summary", [](const Operation& operation) { return operation.description().summary; });
  type.def_prop_ro("_batch", [](const Operation& operation) { return operation.description().batch; });
  type.def_prop_ro("_operands", describe_operands);
  type.def_prop_ro("options", [](const Operation& operation) {
    nb::dict usual;
    for (const OptionDescription& option : operation.description().options)
      usual[option.name.c_str()] = nb::cast(option.usual);
    return usual;
  });
  module.def(
      "load_operations",
      [](const std::filesystem::path& file) {
        OperationLibrary library = load_operations(file);
        return std::pair(std::move(library.hash), std::move(library.operations));
      },
      nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace tilewright::python
