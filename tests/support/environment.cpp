#include "tests/support/environment.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "runtime/support/files.h"

namespace tilewright::testing {
namespace {

void set_variable(const std::string& name, const std::optional<std::string>& value) {
  if (value) {
    setenv(name.c_str(), value->c_str(), 1);
  } else {
    unsetenv(name.c_str());
  }
}

std::string capture(std::FILE* stream, const std::function<void()>& action) {
  const auto captured = detail::File::in_memory("captured output");
  const detail::File original(dup(fileno(stream)), "output");
  std::fflush(stream);
  dup2(captured.descriptor(), fileno(stream));
  try {
    action();
  } catch (...) {
    dup2(original.descriptor(), fileno(stream));
    throw;
  }
  dup2(original.descriptor(), fileno(stream));
  captured.rewind();
  return captured.read(std::size_t{1} << 24);
}

}  // namespace

std::filesystem::path installation_root() { return detail::library_directory().parent_path(); }

TemporaryDirectory::TemporaryDirectory() {
  std::string name = std::filesystem::temp_directory_path() / "tilewright-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category(), name);
  path_ = name;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

ScopedVariable::ScopedVariable(std::string name, const std::optional<std::string>& value)
    : name_(std::move(name)) {
  if (const char* previous = std::getenv(name_.c_str())) previous_ = previous;
  set_variable(name_, value);
}

ScopedVariable::~ScopedVariable() { set_variable(name_, previous_); }

std::string capture_stdout(const std::function<void()>& action) { return capture(stdout, action); }

std::string capture_stderr(const std::function<void()>& action) { return capture(stderr, action); }

}  // namespace tilewright::testing
