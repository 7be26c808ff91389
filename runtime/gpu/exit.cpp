#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "runtime/gpu/handles.h"

namespace tilewright::detail::gpu {
namespace {

std::atomic<bool> exiting = false;

/// `exit` destroys its thread's thread-local objects before any static one, so this gives the earliest
/// notice.
struct MainThreadWatch {
  ~MainThreadWatch() { exiting = true; }
};

[[gnu::constructor]] void watch_main_thread() {
  if (syscall(SYS_gettid) != getpid()) return;
  thread_local const MainThreadWatch watch;
}

}  // namespace

bool process_is_exiting() { return exiting; }

void watch_for_exit() {
  std::atexit([] { exiting = true; });
}

}  // namespace tilewright::detail::gpu
