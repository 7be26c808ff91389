#pragma once

#include "tests/simulator/amd/code.h"

namespace tilewright::simulator::amd {

/// The cycles that one LDS instruction loses to bank conflicts. Each lane moves `bytes`: 1, 2, 4, 8 or 16.
int lost_cycles(Generation generation, bool writes, int bytes, const Row& addresses, Mask lanes);

}  // namespace tilewright::simulator::amd
