// What the tests' `main` asks of the project. Apart from it, so that Catch2 is compiled only once.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace tilewright::testing {

/// What a test with these tags needs and this machine lacks. Empty if it can run.
std::string missing_requirement(const std::vector<std::string>& tags);

/// Calls `run` with an empty cache directory of its own, which child processes inherit.
int with_private_cache(const std::function<int()>& run);

}  // namespace tilewright::testing
