// How long one launch takes, in microseconds. The kernel is already compiled, and has run once.
#pragma once

#include <functional>

#include "tilewright/device.h"

namespace tilewright {
class Config;
}

namespace tilewright::tuner {

class Problem;

/// A kernel with one or more sets of operands.
struct Launcher {
  Stream stream;
  int sets = 1;
  std::function<void(int set)> launch;
};

/// `problem` must outlive it.
Launcher launcher_of(const Problem& problem, const Config& config);

/// Quick, and good enough to rank candidates. `first` is what the launch that was checked took, the host's
/// delay included. Less trouble is taken over a time above `hopeless`.
double screen(const Launcher& launcher, double first, double hopeless);

/// One of the timings from which a finalist's median is taken.
double time_once(const Launcher& launcher);

/// For reported figures. On a GPU: a graph of at least 12 launches that rotate through all the sets is
/// replayed twice, and then the median of five replays is divided by the launches. On the CPU, where other
/// programs only ever add time: the fastest of 1 to 25 launches, as many as fit in `cpu_seconds`.
double measure(const Launcher& launcher, double cpu_seconds);

/// What the device's cache holds of a `Problem`'s operands when a timed launch begins.
const char* l2_policy(DeviceKind kind);

}  // namespace tilewright::tuner
