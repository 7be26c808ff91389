#include "runtime/support/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "runtime/support/files.h"
#include "tilewright/error.h"

namespace tilewright::detail {
namespace {

constexpr int output_descriptor = 3;
constexpr std::size_t max_output_bytes = std::size_t{1} << 30;

/// Numbered above the child's descriptors, so that setting up one of those cannot overwrite another.
File file_for_child(const std::string& name, std::string_view content = {}) {
  const File file = File::in_memory(name, content);
  const int descriptor = fcntl(file.descriptor(), F_DUPFD_CLOEXEC, output_descriptor + 1);
  if (descriptor < 0) throw SystemError(fmt::format("cannot open {}: {}", name, describe_errno(errno)));
  return {descriptor, name};
}

}  // namespace

ProcessResult run_process(const std::filesystem::path& program, const std::vector<std::string>& arguments,
                          std::string_view input) {
  const File input_file = file_for_child("a tool's input", input);
  const File output_file = file_for_child("a tool's output");
  const File log_file = file_for_child("a tool's log");
  std::vector<char*> argv{const_cast<char*>(program.c_str())};
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);

  // Never a bare fork: that is slow or unsafe once a GPU driver is running.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input_file.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, log_file.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, log_file.descriptor(), STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output_file.descriptor(), output_descriptor);
  pid_t child = 0;
  const int error = posix_spawnp(&child, program.c_str(), &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw SystemError(fmt::format("cannot run {}: {}", program.native(), describe_errno(error)));

  // If the host reaps children itself the status is lost and stays 0, and the output has to tell.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  output_file.rewind();
  log_file.rewind();
  return {.succeeded = WIFEXITED(status) && WEXITSTATUS(status) == 0,
          .output = output_file.read(max_output_bytes),
          .log = log_file.read(max_output_bytes)};
}

}  // namespace tilewright::detail
