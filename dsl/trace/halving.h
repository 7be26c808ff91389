#pragma once

#include "dsl/trace/program.h"

namespace tilewright::detail {

/// On a division by 2 that turns a packed element's coordinate into its byte's.
constexpr const char* halving_mark = "tile.exact";

/// Fails unless each such dividend is known to be even. That can be told only once the loops are closed.
void check_halvings(const Program& program);

}  // namespace tilewright::detail
