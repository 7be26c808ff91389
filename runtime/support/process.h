// Starting other programs.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright::detail {

/// Starts a program, found on the PATH, with each pair's first descriptor as its second. `command` has the
/// arguments too. Returns `errno`'s value for a failure, or 0.
int start_process(pid_t& child, const std::vector<std::string>& command,
                  std::initializer_list<std::pair<int, int>> descriptors, bool has_own_group = false);
/// As `waitpid` gives it. If the host reaps children itself the status is lost, and is 0.
int exit_status_of(pid_t child);

/// The names under which the tool finds its input and should write its output.
constexpr const char* process_input_path = "/proc/self/fd/0";
constexpr const char* process_output_path = "/proc/self/fd/3";

struct ProcessResult {
  bool succeeded = false;
  std::string output;
  std::string log;  ///< Its stdout and stderr.
};

/// Runs a tool that turns one file into another, with no temporary file on any disk, and waits for it.
/// Throws `SystemError` if it cannot be started.
ProcessResult run_process(const std::filesystem::path& program, const std::vector<std::string>& arguments,
                          std::string_view input);

}  // namespace tilewright::detail
