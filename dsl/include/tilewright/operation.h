// One description of an operation: what a user calls, which is one or more launches. Its checks, flags,
// config files, tuning, prebuilding and PyTorch op all follow from it. See docs/operations.md.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "tilewright/config.h"
#include "tilewright/reference.h"
#include "tilewright/tilewright.h"

namespace tilewright {
namespace detail {
struct OperationPlan;
constexpr int max_operands = 16;
constexpr int max_knobs = 16;
/// Symbols, options, types that may vary and layout flags, all together.
constexpr int max_settings = 24;
constexpr int max_launches = 8;
}  // namespace detail

/// All that a call fixes but the contents of its operands. Each look-up throws `InputError` for a wrong name.
class Sizes {
 public:
  /// A symbol such as "K", or an integer or boolean option.
  std::int64_t size(std::string_view name) const;
  /// A floating-point option.
  float number(std::string_view name) const;
  DType dtype(std::string_view operand) const;

 private:
  friend class Operands;
  friend struct detail::OperationPlan;
  Sizes() = default;
  const detail::OperationPlan* plan_ = nullptr;
  std::array<std::int32_t, detail::max_settings> values_ = {};
};

/// The operands of a call, which agree with the description.
class Operands : public Sizes {
 public:
  /// With exactly the axes that were described.
  const TensorView& operator[](std::string_view name) const;
  /// For a reference: one row of an input, or one element.
  std::vector<double> row(std::string_view name, std::int64_t row) const;
  double at(std::string_view name, std::int64_t row, std::int64_t column) const;

 private:
  friend struct detail::OperationPlan;
  explicit Operands(const Sizes& sizes);
  const std::byte* address(std::string_view name, std::int64_t row, std::int64_t column) const;
  std::array<std::optional<TensorView>, detail::max_operands> views_;
};

/// A value for each knob. It may be a constant parameter of a kernel.
class Knobs {
 public:
  int operator[](std::string_view name) const;
  /// From the knobs that are named as its members: `num_warps`, `num_stages`, and those for AMD GPUs.
  LaunchOptions launch_options() const;
  Config to_config() const;
  bool operator==(const Knobs&) const = default;

 private:
  friend struct detail::OperationPlan;
  Knobs() = default;
  const detail::OperationPlan* plan_ = nullptr;
  std::uint64_t plan_id_ = 0;  ///< A kernel's variants can outlive a plan, whose address is then used again.
  std::array<int, detail::max_knobs> values_ = {};
};

/// The launches of one call, in order, held without allocating.
class Calls {
 public:
  Calls();
  Calls(Call&& only);
  Calls(std::initializer_list<Call> all);
  void push_back(Call call);

  std::size_t size() const { return size_; }
  const Call& operator[](std::size_t index) const;
  void launch(const Stream& stream) const;

 private:
  std::array<std::optional<Call>, detail::max_launches> calls_;
  std::size_t size_ = 0;
};

/// A function of the operands and the knobs that gives a `Call`, or `Calls`.
class BindFunction {
 public:
  BindFunction() = default;
  template <std::invocable<const Operands&, const Knobs&> Function>
  BindFunction(Function function) {
    if constexpr (std::same_as<std::invoke_result_t<Function, const Operands&, const Knobs&>, Call>) {
      one_ = std::move(function);
    } else {
      several_ = std::move(function);
    }
  }

  explicit operator bool() const { return one_ || several_; }
  bool may_launch_several() const { return static_cast<bool>(several_); }
  Calls operator()(const Operands& operands, const Knobs& knobs) const;
  /// Spares a lone call, which is large, the copy into `Calls`.
  void launch(const Stream& stream, const Operands& operands, const Knobs& knobs) const;

 private:
  std::function<Call(const Operands&, const Knobs&)> one_;
  std::function<Calls(const Operands&, const Knobs&)> several_;
};

/// A number, a symbol such as "K", or a formula of them with + - * and /, which rounds up: "K / group_size".
struct Extent {
  Extent(int number) : formula(std::to_string(number)) {}
  Extent(const char* text) : formula(text) {}
  std::string formula;
};

/// The types that an operand may have. The first is the command's default.
struct Types {
  Types(DType only) : any_of{only} {}
  Types(std::initializer_list<DType> all) : any_of(all) {}
  std::vector<DType> any_of;
  std::string like = {};
};
/// The type of an earlier operand.
Types like(std::string operand);

/// Made by the functions below it.
struct OperandDescription {
  enum class Role : std::uint8_t { input, in_place, output, scratch };
  using Content = std::function<std::vector<double>(const Sizes&)>;
  using Bytes = std::function<std::int64_t(const Sizes&)>;

