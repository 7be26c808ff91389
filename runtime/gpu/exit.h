#pragma once

namespace tilewright::detail::gpu {

/// Whether static destruction has begun, after which a driver may be gone.
bool process_is_exiting();
/// For an exit from another thread. Call it once a driver has started, so that it runs before that driver's
/// own handlers.
void watch_for_exit();

}  // namespace tilewright::detail::gpu
