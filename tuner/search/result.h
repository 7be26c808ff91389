// What a search finds.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tuner/measure/measurer.h"

namespace tilewright::tuner {

struct TimedConfig {
  Config config;
  double microseconds = 0;
  /// The range of its timings in the finals, without the highest and the lowest, over their median. Missing
  /// if there was time for too few.
  std::optional<double> spread = {};
};

struct Winners {
  std::int64_t m = 0;
  TimedConfig best;
  TimedConfig portable;                   ///< The best that other programs can run.
  std::optional<TimedConfig> by_default;  ///< Missing if the default was rejected.
};

/// Its batch size is the first at which the config was rejected.
struct Rejection : Candidate, Fault {};

struct Screening {
  std::int64_t m = 0;
  TimedConfig timed;
};

struct SearchResult {
  std::vector<Winners> winners;  ///< By ascending batch size.
  std::vector<Rejection> rejections;
  std::vector<Screening> screenings;  ///< The rough time of every candidate that was not rejected.
  std::int64_t screened = 0;          ///< Pairs of a config and a batch size, in this run.
  std::int64_t resumed = 0;           ///< Those that the journal already had.
  double seconds = 0;
};

}  // namespace tilewright::tuner
