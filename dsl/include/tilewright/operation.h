// An operation is what a user calls: one or more launches, with operands and knobs. See docs/operations.md.
#pragma once

#include <filesystem>
#include <memory>

#include "tilewright/description.h"
#include "tilewright/shared_memory.h"
#include "tilewright/tilewright.h"

namespace tilewright {

/// An operand of a call, or none. It refers to the caller's view.
struct OperandArgument {
  OperandArgument(const TensorView& given) : view(&given) {}
  OperandArgument(const std::optional<TensorView>& given) : view(given ? &*given : nullptr) {}
  OperandArgument(std::nullopt_t /*none*/ = std::nullopt) {}
  const TensorView* view = nullptr;
};

/// A number, a boolean, an enumerator, or one of the option's words. An empty optional is left out.
struct OptionValue {
  template <typename T>
    requires std::is_arithmetic_v<T> || std::is_enum_v<T>
  OptionValue(Name option, T given) : name(option), value(static_cast<double>(given)) {}
  OptionValue(Name option, std::optional<float> given) : name(option), value(given) {}
  OptionValue(Name option, std::string_view given) : name(option), word(given) {}
  Name name;
  std::optional<double> value;
  std::optional<std::string_view> word;
};

/// Copies share one description. Every member may be called from several threads at once.
class Operation {
 public:
  /// A mistake in the description is thrown by each use, since a global's constructor must not throw.
  explicit Operation(OperationDescription description);

  /// Checks the operands, chooses a config and launches. `config` changes knobs of the default, and then no
  /// file is read. Nothing is launched if all outputs are empty. With no config, a warm call allocates
  /// nothing.
  void operator()(const Stream& stream, std::initializer_list<OperandArgument> operands,
                  std::initializer_list<OptionValue> options = {},
                  const std::optional<Config>& config = std::nullopt) const;
  void launch(const Stream& stream, std::span<const OperandArgument> operands,
              std::span<const OptionValue> options, const std::optional<Config>& config) const;

  // The steps of a call, for an operation that is part of another. What they give must not outlive this one.
  Operands check(Device device, std::initializer_list<OperandArgument> operands,
                 std::initializer_list<OptionValue> options = {}) const;
  Knobs choose(const Operands& operands, const std::optional<Config>& config = std::nullopt) const;

  /// The size of each scratch operand, for a call with these others.
  std::vector<std::int64_t> scratch_bytes(std::span<const OperandArgument> others,
                                          std::span<const OptionValue> options = {}) const;
  std::vector<std::int64_t> scratch_bytes(std::initializer_list<OperandArgument> others,
                                          std::initializer_list<OptionValue> options = {}) const {
    return scratch_bytes(std::span(others), std::span(options));
  }
  const OperationDescription& description() const;

 private:
  friend struct detail::OperationPlan;
  std::shared_ptr<const detail::OperationPlan> plan_;
  std::string mistake_;
};

struct OperationLibrary {
  std::filesystem::path path;  ///< Of the shared library.
  std::string hash;            ///< Of its content.
  std::vector<Operation> operations;
};

/// Loads a shared library for the life of the process, and gives what it exports. A C++ source is first built
/// into the cache directory by $CXX, or else `c++`, unless it is there.
OperationLibrary load_operations(const std::filesystem::path& file);

namespace detail {
bool export_operation(const tilewright::Operation& operation, const char* release);
}

}  // namespace tilewright

/// The loader looks for this in a library's bytes before it runs any of its code.
#define TILEWRIGHT_RELEASE_MARK "tilewright operations of release 0.1.0"

/// After an `Operation` at namespace scope: offers it to `load_operations`, and so to the command and
/// PyTorch.
#define TILEWRIGHT_EXPORT(operation)                                  \
  [[maybe_unused]] static const bool tilewright_exports_##operation = \
      ::tilewright::detail::export_operation(operation, TILEWRIGHT_RELEASE_MARK)
