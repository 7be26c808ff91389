#include "dsl/operation/setting.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/support/text.h"
#include "tilewright/error.h"

namespace tilewright::detail {
namespace {

std::int32_t place_of(const std::vector<std::string>& words, std::string_view word, std::string_view what) {
  const auto found = std::ranges::find(words, word);
  if (found != words.end()) return static_cast<std::int32_t>(found - words.begin());
  throw InputError(fmt::format("{} is \"{}\", but must be {}", what, word, fmt::join(words, " or ")));
}

}  // namespace

std::string as_flag(std::string name) {
  std::ranges::replace(name, '_', '-');
  return name;
}

std::string names_of(const std::vector<DType>& types) {
  std::vector<std::string_view> names(types.size());
  std::ranges::transform(types, names.begin(), name_of);
  return fmt::format("{}", fmt::join(names, " or "));
}

Setting Setting::of(const SymbolDescription& symbol) {
  return {.name = symbol.name,
          .flag = symbol.has_flag ? as_flag(symbol.name) : "",
          .help = symbol.help,
          .usual = symbol.usual,
          .least = symbol.least,
          .greatest = symbol.greatest,
          .bears_on_config = symbol.bears_on_config,
          .prebuilt = symbol.prebuilt};
}

Setting Setting::of(const OptionDescription& option) {
  Setting setting{.kind = Kind::number,
                  .name = option.name,
                  .help = option.help,
                  .usual = left_out,
                  .use = option.use,
                  .words = option.words,
                  .tuning_default = option.tuning_default,
                  .prebuilt = option.prebuilt};
  if (option.use != Use::argument_only)
    setting.flag = option.flag.empty() ? as_flag(option.name) : option.flag;
  if (const auto* number = std::get_if<double>(&option.usual)) {
    setting.usual = std::bit_cast<std::int32_t>(static_cast<float>(*number));
  } else if (const auto* is_on = std::get_if<bool>(&option.usual)) {
    setting.kind = Kind::boolean;
    setting.usual = *is_on ? 1 : 0;
    setting.greatest = 1;
    if (setting.words.empty()) setting.words = {"0", "1"};
  } else if (const auto* integer = std::get_if<int>(&option.usual)) {
    setting.kind = Kind::integer;
    setting.usual = *integer;
    setting.least = option.words.empty() ? option.least : 0;
    setting.greatest = option.words.empty() ? option.greatest : static_cast<int>(option.words.size()) - 1;
    setting.require_within_limits(setting.usual);
  } else if (option.use != Use::argument_only) {
    throw InputError(
        fmt::format("{} has no usual value for a flag, so it must be `argument_only`", option.name));
  }
  setting.bears_on_config = option.bears_on_config.value_or(
      setting.kind != Kind::number && (option.use == Use::argument || option.use == Use::inferred));
  return setting;
}

std::string Setting::spell(std::int32_t value) const {
  if (kind == Kind::number) return fmt::format("{}", std::bit_cast<float>(value));
  if (kind == Kind::type) return std::string(name_of(static_cast<DType>(value)));
  return words.empty() ? std::to_string(value) : words.at(value);
}

std::int32_t Setting::read_flag(const std::string& text) const {
  if (!words.empty()) return place_of(words, text, "--" + flag);
  if (kind == Kind::type)
    return static_cast<std::int32_t>(naming("--" + flag, [&] { return parse_dtype(text); }));
  if (kind == Kind::number) {
    if (const auto value = parse_number<float>(text); value && std::isfinite(*value))
      return std::bit_cast<std::int32_t>(*value);
    throw InputError(fmt::format("--{} is \"{}\", but must be a number", flag, text));
  }
  if (const auto value = parse_number<int>(text); value && *value >= least && *value <= greatest)
    return *value;
  throw InputError(
      fmt::format("--{} is \"{}\", but must be a whole number from {} to {}", flag, text, least, greatest));
}

std::int32_t Setting::read_argument(const OptionValue& given) const {
  if (given.word) {
    if (kind != Kind::integer || words.empty()) throw InputError(name + " must be a number");
    return place_of(words, *given.word, name);
  }
  if (!given.value) return usual;
  const double value = *given.value;
  if (kind == Kind::number) return std::bit_cast<std::int32_t>(static_cast<float>(value));
  if (!(std::abs(value) < 0x1p62) || value != static_cast<double>(static_cast<std::int64_t>(value)))
    throw InputError(fmt::format("{} is {}, but must be a whole number up to {}", name, value, greatest));
  require_within_limits(static_cast<std::int64_t>(value));
  const auto whole = static_cast<std::int32_t>(value);
  if (kind == Kind::type && std::ranges::count(types, static_cast<DType>(whole)) == 0)
    throw InputError(fmt::format("{} is {}, but must be {}", name, spell(whole), names_of(types)));
  return whole;
}

void Setting::require_within_limits(std::int64_t value) const {
  if (value >= least && value <= greatest) return;
  throw InputError(value < least && greatest == max_extent
                       ? fmt::format("{} is {}, but must be at least {}", name, value, least)
                       : fmt::format("{} is {}, but must be from {} to {}", name, value, least, greatest));
}

}  // namespace tilewright::detail
