// One description of an operation. Its checks, flags, config files, tuning, prebuilding and Python functions
// all follow from it. See docs/operations.md.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "tilewright/operands.h"
#include "tilewright/reference.h"

namespace tilewright {

class Operation;

constexpr int max_extent = std::numeric_limits<std::int32_t>::max();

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
  template <typename T>
  using Rule = std::function<T(const Sizes&)>;

  /// A caller may leave it out. The tuner gives it if `is_given` says so, or always.
  OperandDescription optional(Rule<bool> is_given = {}) &&;
  /// In place of formulas. Its extents are then only for messages.
  OperandDescription with_shape(Rule<Shape> rule) &&;
  /// A vector that may also be given as a column, or if it has one element as a scalar.
  OperandDescription or_column() &&;
  /// An output that may share memory with this input, which the last launch does not read.
  OperandDescription may_replace(std::string input) &&;
  /// An output that is read too, if the rule says so.
  OperandDescription updated_if(Rule<bool> rule) &&;

  /// In place of `dtype`, `out-dtype` or `NAME-dtype`. If empty, the type has no bearing on the config.
  OperandDescription with_type_flag(std::string flag) &&;
  /// A flag, such as "w-layout", that makes this matrix `row` or `column` major. Each is tuned for itself.
  OperandDescription with_layout_flag(std::string flag, bool usually_by_columns = false) &&;
  /// The tuner's random values, in place of magnitudes of 0.001 to 1 for floats and 1 to 127 for integers.
  OperandDescription with_values(double least, double greatest, bool either_sign = true) &&;
  OperandDescription with_values(Rule<RandomValues> rule) &&;
  /// For an input that cannot be random, such as a page table: its elements, row by row.
  OperandDescription with_content(Rule<std::vector<double>> rule) &&;
  /// The reference is asked for whole rows, since a row's elements share most of their work.
  OperandDescription judged_by_rows() &&;

  Role role;
  std::string name;
  std::vector<Extent> extents;
  Types types;
  bool is_optional = false;
  bool may_be_column = false;
  bool is_by_columns = false;
  bool is_judged_by_rows = false;
  std::string replaced = {};
  std::optional<std::string> type_flag = {};
  std::string layout_flag = {};
  Rule<bool> is_given = {};
  Rule<bool> is_updated = {};
  Rule<Shape> shape = {};
  Rule<RandomValues> values = {};
  Rule<std::vector<double>> content = {};
  Rule<std::int64_t> bytes = {};
};

// A matrix whose rows are the batch may be given with several leading axes, which are merged.
OperandDescription input(std::string name, std::vector<Extent> extents, Types types);
/// Read, and also written.
OperandDescription in_place(std::string name, std::vector<Extent> extents, Types types);
OperandDescription output(std::string name, std::vector<Extent> extents, Types types);
/// A contiguous vector of at least this many i8, aligned to 16 bytes, which the caller owns.
OperandDescription scratch(std::string name, OperandDescription::Rule<std::int64_t> bytes);

/// A symbol's flag and limits. In a call, one that no operand gives is 0, unless it is passed as an option.
struct SymbolDescription {
  std::string name;
  int usual = 256;
  std::string help = {};
  int least = 0;
  int greatest = max_extent;
  /// False for a size such as a pool's. One file then serves all its values, and so does the default config.
  bool bears_on_config = true;
  bool has_flag = true;
  /// What `prebuild` covers if the flag is not given.
  std::vector<int> prebuilt = {};
};
/// A symbol with no flag and no bearing on the config, such as the batch. `when_tuning` sets the others.
SymbolDescription flagless(std::string name, int greatest = max_extent);

enum class OptionUse : std::uint8_t {
  argument,       ///< A caller gives it, and it is a flag.
  argument_only,  ///< It has no flag. If it is a boolean, it is among `prebuild`'s host options.
  inferred,       ///< It is a flag, and in a call `infer` sets it.
  tuning_only,    ///< It is a flag that shapes the tuner's operands, such as their mean length.
};

struct OptionDescription {
  std::string name;
  /// `std::nullopt` is a float that may be left out.
  std::variant<int, bool, double, std::nullopt_t> usual;
  std::string help = {};
  int least = 1;  ///< Of an integer.
  int greatest = max_extent;
  OptionUse use = OptionUse::argument;
  /// Spell the values 0, 1, ... of an integer, or those of a boolean's flag.
  std::vector<std::string> words = {};
  std::string flag = {};  ///< Unless it is the name.
  /// By default it does if it is an `argument` or `inferred`, and not a float.
  std::optional<bool> bears_on_config = {};
  std::string tuning_default = {};  ///< The flag's default for `tune`, if it has another.
  std::vector<int> prebuilt = {};   ///< What `prebuild` covers if the flag is not given.
};

