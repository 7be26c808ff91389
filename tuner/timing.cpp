#include "tuner/timing.h"

#include <algorithm>
#include <vector>

namespace tilewright::tuner {
namespace {

bool is_on_cpu(const Problem& problem) {
  return problem.stream().device().properties().kind == DeviceKind::cpu;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[(values.size() - 1) / 2];
}

std::vector<double> time_launches(const Problem& problem, const Config& config, int most, double seconds) {
  const Stream& stream = problem.stream();
  const Call call = problem.bind(config);
  std::vector<double> microseconds;
  do {
    const double elapsed = stream.time([&] { call.launch(stream); });
    microseconds.push_back(elapsed * 1e6);
    seconds -= elapsed;
  } while (seconds > 0 && std::ssize(microseconds) < most);
  return microseconds;
}

struct Replays {
  int launches = 0;
  int untimed = 0;
  int timed = 0;
};

/// A graph, because the host takes longer to launch a small kernel than the device takes to run it.
std::vector<double> time_replays(const Problem& problem, const Config& config, const Replays& replays) {
  const Stream& stream = problem.stream();
  const Graph graph = Graph::capture(stream, [&] {
    for (int i = 0; i < replays.launches; ++i) problem.bind(config, i % problem.set_count()).launch(stream);
  });
  for (int i = 1; i < replays.untimed; ++i) graph.replay(stream);
  std::vector<double> microseconds(replays.timed);
  for (double& time : microseconds) {
    // Keeps the device busy while the timed replay is submitted, so that the host's delay is not counted.
    graph.replay(stream);
    time = stream.time([&] { graph.replay(stream); }) * 1e6 / replays.launches;
  }
  return microseconds;
}

}  // namespace

double screen(const Problem& problem, const Config& config) {
  if (is_on_cpu(problem)) return std::ranges::min(time_launches(problem, config, 9, 0.01));
  // Half the sets are still more than the cache holds.
  const int launches = std::max(4, (problem.set_count() + 1) / 2);
  return std::ranges::min(time_replays(problem, config, {.launches = launches, .untimed = 1, .timed = 2}));
}

double measure(const Problem& problem, const Config& config, double cpu_seconds) {
  if (is_on_cpu(problem)) return std::ranges::min(time_launches(problem, config, 25, cpu_seconds));
  const int sets = problem.set_count();
  const int launches = (12 + sets - 1) / sets * sets;
  return median(time_replays(problem, config, {.launches = launches, .untimed = 2, .timed = 5}));
}

}  // namespace tilewright::tuner
