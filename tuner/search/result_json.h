// Results as JSON: the same in the journal, in a worker's replies and in the command's output.
#pragma once

#include "runtime/config/json.h"
#include "runtime/support/json_reader.h"
#include "tuner/search/result.h"

namespace tilewright::tuner {

Json to_json(const Candidate& candidate);
Json to_json(const Outcome& outcome);
Json to_json(const Winners& winners);

/// These read their own keys of the object. They throw `InputError`, naming the key.
Candidate candidate_from_json(const Json& object);
Outcome outcome_from_json(const Json& object);
Winners winners_from_json(const Json& object);

extern const detail::JsonReader<Json> result_reader;

}  // namespace tilewright::tuner
