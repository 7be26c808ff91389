#pragma once

#include <span>

#include "dsl/launch/variant.h"

namespace tilewright::detail {

/// Launches a variant that writes to the log, waits for it, and prints its records.
/// Then throws `InputError` if a check failed.
void launch_with_log(const Variant& variant, const Executable& executable, const Stream& stream,
                     const GridSize& grid, std::span<const std::uint64_t> slots);

}  // namespace tilewright::detail
