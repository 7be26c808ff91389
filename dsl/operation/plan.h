// A description with its names resolved, so that a call works on small arrays of integers.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dsl/operation/formula.h"
#include "tilewright/operation.h"

namespace tilewright::detail {

using Role = OperandDescription::Role;

/// One of the values in `Sizes`. A `number` is held as the bits of a float, and a `layout` as 1 for columns.
struct Setting {
  enum class Kind : std::uint8_t { symbol, integer, boolean, number, type, layout };

  Kind kind = Kind::symbol;
  std::string name;  ///< Of the symbol, the option or the operand.
  std::string flag;
  std::string help;
  std::int32_t usual = 0;
  int least = 0;
  bool is_of_output = false;
  bool bears_on_config = true;  ///< The batch does, but is looked up apart from the rest.

  bool is_whole_number() const { return kind <= Kind::boolean; }
  bool is_option() const { return kind != Kind::symbol && kind <= Kind::number; }
  /// As its flag would give it.
  std::string spell(std::int32_t value) const;
};

struct PlannedOperand {
  const OperandDescription* described = nullptr;
  std::vector<Formula> extents = {};
  std::vector<std::pair<int, int>> symbols =
      {};                       ///< The axes that give symbols their values, and the symbols.
  std::size_t type_source = 0;  ///< The operand that it is `like`, or else itself.
  int type_setting = -1;        ///< None if the type is fixed.
  int layout_setting = -1;
  std::uint32_t type_bits = 0;  ///< One for each type that it may have, unless it is like another.
  bool merges_rows = false;
};

struct OperationPlan {
  using Values = std::array<std::int32_t, max_settings>;
  static constexpr int batch_setting = 0;
  static constexpr std::array<std::pair<std::string_view, int LaunchOptions::*>, 5> launch_knobs = {
      {{"num_warps", &LaunchOptions::num_warps},
       {"num_stages", &LaunchOptions::num_stages},
       {"waves_per_eu", &LaunchOptions::waves_per_eu},
       {"matrix_instr_nonkdim", &LaunchOptions::matrix_instr_nonkdim},
       {"kpack", &LaunchOptions::kpack}}};

  // In plan.cpp.
  /// Throws `InputError` for a mistake in the description.
  explicit OperationPlan(OperationDescription given);
  OperationPlan(const OperationPlan&) = delete;
  OperationPlan& operator=(const OperationPlan&) = delete;
  ~OperationPlan() = default;
  static const OperationPlan& of(const tilewright::Operation& operation);
  [[noreturn]] void fail(std::string_view message) const;
  std::size_t operand_index(std::string_view name) const;

  // In operands.cpp.
  static const Values& values_of(const Sizes& sizes) { return sizes.values_; }
  Sizes sizes_with(const Values& values) const;
  DType dtype_of(const PlannedOperand& operand, const Values& values) const;
  Shape shape_of(const PlannedOperand& operand, const Values& values) const;
  /// Of the first `count` operands, which are all unless the caller is asking for the scratch's size.
  Operands check(std::span<const TensorView> views, std::span<const OptionValue> options,
                 std::size_t count) const;
  /// The first of the operands, taken to have been checked.
  Operands operands_with(const Values& values, std::span<const TensorView> views) const;
  bool has_output_elements(const Operands& checked) const;

  // In configs.cpp.
  /// With `config`'s knobs changed. An entry of a file must name all but the launch options.
  Knobs changed(Knobs knobs, const Config& config, bool is_entry = false) const;
  Knobs default_knobs(const Sizes& sizes, const DeviceProperties& device) const;
  /// The default for these very sizes, if `allows` refuses what was chosen for ones near them.
  std::optional<Knobs> replacement_for(const Knobs& chosen, const Sizes& sizes,
                                       const DeviceProperties& device) const;
  std::vector<Knobs> candidates(const Sizes& sizes, const DeviceProperties& device) const;
  std::vector<Knobs> neighbours(const Sizes& sizes, const Knobs& leader,
                                const DeviceProperties& device) const;
  std::string file_name(const Sizes& sizes, const DeviceProperties& device) const;

  OperationDescription description;
  std::uint64_t id;
  std::vector<Setting> settings;
  std::vector<PlannedOperand> operands;
  std::optional<Formula> flops;
  Values usual_values = {};
  Knobs first_knobs;
  std::vector<std::pair<std::size_t, int LaunchOptions::*>> launch_option_knobs;

 private:
  int find_whole_number(std::string_view name) const;
  void add_symbols();
  void add_options();
  void add_operand(const OperandDescription& described);
  void add_type(PlannedOperand& operand);
  void add_knobs();
  void set_options(Values& values, std::span<const OptionValue> options) const;
  void take(std::size_t index, const TensorView& view, Operands& checked) const;
  void require_agreement(std::size_t index, std::span<const TensorView> views, const Operands& checked) const;
  bool allows(const Sizes& sizes, const Knobs& knobs, const DeviceProperties& device) const;
  /// Those allowed, up to `most`. The last knob varies fastest.
  std::vector<Knobs> combinations(const Sizes& sizes, const DeviceProperties& device, std::size_t most) const;
  std::vector<Knobs> completed(const std::vector<Config>& configs, const Knobs& base) const;
};

/// Names are looked up at every call, and mostly differ in their length or their last letter.
inline bool is_same_name(std::string_view own, std::string_view other) {
  return own.size() == other.size() && !own.empty() && own.back() == other.back() &&
         (own.size() == 1 || own == other);
}

/// "a, b, c", for messages.
template <typename Items>
std::string names_of(const Items& items) {
  std::string names;
  for (const auto& item : items) names += (names.empty() ? "" : ", ") + item.name;
  return names.empty() ? "none" : names;
}

}  // namespace tilewright::detail
