// An operation as a Python function.
#include <algorithm>

#include "binding.h"

namespace tilewright::python {
namespace {

using Kind = Parameter::Kind;
using Role = OperandDescription::Role;

/// On the stack, and with no cost for the room that is not used.
template <typename T, std::size_t Capacity>
struct Few {
  static_assert(std::is_trivially_destructible_v<T>);
  Few() {}
  /// What `make` returns is built in its place.
  T& add(const auto& make) { return *new (&values[size++]) T(make()); }
  union {
    T values[Capacity];  // NOLINT(*-c-arrays)
  };
  std::size_t size = 0;
};

std::vector<Name> names_of(const std::vector<OptionDescription>& options) {
  std::vector<Name> names;
  names.reserve(options.size());
  for (const OptionDescription& option : options) names.emplace_back(option.name);
  return names;
}

/// With no `caller`, it gives the size of that `scratch` operand.
struct Call {
  OptionValue read_option(const Arguments& arguments, std::size_t place) const {
    const Kind kind = arguments.signature.parameters[place].kind;
    const Name& name = option_names[arguments.signature.parameters[place].place];
    if (kind == Kind::integer) return {name, arguments.read<std::int64_t>(place)};
    if (kind == Kind::boolean) return {name, arguments.read<bool>(place)};
    if (kind == Kind::word) return {name, arguments.read<std::string_view>(place)};
    return {name, arguments.read<double>(place)};
  }

  Object operator()(const Arguments& arguments) const {
    const std::span parameters = arguments.signature.parameters;
    Few<OptionValue, detail::max_settings> options;
    std::optional<Config> config;
    StreamHandle stream;
    for (std::size_t i = operand_count; i < parameters.size(); ++i) {
      PyObject* const given = arguments.given[i];
      if (given == nullptr || (given == Py_None && parameters[i].usual == std::string_view("None"))) continue;
      if (parameters[i].kind == Kind::config) {
        config = config_of(arguments.read<Knobs>(i));
      } else if (parameters[i].kind == Kind::stream) {
        stream = arguments.read<std::uintptr_t>(i);
      } else {
        options.add([&] { return read_option(arguments, i); });
      }
    }

    Arrays arrays(caller.value_or(Caller::torch_module), stream);
    Few<TensorView, detail::max_operands> views;
    std::array<OperandArgument, detail::max_operands> all;
    for (std::size_t i = 0; i < operand_count; ++i) {
      PyObject* const given = arguments.given[i];
      const OperandDescription& operand = description.operands[parameters[i].place];
      if (operand.is_optional && (given == nullptr || given == Py_None)) continue;
      all[parameters[i].place] =
          views.add([&] { return arrays.view(operand.name.c_str(), given, operand.role != Role::input); });
    }
    const std::span<const OperandArgument> operands(all.data(), operand_count);
    const std::span<const OptionValue> values(options.values, options.size);
    if (!caller) return to_python(operation.scratch_bytes(operands, values).at(scratch));
    launch([&](const Stream& on) { operation.launch(on, operands, values, config); }, arrays);
    return share(Py_None);
  }

  Operation operation;
  std::size_t operand_count;
  std::optional<Caller> caller;
  std::size_t scratch = 0;
  const OperationDescription& description = operation.description();
  std::vector<Name> option_names = names_of(description.options);
};

}  // namespace

Object function_of(const Operation& operation, Caller caller) {
  const OperationDescription& description = operation.description();
  return make_function(signature_of(description), Call{operation, description.operands.size(), caller});
}

Object scratch_function_of(const Operation& operation, std::size_t place) {
  const std::vector<OperandDescription>& all = operation.description().operands;
  const std::size_t others = all.size() - std::ranges::count(all, Role::scratch, &OperandDescription::role);
  return make_function(scratch_signature_of(operation.description(), all.at(others + place)),
                       Call{operation, others, std::nullopt, place});
}

}  // namespace tilewright::python
