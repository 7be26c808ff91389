// The key and the bytes of a disk cache entry. docs/cache.md describes the format.
#pragma once

#include <string>
#include <string_view>

#include "runtime/backend.h"
#include "tilewright/error.h"

namespace tilewright::detail {

constexpr std::size_t max_entry_bytes = std::size_t{1} << 28;

/// The entry says that it has another release's format, so it need not be damaged.
class OtherFormatError : public InputError {
 public:
  using InputError::InputError;
};

/// The identity of the compiler that this runtime was built with.
const char* own_compiler();

struct Entry {
  std::string key;
  KernelImage image;
  std::string signature = {};
  std::string compiler = own_compiler();
  bool is_simulated = false;  ///< It holds what a simulator runs in place of a binary.
};

std::string cache_key(const Trace& trace, std::string_view target,
                      std::string_view compiler_identity = own_compiler());

/// The variant as messages name it.
inline const std::string& variant_name(const Trace& trace) {
  return trace.signature.empty() ? trace.name : trace.signature;
}

std::string encode_entry(const Entry& entry);
/// Throws `InputError`, saying what is wrong, unless `bytes` is an intact entry for `key`.
Entry decode_entry(std::string_view key, std::string_view bytes);

}  // namespace tilewright::detail
