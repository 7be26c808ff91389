// All that the runtime does differently on x86-64 and on aarch64.
#pragma once

#include <string>

namespace tilewright::detail::cpu {

/// The best of the compiler's targets that this processor runs.
std::string host_target();
/// Tells models apart, since it chooses config files and tuned winners.
std::string host_name();
/// A short wait, for a loop that polls.
void pause_briefly();

}  // namespace tilewright::detail::cpu
