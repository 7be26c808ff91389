#include "tuner/workers/worker_process.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "runtime/support/process.h"
#include "tilewright/error.h"

namespace tilewright::tuner {

WorkerProcess::WorkerProcess(const std::vector<std::string>& command) {
  auto fail = [&](int number) {
    throw SystemError(
        fmt::format("cannot start the worker {}: {}", command.front(), detail::describe_errno(number)));
  };
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail(errno);
  channel_.emplace(ends[0]);
  const detail::File their_end(ends[1], "a worker's socket");

  // A group of its own: Ctrl-C must not look like a candidate's crash, and one signal must reach its
  // children.
  const int error = detail::start_process(
      id_, command, {{their_end.descriptor(), worker_descriptor}, {STDERR_FILENO, STDOUT_FILENO}},
      /*has_own_group=*/true);
  if (error != 0) fail(error);
}

std::string WorkerProcess::stop() {
  const pid_t id = std::exchange(id_, 0);
  if (id == 0) return "was stopped";
  kill(-id, SIGKILL);
  const int status = detail::exit_status_of(id);
  if (WIFSIGNALED(status))
    return fmt::format("died of signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  return fmt::format("exited with status {}", WEXITSTATUS(status));
}

}  // namespace tilewright::tuner
