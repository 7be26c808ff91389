#pragma once

#include "tilewright/device.h"

namespace tilewright::testing {

/// The CPU, unless $TILEWRIGHT_TEST_DEVICE names another device. Tests tagged [gpu] run only if it is a GPU.
Device device();

}  // namespace tilewright::testing
