#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tilewright/operation.h"

namespace tilewright::detail {

/// One of the values in `Sizes`. A `number` is held as the bits of a float, and a `layout` as 1 for columns.
struct Setting {
  enum class Kind : std::uint8_t { symbol, integer, boolean, number, type, layout };
  using Use = OptionUse;
  /// A NaN that no arithmetic gives.
  static constexpr std::int32_t left_out = 0x7fa5a5a5;

  static Setting of(const SymbolDescription& symbol);
  static Setting of(const OptionDescription& option);

  Kind kind = Kind::symbol;
  std::string name;  ///< Of the symbol or the option. For the others it is their flag's, with underscores.
  std::string flag;  ///< Empty if it has none.
  std::string help;
  std::int32_t usual = 0;
  int least = 0;
  int greatest = max_extent;
  Use use = Use::argument;
  bool bears_on_config = true;  ///< The batch does, but is looked up apart from the rest.
  std::vector<std::string> words = {};
  std::vector<DType> types = {};
  std::string tuning_default = {};
  std::vector<int> prebuilt = {};

  bool is_whole_number() const { return kind <= Kind::boolean; }
  bool is_host_option() const { return kind == Kind::boolean && use == Use::argument_only; }
  /// As its flag would give it.
  std::string spell(std::int32_t value) const;
  // These throw `InputError`.
  std::int32_t read_flag(const std::string& text) const;
  std::int32_t read_argument(const OptionValue& given) const;
  void require_within_limits(std::int64_t value) const;
};

/// With dashes for its underscores.
std::string as_flag(std::string name);
/// "f16 or bf16".
std::string names_of(const std::vector<DType>& types);

}  // namespace tilewright::detail
