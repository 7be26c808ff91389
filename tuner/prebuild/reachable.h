// What a kernel's host function can come to compile, found without running it.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "tilewright/detail/executable.h"
#include "tuner/workload.h"

namespace tilewright::tuner {

/// Calls a host function on a workload's operands.
using HostCall = std::function<void(const Stream&, std::span<const TensorView>)>;

/// Each distinct variant that the host function launches on `device`, with no config given, for some batch
/// size from 1 to `max_m`. The device need not be present. With no `call`, the workload stands for the host
/// function.
std::vector<detail::Trace> reachable_variants(const Workload& workload, Device device, std::int64_t max_m,
                                              const HostCall& call = {});

}  // namespace tilewright::tuner