/// A boolean that is usually off, and `argument_only`.
OptionDescription host_option(std::string name);

struct KnobDescription {
  std::string name;
  /// Those that the tuner tries. The first is the default. A config may give others.
  std::vector<int> values;
  int greatest = 1 << 16;
  bool is_power_of_two = false;
  /// An entry of a file may leave it out, as it may the launch options, and any knob if there is no
  /// `default_config`. If its default is 0, configs leave it out too.
  bool is_optional = false;
  std::optional<int> least = {};  ///< By default 1, or the least of the values.
};

/// The name of a config file, such as "gemm,N={N},device_name={device}.json", with flags between the braces.
struct FileName {
  std::string pattern;
  std::map<std::string, std::string> flags = {};  ///< It is for these values alone.
  std::function<bool(const Sizes&)> applies = {};
};

/// An entry of a config file, fitted to the device.
struct FileEntry {
  /// Whether its key says anything about this size: within a factor of two, or if both are large.
  bool is_near(std::int64_t size) const;

  std::int64_t key = 0;
  Knobs knobs;
  bool is_stand_in = false;  ///< It was tuned for other types or layouts. Such entries come last.
  std::string path;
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

/// The functions may be called from several threads at once, and must give the same answer every time.
struct OperationDescription {
  template <typename T, typename... Arguments>
  using OnDevice = std::function<T(const Sizes&, Arguments..., const DeviceProperties&)>;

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

  // Checking a call.
  /// Sets what follows from the operands in other ways than as an extent. Only their types are checked yet.
  std::function<void(Operands&)> infer = {};
  /// Why the call is refused, or nothing if it is not. The extents are yet to be held to their formulas.
  std::function<std::string(const Operands&)> refusal = {};

  // The tuner's problem.
  /// Sets, from the flags and the batch size, all that has no flag.
  std::function<void(Sizes&)> when_tuning = {};
  /// The calls that are timed together. Each has its own outputs, and its own inputs `with_content`.
  std::function<int(const Sizes&)> runs = {};
  /// The inputs are on the host. Without it, configs are checked against the default one on the CPU.
  std::function<Reference(const Operands&, std::string_view output, const Sample&)> reference = {};
  /// A formula, for rates and time limits. Without it, one for each element of the operands.
  std::string flops = {};
  /// The least that one run must move, if that is not all of its inputs and outputs.
  std::function<double(const Sizes&)> bytes_moved = {};

  // Choosing and searching.
  /// Which combinations of the knobs' values may run. The first of them is the default.
  OnDevice<bool, const Knobs&> allows = {};
  /// A cost model: the default, where no file gives a config. Knobs left out have their first values.
  OnDevice<Config> default_config = {};
  /// A config's time in any unit, or 0 on a device for which it has none. With it, a call takes what is best
  /// for its exact batch size, among at most 24 of the tuned winners and of the defaults for other sizes.
  OnDevice<double, const Knobs&> estimate = {};
  /// Where the search starts, likeliest first, in place of all the combinations.
  OnDevice<std::vector<Config>> candidates = {};
  /// What it tries next to a config that did well. With no `candidates`, each knob's other values by default.
  OnDevice<std::vector<Config>, const Knobs&> neighbours = {};
  /// Changes the sizes to those whose config the call takes, as by rounding them.
  std::function<void(Sizes&)> chosen_for = {};
  /// A caller's config or a file's entry, with the knobs that it implies, and in this operation's spelling.
  std::function<Config(const Config&)> spelled_out = {};
  /// After a caller has changed some knobs, suits the others to them. The caller's are then put back.
  OnDevice<void, Knobs&> suit = {};
  /// Cuts an entry's stages to the device. If it returns false, the longest of the knobs with BLOCK_ or
  /// block_ in their names is halved, and it is asked again.
  OnDevice<bool, Knobs&> fit = {};
  /// Has the last word on a call's knobs, and may refuse them by throwing.
  OnDevice<void, Knobs&> settle = {};

  // Config files that another program reads too.
  /// The first that applies is taken. By default, the name and all that bears on the config but layouts.
  std::vector<FileName> file_names = {};
  /// The knobs as an entry of that file, unless the program could not run them.
  std::function<std::optional<Config>(const Sizes&, const Knobs&)> portable_entry = {};
  /// The entry's key, if it is not the batch size.
  std::function<std::int64_t(const Sizes&)> portable_key = {};
  /// In place of the nearest. Null leaves the choice to the cost model.
  std::function<const FileEntry*(const Sizes&, std::span<const FileEntry>)> pick_entry = {};

  /// Operations that have this one's flags and files, by the host option that makes `prebuild` take them.
  std::map<std::string, const Operation*> forms = {};
};

}  // namespace tilewright
