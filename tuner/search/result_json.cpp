#include "tuner/search/result_json.h"

#include <fmt/format.h>

#include <algorithm>

#include "tilewright/error.h"

namespace tilewright::tuner {
namespace {

/// A compiler's message can quote a whole kernel.
constexpr std::size_t longest_message = 2000;

std::int64_t batch_size_of(const Json& object) {
  const auto m = required_key(object, "M", &Json::is_number_unsigned).get<std::int64_t>();
  if (m < 0) throw InputError("\"M\" is too large");
  return m;
}

Config config_of(const Json& object) {
  return config_from_json(required_key(object, "config", &Json::is_object));
}

double amount_of(const Json& object, const char* key) {
  const double amount = required_key(object, key, &Json::is_number).get<double>();
  if (amount < 0) throw InputError(fmt::format("\"{}\" is negative", key));
  return amount;
}

Json timed_to_json(const TimedConfig& timed) {
  return {{"config", config_to_json(timed.config)},
          {"microseconds", timed.microseconds},
          {"spread", timed.spread ? Json(*timed.spread) : Json()}};
}

bool has_value(const Json& object, const char* key) { return object.contains(key) && !object[key].is_null(); }

TimedConfig timed_of(const Json& winners, const char* key) {
  const Json& object = required_key(winners, key, &Json::is_object);
  TimedConfig timed{config_of(object), amount_of(object, "microseconds")};
  if (has_value(object, "spread")) timed.spread = amount_of(object, "spread");
  return timed;
}

}  // namespace

const Json& required_key(const Json& object, const char* key, bool (Json::*has_type)() const noexcept) {
  const auto value = object.find(key);
  if (value == object.end()) throw InputError(fmt::format("\"{}\" is missing", key));
  if (!((*value).*has_type)())
    throw InputError(fmt::format("\"{}\" cannot be {}", key, describe_json(*value)));
  return *value;
}

Json to_json(const Candidate& candidate) {
  return {{"M", candidate.m}, {"config", config_to_json(candidate.config)}};
}

Json to_json(const Outcome& outcome) {
  if (!outcome.fault) return {{"microseconds", outcome.microseconds}};
  return {{"reason", name_of(outcome.fault->reason).key},
          {"message", outcome.fault->message.substr(0, longest_message)}};
}

Json to_json(const Winners& winners) {
  return {{"M", winners.m},
          {"best", timed_to_json(winners.best)},
          {"portable", timed_to_json(winners.portable)},
          {"default", winners.by_default ? timed_to_json(*winners.by_default) : Json()}};
}

Candidate candidate_from_json(const Json& object) { return {batch_size_of(object), config_of(object)}; }

Outcome outcome_from_json(const Json& object) {
  if (!object.contains("reason")) return {amount_of(object, "microseconds")};
  const Json& key = required_key(object, "reason", &Json::is_string);
  const auto* name = std::ranges::find(reason_names, key.get<std::string>(), &ReasonName::key);
  if (name == reason_names.end())
    throw InputError(fmt::format("\"reason\" cannot be {}", describe_json(key)));
  return {.fault = Fault{name->reason, required_key(object, "message", &Json::is_string)}};
}

Winners winners_from_json(const Json& object) {
  Winners winners{batch_size_of(object), timed_of(object, "best"), timed_of(object, "portable")};
  if (has_value(object, "default")) winners.by_default = timed_of(object, "default");
  return winners;
}

}  // namespace tilewright::tuner
