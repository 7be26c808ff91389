// The tests' `main`. Catch2 2 cannot skip a test, so those that cannot run here are left out and reported.
#define CATCH_CONFIG_RUNNER
#include <algorithm>
#include <catch2/catch.hpp>
#include <iostream>
#include <string_view>

#include "tests/support/runner.h"

namespace {

/// What ctest is told to count as skipped.
constexpr int all_skipped = 77;

std::string filter_for(const std::string& test_name) {
  std::string filter;
  for (const char character : test_name) {
    if (std::string_view("\\,[]\"~").find(character) != std::string_view::npos) filter += '\\';
    filter += character;
  }
  return filter;
}

bool is_defined_in(const Catch::TestCase& test, const std::vector<std::string>& sources) {
  const std::string file = std::string("/") + test.lineInfo.file;
  return std::ranges::any_of(
      sources, [&](const std::string& source) { return file.find("/" + source) != std::string::npos; });
}

int run_selected_tests(Catch::Session& session, const std::vector<std::string>& sources) {
  const Catch::Config& config = session.config();
  auto selected = Catch::filterTests(Catch::getAllTestCasesSorted(config), config.testSpec(), config);
  if (!sources.empty())
    std::erase_if(selected, [&](const auto& test) { return !is_defined_in(test, sources); });
  if (selected.empty()) {
    std::cerr << "No test matches.\n";
    return 1;
  }
  std::string runnable;
  int skipped = 0;
  for (const Catch::TestCase& test : selected) {
    const std::string missing = tilewright::testing::missing_requirement(test.tags);
    if (missing.empty()) {
      runnable += (runnable.empty() ? "" : ",") + filter_for(test.name);
    } else {
      std::cout << "SKIPPED: " << test.name << " (needs " << missing << ")\n";
      ++skipped;
    }
  }
  if (runnable.empty()) return all_skipped;

  Catch::ConfigData data = session.configData();
  const bool narrowed = skipped > 0 || !sources.empty();
  if (narrowed) data.testsOrTags = {runnable};
  // A name that matches nothing is a failure.
  data.warnings = static_cast<Catch::WarnAbout::What>(data.warnings | Catch::WarnAbout::NoTests);
  session.useConfigData(data);
  // The filter has been parsed by now, and the reporter would print every name in it.
  if (narrowed) const_cast<std::vector<std::string>&>(session.config().getTestsOrTags()).clear();
  const int failures = session.run();
  if (skipped > 0) std::cout << "Skipped test cases: " << skipped << "\n";
  return failures == 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    Catch::Session session;
    std::vector<std::string> sources;
    session.cli(session.cli() | Catch::clara::Opt(sources, "path")["--source"](
                                    "run only the tests in this file or folder, such as tests/dsl/"));
    if (session.applyCommandLine(argc, argv) != 0) return 2;
    const Catch::ConfigData& data = session.configData();
    if (data.showHelp || data.libIdentify || data.listTests || data.listTestNamesOnly || data.listTags ||
        data.listReporters) {
      return session.run();
    }
    return tilewright::testing::with_private_cache([&] { return run_selected_tests(session, sources); });
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << "\n";
    return 1;
  }
}
