#include "tools/cli/command_line.h"

namespace tilewright::cli {
namespace {

/// Loads the --library among these words, if there is one, and lists its operations with the library's
/// kernels.
UserLibrary load_library(const std::vector<std::string_view>& words) {
  constexpr std::string_view joined = "--library=";
  std::vector<std::string_view> files;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i].starts_with(joined)) files.push_back(words[i].substr(joined.size()));
    if (words[i] == "--library" && i + 1 < words.size()) files.push_back(words[++i]);
  }
  if (files.empty()) return {};
  if (files.size() > 1) throw UsageError("--library is given twice. One library may export many operations.");
  return from_flags([&] {
    const OperationLibrary library = load_operations(files.front());
    for (const Operation& operation : library.operations) tuner::add_library_kernel(operation);
    return UserLibrary{std::filesystem::absolute(files.front()), library};
  });
}

int run(int argc, char** argv) {
  // Before the parser is made, since the library adds flags to it.
  CommandLine line{load_library({argv + 1, argv + argc})};
  line.root.set_version_flag("--version", "tilewright " TILEWRIGHT_VERSION);
  line.root.require_subcommand(0, 1);
  // Upstream's short flag, which the parser would take for -t and -p.
  std::vector<const char*> words(argv, argv + argc);
  std::ranges::replace(words, std::string_view("-tp"), "--tp-size");
  try {
    for (const auto add : {add_tune, add_check_and_bench, add_compile, add_prebuild_and_cache, add_config,
                           add_doctor, add_lists})
      add(line);
    line.root.parse(argc, words.data());
  } catch (const CLI::ConstructionError& error) {
    throw UsageError(
        fmt::format("a flag of {} clashes with one of the command's ({}). Rename its symbol or option.",
                    line.library.source, error.what()));
  } catch (const CLI::ParseError& error) {
    return line.root.exit(error) == 0 ? exit_done : exit_bad_usage;
  }
  if (line.chosen) return line.chosen();
  fmt::print(stderr, "{}", line.root.help());
  return exit_bad_usage;
}

}  // namespace
}  // namespace tilewright::cli

int main(int argc, char** argv) {
  using namespace tilewright::cli;
  try {
    const int status = run(argc, argv);
    if (std::fflush(stdout) != 0) throw tilewright::SystemError("cannot write to standard output");
    return status;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tilewright: %s\n", error.what());
    return dynamic_cast<const UsageError*>(&error) != nullptr ? exit_bad_usage : exit_failed;
  }
}
