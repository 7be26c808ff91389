// Lesson 6: finding the best knobs for a kernel of your own, by compiling, checking and timing each choice.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "tilewright/tilewright.h"

namespace lessons {
namespace tw = tilewright;

struct Trial {
  std::optional<double> seconds;  ///< For one launch. Empty if the candidate was rejected.
  std::string rejection;
  tw::KernelReport report;
};

/// A graph leaves out the host's cost of launching, which can be more than a small kernel takes.
inline double median_seconds(const tw::Stream& stream, const tw::Call& call) {
  constexpr int launches = 4;
  const tw::Graph graph = tw::Graph::capture(stream, [&] {
    for (int i = 0; i < launches; ++i) call.launch(stream);
  });
  std::array<double, 3> times{};
  for (double& time : times) time = stream.time([&] { graph.replay(stream); });
  std::ranges::sort(times);
  return times[1] / launches;
}

/// A trial for each candidate. All write the floats `out`, and `find_mistake` says what is wrong with them,
/// or gives an empty string.
inline std::vector<Trial> try_candidates(const tw::Stream& stream, const std::vector<tw::Call>& candidates,
                                         const tw::Tensor& out,
                                         const std::function<std::string()>& find_mistake) {
  // Compiling takes most of the time, and any number of threads may do it at once.
  std::vector<std::future<tw::KernelReport>> reports;
  reports.reserve(candidates.size());
  for (const tw::Call& call : candidates) {
    reports.push_back(std::async(std::launch::async, [&] { return call.prepare(stream.device()); }));
  }
  for (const auto& report : reports) report.wait();

  std::vector<Trial> trials(candidates.size());
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    try {
      trials[i].report = reports[i].get();
    } catch (const tw::ResourceError& error) {
      // Too large for this device. Any other error is a mistake, and should not be passed over.
      trials[i].rejection = error.what();
      continue;
    }
    // NaN everywhere, so that no candidate passes on the result of the one before.
    out.fill_bytes(stream, std::byte{0xFF});
    candidates[i].launch(stream);
    trials[i].rejection = find_mistake();
    if (trials[i].rejection.empty()) trials[i].seconds = median_seconds(stream, candidates[i]);
  }
  return trials;
}

/// Empty if every candidate was rejected.
inline std::optional<std::size_t> fastest(const std::vector<Trial>& trials) {
  std::optional<std::size_t> best;
  for (std::size_t i = 0; i < trials.size(); ++i) {
    if (trials[i].seconds && (!best || trials[i].seconds < trials[*best].seconds)) best = i;
  }
  return best;
}

}  // namespace lessons
