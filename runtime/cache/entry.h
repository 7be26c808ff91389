// The key and the bytes of a disk cache entry. docs/runtime.md describes the format.
#pragma once

#include <string>
#include <string_view>

#include "runtime/backend.h"

namespace tilewright::detail {

constexpr std::size_t max_entry_bytes = std::size_t{1} << 28;

std::string cache_key(const Trace& trace, std::string_view target, std::string_view compiler_identity);
/// For the compiler that this runtime was built with.
std::string cache_key(const Trace& trace, std::string_view target);

std::string encode_entry(std::string_view key, const KernelImage& image);
/// Throws `InputError`, saying what is wrong, unless `bytes` is an intact entry for `key`.
KernelImage decode_entry(std::string_view key, std::string_view bytes);

}  // namespace tilewright::detail
