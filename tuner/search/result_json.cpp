#include "tuner/search/result_json.h"

#include <fmt/format.h>

#include <algorithm>

#include "tilewright/error.h"

namespace tilewright::tuner {
namespace {

/// A compiler's message can quote a whole kernel.
constexpr std::size_t longest_message = 2000;

std::string complaint(const std::string& key, const Json* found, const char* /*type*/) {
  return fmt::format("\"{}\" {}", key,
                     found == nullptr ? "is missing" : "cannot be " + describe_json(*found));
}

std::int64_t batch_size_of(const Json& object) {
  const auto m = static_cast<std::int64_t>(result_reader.required<std::uint64_t>(object, "M"));
  if (m < 0) throw InputError("\"M\" is too large");
  return m;
}

Config config_of(const Json& object) {
  return config_from_json(result_reader.required<Json>(object, "config"));
}

double amount_of(const Json& object, const char* key) {
  const auto amount = result_reader.required<double>(object, key);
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
  const auto object = result_reader.required<Json>(winners, key);
  TimedConfig timed{config_of(object), amount_of(object, "microseconds")};
  if (has_value(object, "spread")) timed.spread = amount_of(object, "spread");
  return timed;
}

}  // namespace

constexpr detail::JsonReader<Json> result_reader{complaint};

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
  const auto key = result_reader.required<std::string>(object, "reason");
  const auto* name = std::ranges::find(reason_names, key, &ReasonName::key);
  if (name == reason_names.end()) throw InputError(complaint("reason", &object["reason"], ""));
  return {.fault = Fault{name->reason, result_reader.required<std::string>(object, "message")}};
}

Winners winners_from_json(const Json& object) {
  Winners winners{batch_size_of(object), timed_of(object, "best"), timed_of(object, "portable")};
  if (has_value(object, "default")) winners.by_default = timed_of(object, "default");
  return winners;
}

}  // namespace tilewright::tuner
