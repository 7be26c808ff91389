// Traces the code that appends to the log, with the language's own atomics and stores.
#pragma once

#include <vector>

#include "dsl/debug/log_format.h"

namespace tilewright::detail {

void log_print(LogSite site, const std::vector<Tile>& values);

/// Reports the first element that is `bad`, if there is one. `values` has its shape, and `limit` is a scalar.
void log_failure(LogSite site, const Tile& bad, const Tile& values, const Operand& limit = 0);

}  // namespace tilewright::detail
