// The command, run as a user runs it.
#pragma once

#include <fmt/format.h>
#include <sys/wait.h>

#include <catch2/catch.hpp>
#include <cstdlib>

#include "runtime/config/json.h"
#include "runtime/support/files.h"
#include "tests/support/config_directory.h"
#include "tests/support/device.h"

namespace tilewright::testing::cli {

using Words = std::vector<std::string>;

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;

  Json json() const { return Json::parse(out); }
};

inline std::string read(const std::filesystem::path& path) {
  return detail::read_file(path, std::size_t{1} << 26);
}

inline std::string shell_quoted(const std::string& word) {
  std::string quoted = "'";
  for (char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

inline Outcome run_program(const std::filesystem::path& program, const Words& words) {
  const TemporaryDirectory streams;
  std::string command = shell_quoted(program);
  for (const std::string& word : words) command += " " + shell_quoted(word);
  command +=
      fmt::format(" >{} 2>{}", shell_quoted(streams.path() / "out"), shell_quoted(streams.path() / "err"));
  // NOLINTNEXTLINE(bugprone-command-processor): every word is quoted.
  const int status = std::system(command.c_str());
  REQUIRE(WIFEXITED(status));
  return {WEXITSTATUS(status), read(streams.path() / "out"), read(streams.path() / "err")};
}

/// With a config folder of its own, which is also where `tune` saves.
class Cli {
 public:
  Outcome run(const Words& words) const {
    return run_program(installation_root() / "bin" / "tilewright", words);
  }

  Outcome succeed(const Words& words) const {
    Outcome outcome = run(words);
    CAPTURE(words, outcome.out, outcome.err);
    REQUIRE(outcome.status == 0);
    return outcome;
  }

  /// On the device under test.
  Json result_of(Words words) const {
    words.insert(words.end(), {"--device", device().id(), "--json"});
    return succeed(words).json();
  }

  const ConfigDirectory& configs() const { return configs_; }

 private:
  ConfigDirectory configs_;
  ScopedVariable variable_{"TILEWRIGHT_CONFIG_DIR", configs_.path()};
};

}  // namespace tilewright::testing::cli
