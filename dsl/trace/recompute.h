// Offsets are computed in as many bits as their array needs, whatever the types that they were written in.
//
// A row number loaded as i32, times a row's length, wraps before a cast to i64 could save it. So the cast is
// moved back through the arithmetic, to the numbers that it started from:
//
//   cast(add(mul(row, 4096), column))   ->   add(mul(cast(row), 4096), cast(column))
//
// A kernel with a large view does so wherever an i32 becomes an i64, or is compared. The same in the other
// direction spares a small array 64-bit arithmetic. It waits until the trace is whole, since only then is it
// known which values a loop carries.
#pragma once

#include "dsl/trace/program.h"

namespace tilewright::detail {

/// Replaces the casts that `program.recomputed` lists. The compiler drops what is then unused.
void recompute_offsets(Program& program);

}  // namespace tilewright::detail
