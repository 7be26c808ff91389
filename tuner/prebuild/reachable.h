// What a kernel's host function can come to compile, found without running it.
#pragma once

#include <cstdint>
#include <vector>

#include "tilewright/detail/executable.h"
#include "tuner/workload.h"

namespace tilewright::tuner {

/// Each distinct variant that a call launches on `device`, with no config given, for some batch size from 1
/// to `max_m`. The device need not be present.
std::vector<detail::Trace> reachable_variants(const Workload& workload, Device device, std::int64_t max_m,
                                              const std::set<std::string>& host_options = {});

}  // namespace tilewright::tuner
