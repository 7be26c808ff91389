#include "tuner/workers/python.h"

#include <fmt/format.h>

#include "runtime/support/environment.h"
#include "tilewright/error.h"

namespace tilewright::tuner {
namespace {

constexpr const char* remedy = "Set TILEWRIGHT_PYTHON to the interpreter to use, of Python 3.10 or later.";

}  // namespace

std::vector<std::string> python_command() {
  const std::string chosen = detail::environment_variable("TILEWRIGHT_PYTHON");
  const std::filesystem::path root =
      std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  return {chosen.empty() ? "python3" : chosen, root / "share/tilewright/python/worker.py"};
}

Python::Python() try : process_(python_command()) {
} catch (const SystemError& error) {
  throw SystemError(fmt::format("{}. {}", error.what(), remedy));
}

Json Python::ask(const Json& request) {
  process_.channel().send(to_one_line(request));
  return receive();
}

Json Python::receive() {
  const std::optional<std::string> line = process_.channel().receive();
  if (!line) throw SystemError(fmt::format("{} {}. {}", python_command().front(), process_.stop(), remedy));
  Json reply = parse_config_json(*line);
  if (reply.contains("error")) throw SystemError(reply["error"].get<std::string>());
  return reply;
}

}  // namespace tilewright::tuner
