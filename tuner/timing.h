// How long one launch takes, in microseconds. The config is already compiled, and has run once.
#pragma once

#include "tuner/problem.h"

namespace tilewright::tuner {

/// Quick, and good enough to rank candidates.
double screen(const Problem& problem, const Config& config);

/// For finalists and reported figures. On a GPU: a graph of at least 12 launches that rotate through all the
/// problem's operand sets is replayed twice, and then the median of five replays is divided by the launches.
/// On the CPU, where other programs only ever add time: the fastest of 1 to 25 launches, as many as fit in
/// `cpu_seconds`.
double measure(const Problem& problem, const Config& config, double cpu_seconds);

}  // namespace tilewright::tuner
