// Running a tool that turns one file into another, with no temporary file on any disk.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright::detail {

/// The names under which the tool finds its input and should write its output.
constexpr const char* process_input_path = "/proc/self/fd/0";
constexpr const char* process_output_path = "/proc/self/fd/3";

struct ProcessResult {
  bool succeeded = false;
  std::string output;
  std::string log;  ///< Its stdout and stderr.
};

/// Waits for the tool. Throws `SystemError` if it cannot be started.
ProcessResult run_process(const std::filesystem::path& program, const std::vector<std::string>& arguments,
                          std::string_view input);

}  // namespace tilewright::detail
