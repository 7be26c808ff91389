// A description with its names resolved, so that a call works on small arrays of integers.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dsl/operation/file_names.h"
#include "dsl/operation/formula.h"
#include "dsl/operation/setting.h"

namespace tilewright::detail {

using Role = OperandDescription::Role;

struct PlannedOperand {
  const OperandDescription* described = nullptr;
  std::vector<Formula> extents = {};              ///< None if a rule gives its shape, or it is scratch.
  std::vector<std::pair<int, int>> symbols = {};  ///< The axes that are lone symbols, and the symbols.
  std::size_t type_source = 0;                    ///< The operand that it is `like`, or else itself.
  int type_setting = -1;                          ///< None if the type is fixed.
  int layout_setting = -1;
  int replaced = -1;
  std::uint32_t type_bits = 0;  ///< One for each type that it may have, unless it is like another.
  bool merges_rows = false;
};

/// Finds a name's place by its hash.
class NameIndex {
 public:
  void add(const Name& name) { slots_[slot_of(name)] = {name.hash(), size_++}; }
  /// -1 if it has none.
  int find(const Name& name) const { return slots_[slot_of(name)].place; }

 private:
  static constexpr int slot_count = 2 * std::max({max_operands, max_knobs, max_settings});
  struct Slot {
    std::uint64_t hash = 0;
    int place = -1;
  };

  std::size_t slot_of(const Name& name) const {
    std::size_t slot = name.hash() % slot_count;
    while (slots_[slot].hash != name.hash() && slots_[slot].place >= 0) slot = (slot + 1) % slot_count;
    return slot;
  }

  std::array<Slot, slot_count> slots_;
  int size_ = 0;
};

struct Choice {
  Knobs knobs;
  const FileEntry* entry = nullptr;  ///< Null if the cost model chose.
};

struct OperationPlan {
  using Values = std::array<std::int32_t, max_settings>;
  static constexpr int batch_setting = 0;

  // In plan.cpp.
  /// Throws `InputError` for a mistake in the description.
  explicit OperationPlan(OperationDescription given);
  OperationPlan(const OperationPlan&) = delete;
  OperationPlan& operator=(const OperationPlan&) = delete;
  ~OperationPlan() = default;
  static const OperationPlan& of(const tilewright::Operation& operation);
  [[noreturn]] void fail(std::string_view message) const;
  /// Out of line, so that a check that passes pays nothing for its message.
  template <typename... Arguments>
    requires(sizeof...(Arguments) > 0)
  [[noreturn, gnu::noinline]] void fail(fmt::format_string<Arguments...> format,
                                        Arguments&&... arguments) const {
    fail(fmt::format(format, std::forward<Arguments>(arguments)...));
  }

  // In sizes.cpp.
  std::size_t operand_index(const Name& name) const;
  std::size_t knob_index(const Name& name) const;
  static const Values& values_of(const Sizes& sizes) { return sizes.values_; }
  bool has_checked(const Sizes& sizes) const { return sizes.plan_ == this; }
  Sizes sizes_with(const Values& values, int run = 0) const;
  DType dtype_of(const PlannedOperand& operand, const Values& values) const;
  Shape shape_of(const PlannedOperand& operand, const Sizes& sizes) const;
  /// These are taken to have been checked.
  Operands operands_with(const Sizes& sizes, Device device, std::span<const OperandArgument> views) const;

  // In operands.cpp.
  /// Of the first `count` operands, which are all unless the caller is asking for the scratch's size.
  Operands check(Device device, std::span<const OperandArgument> views, std::span<const OptionValue> options,
                 std::size_t count) const;
  /// For the tuner, which knows the sizes already.
  Operands check(Device device, std::span<const OperandArgument> views, const Sizes& sizes) const;
  bool has_work(const Operands& checked) const;

  // In knobs.cpp.
  /// With `config`'s knobs changed, and no others.
  Knobs changed(Knobs knobs, const Config& config) const;
  /// What a caller's config makes of them.
  Knobs overridden(const Sizes& sizes, Knobs knobs, const Config& config,
                   const DeviceProperties& device) const;
  Knobs knobs_of_entry(const Config& entry) const;
  /// An entry may come from another card, or from Triton, whose stages take less room than ours.
  Knobs fitted_entry(const Sizes& sizes, const Config& entry, const DeviceProperties& device) const;

  // In space.cpp.
  bool allows(const Sizes& sizes, const Knobs& knobs, const DeviceProperties& device) const;
  Knobs default_knobs(const Sizes& sizes, const DeviceProperties& device) const;
  std::vector<Knobs> candidates(const Sizes& sizes, const DeviceProperties& device) const;
  std::vector<Knobs> neighbours(const Sizes& sizes, const Knobs& leader,
                                const DeviceProperties& device) const;

  // In choice.cpp.
  /// As `chosen_for` has them.
  Sizes sizes_to_choose_for(Sizes sizes) const;
  Choice choose(const Sizes& sizes, Device device, const std::optional<Config>& config) const;
  /// What a call takes if no file has an entry, but for `settle`.
  Knobs modelled(const Sizes& sizes, const DeviceProperties& device) const;
  /// The batch sizes at which the choice among the files' entries may change.
  std::vector<std::int64_t> landmarks_in_files(const Sizes& sizes, Device device) const;
  /// Up to this batch size an `estimate` may change it anywhere.
  std::int64_t last_exact_batch(const Sizes& sizes, const DeviceProperties& device) const;

  OperationDescription description;
  std::uint64_t id;
  std::vector<Setting> settings;
  std::vector<PlannedOperand> operands;
  NameIndex setting_names, operand_names, knob_names;
  std::optional<Formula> flops;
  FileNames file_names;
  Values usual_values = {};
  Values values_before_a_call = {};  ///< The usual ones, but that symbols are 0.
  std::vector<int> limited_symbols;
  Knobs first_knobs;
  std::vector<std::pair<std::size_t, int LaunchOptions::*>> launch_option_knobs;

 private:
  int add_setting(Setting setting);
  int find_whole_number(const std::string& name) const;
  void add_symbols();
  void add_operand(const OperandDescription& described);
  void add_type(PlannedOperand& operand);
  void add_knobs();
  void take_all(std::span<const OperandArgument> views, Operands& checked) const;
  void take_type(std::size_t index, DType dtype, Operands& checked) const;
  void require_agreement(std::span<const OperandArgument> views, const Operands& checked) const;
  void require_own_memory(const Operands& checked) const;
};

/// Files may carry these for Triton, whether or not the operation has such a knob.
bool is_triton_hint(std::string_view name);

/// "a, b, c", for messages.
template <typename Items>
std::string names_of(const Items& items) {
  std::string names;
  for (const auto& item : items) names += (names.empty() ? "" : ", ") + item.name;
  return names.empty() ? "none" : names;
}

}  // namespace tilewright::detail
