#include "runtime/support/log.h"

#include <algorithm>
#include <cstdio>
#include <set>
#include <string>

#include "runtime/support/fork.h"

namespace tilewright::detail {
namespace {

struct History {
  ForkSafeMutex mutex;
  std::set<std::string> seen;
  std::set<std::string> muted;
};

History& history() {
  static auto& instance = *new History;  // Never destroyed: threads may outlive main.
  return instance;
}

}  // namespace

void warn(std::string_view text) {
  // One write, so that lines from different threads do not mix.
  const std::string line = "tilewright: warning: " + std::string(text) + "\n";
  std::fwrite(line.data(), 1, line.size(), stderr);
}

void warn_once(std::string_view key, std::string_view text) {
  const std::scoped_lock lock(history().mutex);
  if (std::ranges::any_of(history().muted,
                          [&](const std::string& prefix) { return key.starts_with(prefix); }))
    return;
  if (history().seen.emplace(key).second) warn(text);
}

void mute_warnings(std::string_view key_prefix) {
  const std::scoped_lock lock(history().mutex);
  history().muted.emplace(key_prefix);
}

}  // namespace tilewright::detail
