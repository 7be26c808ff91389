#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <string>
#include <thread>

namespace tilewright::testing::differential {

/// Ends the process with `message` unless it is destroyed in time. Nothing else stops a kernel that hangs.
class Watchdog {
 public:
  Watchdog(std::chrono::seconds patience, std::string message)
      : thread_([patience, message = std::move(message), finished = finished_.get_future()] {
          if (finished.wait_for(patience) == std::future_status::ready) return;
          std::puts(message.c_str());
          std::fflush(stdout);
          std::_Exit(1);
        }) {}
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() { finished_.set_value(); }

 private:
  std::promise<void> finished_;
  std::jthread thread_;
};

}  // namespace tilewright::testing::differential