  /// The magnitudes of its random values, in place of 0.001 to 1 for floats and 1 to 127 for integers.
  OperandDescription with_values(double least, double greatest, bool either_sign = true) const;
  /// For an input that cannot be random, such as a page table: its elements, row by row.
  OperandDescription with_content(Content make) const;
  /// A flag, such as "w-layout", that makes this matrix `row` or `column` major. Each is tuned for itself.
  OperandDescription with_layout_flag(std::string flag) const;

  Role role;
  std::string name;
  std::vector<Extent> extents;
  Types types;
  double smallest = 0;
  double largest = 0;
  bool is_signed = true;
  Content content = {};
  std::string layout_flag = {};
  Bytes bytes = {};
};

// A matrix whose rows are the batch may be given with several leading axes, which are merged.
OperandDescription input(std::string name, std::vector<Extent> extents, Types types);
/// Read, and also written.
OperandDescription in_place(std::string name, std::vector<Extent> extents, Types types);
OperandDescription output(std::string name, std::vector<Extent> extents, Types types);
/// A vector of at least this many i8, which the caller owns.
OperandDescription scratch(std::string name, OperandDescription::Bytes bytes);

/// The flag of a symbol.
struct SymbolDescription {
  std::string name;
  int usual = 256;
  std::string help = {};
  /// False for a size that has no bearing on the best config, such as a pool's. One file then serves all its
  /// values, and the default config is chosen as for `usual`.
  bool is_in_file_name = true;
};

/// A scalar argument. An integer or a boolean is in the name of the config file, and may be in a formula.
struct OptionDescription {
  std::string name;
  std::variant<int, bool, double> usual;
  std::string help = {};
  int least = 1;  ///< Of an integer.
};

struct KnobDescription {
  std::string name;
  /// Those that the tuner tries. The first is the default. A config may give others.
  std::vector<int> values;
  int greatest = 1 << 16;
};

/// The functions may be called from several threads at once, and must give the same answer every time.
struct OperationDescription {
  std::string name;
  std::string summary = {};
  /// Inputs, then those updated in place, then outputs, then scratch.
  std::vector<OperandDescription> operands;
  /// The symbol that varies from call to call. A config file has an entry for each of some of its values.
  std::string batch = "M";
  std::vector<SymbolDescription> symbols = {};
  std::vector<OptionDescription> options = {};
  std::vector<KnobDescription> knobs = {};
  /// Must not read the operands' memory, since there is none when prebuilding.
  BindFunction bind;

  /// Why these sizes are refused, or nothing if they are not.
  std::function<std::string(const Sizes&)> refusal = {};
  /// The inputs are on the host. Without it, configs are checked against the default one on the CPU.
  std::function<Reference(const Operands&, std::string_view output, const Sample&)> reference = {};
  /// A formula, for rates and time limits. Without it, one for each element of the operands.
  std::string flops = {};

  /// Which combinations of the knobs' values are worth trying. The first of them is the default.
  std::function<bool(const Sizes&, const Knobs&, const DeviceProperties&)> allows = {};
  /// A cost model: the default, where no file gives a config. Knobs left out have their first values.
  std::function<Config(const Sizes&, const DeviceProperties&)> default_config = {};
  /// Where the search starts, likeliest first, in place of all the combinations.
  std::function<std::vector<Config>(const Sizes&, const DeviceProperties&)> candidates = {};
  /// What it tries next to a config that did well. With no `candidates`, each knob's other values by default.
  std::function<std::vector<Config>(const Sizes&, const Knobs&, const DeviceProperties&)> neighbours = {};
  /// For a config file that another program names. It must not depend on the batch.
  std::function<std::string(const Sizes&, const DeviceProperties&)> file_name = {};
};

struct OptionValue {
  std::string_view name;
  double value = 0;
};

/// Copies share one description. Every member may be called from several threads at once.
class Operation {
 public:
  /// A mistake in the description is thrown by each use, since a global's constructor must not throw.
  explicit Operation(OperationDescription description);

  /// Checks the operands, chooses a config and launches. `config` changes knobs of the default, and then no
  /// file is read. Nothing is launched if all outputs are empty. A warm call allocates nothing.
  void operator()(const Stream& stream, std::initializer_list<TensorView> operands,
                  std::initializer_list<OptionValue> options = {},
                  const std::optional<Config>& config = std::nullopt) const;
  void launch(const Stream& stream, std::span<const TensorView> operands,
              std::span<const OptionValue> options, const std::optional<Config>& config) const;

  // The steps of a call, for an operation that is part of another.
  Operands check(std::span<const TensorView> operands, std::span<const OptionValue> options = {}) const;
  Knobs choose(Device device, const Operands& operands,
               const std::optional<Config>& config = std::nullopt) const;

  /// The size of each scratch operand, for a call with these others.
  std::vector<std::int64_t> scratch_bytes(std::span<const TensorView> others,
                                          std::span<const OptionValue> options = {}) const;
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
