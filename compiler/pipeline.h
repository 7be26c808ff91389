#pragma once

#include "compiler/interface.h"
#include "compiler/target.h"

namespace tilewright::compiler {

void register_dialects(DialectRegistry& registry);
/// Makes each pass, and each pipeline, an option of `tilewright-opt`.
void register_passes();

/// Adds the passes that lead from a trace to `stage`. From `Stage::llvm` on, that is the LLVM dialect.
void build_pipeline(OpPassManager& passes, bool for_gpu, Stage stage);

}  // namespace tilewright::compiler
