// What passes tell the caller: why a kernel is refused, and how to launch one that is not.
// Both travel as attributes of the module, so that they show in dumps and in `tilewright-opt`.
#pragma once

#include "compiler/interface.h"
#include "compiler/mlir.h"

namespace tilewright::compiler {

/// An error that is not the compiler's fault. Any other error is reported as an internal one.
InFlightDiagnostic refuse(Operation* op, Status status);
Status failure_status(ModuleOp module);

void record_launch(ModuleOp module, const LaunchInfo& launch);
LaunchInfo recorded_launch(ModuleOp module);

/// 196608 as "196,608".
std::string with_commas(int64_t number);

}  // namespace tilewright::compiler
