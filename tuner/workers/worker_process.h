// A running worker, seen from the tuner.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "tuner/workers/protocol.h"

namespace tilewright::tuner {

class WorkerProcess {
 public:
  /// `command` is a program, then its arguments. What it prints goes to this process's stderr.
  explicit WorkerProcess(const std::vector<std::string>& command);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess() { stop(); }

  Channel& channel() { return *channel_; }
  /// Kills it and its children, waits until it has let go of the device, and says how it ended.
  std::string stop();

 private:
  pid_t id_ = 0;
  std::optional<Channel> channel_;
};

}  // namespace tilewright::tuner
