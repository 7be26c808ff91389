// The sweep. It screens the workload's candidates, then twice the neighbours of the leaders, and last times
// the finalists with care. Each round covers all batch sizes, so that there is enough to compile to fill the
// cores. Nothing is timed until its output has been checked.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tuner/workload.h"

namespace tilewright::tuner {

constexpr double default_cpu_budget_seconds = 50;

struct SearchOptions {
  std::vector<std::int64_t> batch_sizes = {standard_batch_sizes.begin(), standard_batch_sizes.end()};
  /// Candidates are skipped to finish in about this time; the default and one portable config never are.
  /// Unless it is set, a GPU has no limit and the CPU has `default_cpu_budget_seconds`.
  std::optional<double> budget_seconds = {};
  std::function<void(const std::string&)> progress = [](const std::string& /*line*/) {};
};

struct TimedConfig {
  Config config;
  double microseconds = 0;
};

struct Winners {
  std::int64_t m = 0;
  TimedConfig best;
  TimedConfig portable;  ///< The best that other programs can run, as an entry for their file.
  std::optional<TimedConfig> by_default;  ///< Missing if the default was rejected.
};

enum class Reason : std::uint8_t { too_large, failed_to_compile, wrong_output };

struct Rejection {
  std::int64_t m = 0;  ///< The first batch size at which the config was rejected.
  Config config;
  Reason reason = Reason::too_large;
  std::string message;
};

struct SearchResult {
  std::vector<Winners> winners;  ///< By ascending batch size.
  std::vector<Rejection> rejections;
  std::int64_t screened = 0;  ///< Pairs of a config and a batch size.
  double seconds = 0;
};

/// Throws if some batch size is left with no portable config that gives right results.
SearchResult search(const Workload& workload, Device device, const SearchOptions& options);

}  // namespace tilewright::tuner
