// What debug mode adds to a trace. Each check reports a mistake, and keeps it from doing harm.
// Only for a tracer that is `debugging`.
#pragma once

#include <string_view>

#include "dsl/language/access.h"

namespace tilewright::detail {

/// Masks off the elements of a pointer access that lie outside their array. A view guards its own edges.
void confine_access(Access& access, std::string_view operation);

/// Gives `view`, made at `offset` from `array`, its origin, and empties it if it reaches outside.
void confine_view(ViewInfo& view, const ViewInfo& array, const Tile& offset, DType dtype, Where where);

/// `offsets`, or the mark of a null or misaligned address where `addresses` has one.
Tile mark_bad_addresses(const Tile& addresses, const Operand& offsets, DType dtype);

void check_multiple(const Tile& integers, std::int64_t factor, Where where);

}  // namespace tilewright::detail
