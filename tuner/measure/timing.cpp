#include "tuner/measure/timing.h"

#include <algorithm>
#include <vector>

#include "tuner/measure/problem.h"

namespace tilewright::tuner {
namespace {

/// What the host can add to a launch that is timed alone.
constexpr double launch_delay_microseconds = 50;
/// A launch on the CPU that takes longer than this gains little from being run again warm.
constexpr double long_launch_microseconds = 50e3;
constexpr double agreement = 1.03;
constexpr std::size_t most_screening_replays = 5;

bool is_on_cpu(const Launcher& launcher) {
  return launcher.stream.device().properties().kind == DeviceKind::cpu;
}

double fastest_launch(const Launcher& launcher, int most, double seconds) {
  std::vector<double> microseconds;
  do {
    const double elapsed = launcher.stream.time([&] { launcher.launch(0); });
    microseconds.push_back(elapsed * 1e6);
    seconds -= elapsed;
  } while (seconds > 0 && std::ssize(microseconds) < most);
  return std::ranges::min(microseconds);
}

/// A graph, because the host takes longer to launch a small kernel than the device takes to run it.
class Replayer {
 public:
  Replayer(const Launcher& launcher, int launches)
      : stream_(launcher.stream), launches_(launches), graph_(Graph::capture(stream_, [&] {
          for (int i = 0; i < launches; ++i) launcher.launch(i % launcher.sets);
        })) {}

  /// Warm, and through all the sets.
  static Replayer careful(const Launcher& launcher) {
    Replayer replayer(launcher, (12 + launcher.sets - 1) / launcher.sets * launcher.sets);
    replayer.graph_.replay(launcher.stream);
    return replayer;
  }

  double time() const {
    // Keeps the device busy while the timed replay is submitted, so that the host's delay is not counted.
    graph_.replay(stream_);
    return stream_.time([&] { graph_.replay(stream_); }) * 1e6 / launches_;
  }

 private:
  Stream stream_;
  int launches_;
  Graph graph_;
};

}  // namespace

Launcher launcher_of(const Problem& problem, const Config& config) {
  // The first set is bound here, so that timings on the CPU leave binding out.
  return {problem.stream(), problem.set_count(), [&problem, config, first = problem.bind(config)](int set) {
            (set == 0 ? first : problem.bind(config, set)).launch(problem.stream());
          }};
}

double screen(const Launcher& launcher, double first, double hopeless) {
  if (is_on_cpu(launcher)) {
    if (first > long_launch_microseconds) return first;
    const double second = fastest_launch(launcher, 1, 0);
    return std::min(first, second) > 2 * hopeless ? second
                                                  : std::min(second, fastest_launch(launcher, 8, 0.01));
  }
  // Half the sets are still more than the cache holds.
  const Replayer replayer(launcher, launcher.sets == 1 ? 8 : std::max(2, (launcher.sets + 1) / 2));
  std::vector times = {replayer.time()};
  if (times[0] > hopeless && first > hopeless + launch_delay_microseconds) return times[0];
  // Threads that are loading other candidates can hold the driver up, so one timing alone is not believed.
  do {
    times.push_back(replayer.time());
    std::ranges::sort(times);
  } while (times[1] > agreement * times[0] && times.size() < most_screening_replays);
  return times[0];
}

double time_once(const Launcher& launcher) {
  return is_on_cpu(launcher) ? fastest_launch(launcher, 5, 0.005) : Replayer::careful(launcher).time();
}

double measure(const Launcher& launcher, double cpu_seconds) {
  if (is_on_cpu(launcher)) return fastest_launch(launcher, 25, cpu_seconds);
  const Replayer replayer = Replayer::careful(launcher);
  std::vector<double> times(5);
  for (double& time : times) time = replayer.time();
  std::ranges::sort(times);
  return times[2];
}

const char* l2_policy(DeviceKind kind) {
  return kind == DeviceKind::cpu
             ? "warm: one set of operands"
             : "cold: launches rotate through 2 to 100 sets of operands, 150 MB if they can";
}

}  // namespace tilewright::tuner
