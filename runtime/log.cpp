#include "runtime/log.h"

#include <cstdio>
#include <mutex>
#include <set>
#include <string>

namespace tilewright::detail {

void warn(std::string_view text) {
  // One write, so that lines from different threads do not mix.
  const std::string line = "tilewright: warning: " + std::string(text) + "\n";
  std::fwrite(line.data(), 1, line.size(), stderr);
}

void warn_once(std::string_view key, std::string_view text) {
  static std::mutex mutex;
  static auto& seen = *new std::set<std::string>;  // Never destroyed: threads may outlive main.
  const std::scoped_lock lock(mutex);
  if (seen.emplace(key).second) warn(text);
}

}  // namespace tilewright::detail
