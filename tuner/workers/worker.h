// A worker process's side of the protocol, for kernels that have a `Workload`.
#pragma once

#include <functional>
#include <memory>

#include "tuner/workers/protocol.h"
#include "tuner/workload.h"

namespace tilewright::tuner {

using MakeWorkload = std::function<std::unique_ptr<Workload>(const Subject&)>;

/// Answers requests, and ends the process as soon as the tuner has gone, even in the middle of a kernel.
/// Throws `InputError` if no tuner started this process.
[[noreturn]] void serve(const MakeWorkload& make_workload);

}  // namespace tilewright::tuner
