// Host functions whose options change the variants that they launch, for prebuilding.
#pragma once

#include <map>
#include <set>
#include <string>

#include "kernels/library/library.h"
#include "tuner/prebuild/reachable.h"

namespace tilewright::kernels {

/// Calls the host function with these options, on the operands of the kernel's workload. Empty if the
/// workload's own `bind` is all that it launches. Throws `InputError` for an option that it does not have.
tuner::HostCall host_call(const LibraryKernel& kernel, const std::map<std::string, std::string>& flags,
                          const std::set<std::string>& options);

}  // namespace tilewright::kernels
