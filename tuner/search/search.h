// The search. It screens the likeliest candidates, then further ones and the leaders' neighbours while that
// pays, and last times the finalists against each other. Each round covers all batch sizes, so that there is
// enough to compile to fill the cores. Nothing is timed until its output has been checked.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tilewright/error.h"
#include "tuner/search/journal.h"
#include "tuner/search/result.h"
#include "tuner/search/space.h"

namespace tilewright::tuner {

struct SearchOptions {
  std::vector<std::int64_t> batch_sizes;
  /// Candidates are skipped to finish in about this time; the default, the incumbents and one portable
  /// config never are.
  std::optional<double> budget_seconds = {};
  std::function<void(const std::string&)> progress = [](const std::string& /*line*/) {};
};

/// Some batch size is left with no portable config that gives right results.
class NoWinner : public Error {
 public:
  using Error::Error;
};

/// Adds each result to `journal`, and measures nothing that it already has.
SearchResult search(const Space& space, Measurer& measurer, Journal& journal, const SearchOptions& options);

}  // namespace tilewright::tuner
