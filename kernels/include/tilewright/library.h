// The library's kernels as operations, described as a user's would be. See docs/operations.md.
#pragma once

#include <span>
#include <string_view>

#include "tilewright/operation.h"

namespace tilewright {

std::span<const Operation> library_operations();
/// Throws `InputError` if there is none of that name.
const Operation& library_operation(std::string_view name);

}  // namespace tilewright
