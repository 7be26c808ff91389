#pragma once

#include "tests/simulator/machine.h"

namespace tilewright::simulator {

/// Runs the whole grid, `resident` groups at a time, interleaving their warps in an order that depends only
/// on `seed`. Throws `Fault` if they stop making progress.
void run_grid(const Program& program, Launch& launch, int resident, unsigned seed);

}  // namespace tilewright::simulator
