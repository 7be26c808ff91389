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

int start_process(pid_t& child, const std::vector<std::string>& command,
                  std::initializer_list<std::pair<int, int>> descriptors, bool has_own_group) {
  std::vector<char*> argv(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) argv[i] = const_cast<char*>(command[i].c_str());

  // Never a bare fork: that is slow or unsafe once a GPU driver is running.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const auto& [ours, theirs] : descriptors) posix_spawn_file_actions_adddup2(&actions, ours, theirs);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (has_own_group) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawnp(&child, argv.front(), &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

int exit_status_of(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

ProcessResult run_process(const std::filesystem::path& program, const std::vector<std::string>& arguments,
                          std::string_view input) {
  const File input_file = file_for_child("a tool's input", input);
  const File output_file = file_for_child("a tool's output");
  const File log_file = file_for_child("a tool's log");
  std::vector<std::string> command = {program};
  command.insert(command.end(), arguments.begin(), arguments.end());
  pid_t child = 0;
  const int error = start_process(child, command,
                                  {{input_file.descriptor(), STDIN_FILENO},
                                   {log_file.descriptor(), STDOUT_FILENO},
                                   {log_file.descriptor(), STDERR_FILENO},
                                   {output_file.descriptor(), output_descriptor}});
  if (error != 0)
    throw SystemError(fmt::format("cannot run {}: {}", program.native(), describe_errno(error)));

  const int status = exit_status_of(child);  // If that is lost, the output has to tell.
  output_file.rewind();
  log_file.rewind();
  return {.succeeded = WIFEXITED(status) && WEXITSTATUS(status) == 0,
          .output = output_file.read(max_output_bytes),
          .log = log_file.read(max_output_bytes)};
}

}  // namespace tilewright::detail
