#pragma once

#include <filesystem>

namespace tilewright::detail {

/// The shared library of a C++ source, in the cache directory. It is built unless the same compiler has built
/// the same code, included files and all. A C++ error is an `InputError` with all that the compiler said.
std::filesystem::path build_operations(const std::filesystem::path& source);

}  // namespace tilewright::detail
