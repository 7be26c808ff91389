#pragma once

#include <string>

#include "tilewright/device.h"

namespace tilewright::testing {

/// The CPU, unless $TILEWRIGHT_TEST_DEVICE names another device: one that `Device::parse` takes, "sim:TARGET"
/// or "cuda@TARGET". Tests tagged [gpu] run only if it is a real GPU.
Device device();

/// The simulator, the same one for each target. $TILEWRIGHT_TEST_SEED chooses the order in which warps run.
Device simulated_device(const std::string& target);

/// The GPU under test (else the first), posing as one of an older target: the driver assembles that PTX for
/// it. It is a device of its own, with its own streams and tensors.
Device gpu_with_target(const std::string& target);

bool is_real_gpu(Device device);

/// `wanted`, but at most 2 if the device under test is a GPU with little shared memory, such as sm_89.
int stages_that_fit(int wanted);

}  // namespace tilewright::testing
