// Files and process state that a test borrows and gives back.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace tilewright::testing {

/// The folder that holds bin/, lib/ and share/, wherever it has been moved to.
std::filesystem::path installation_root();

/// A new empty directory, removed with its content on destruction.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// Sets an environment variable, or unsets it, until destruction.
class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::optional<std::string>& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  std::string name_;
  std::optional<std::string> previous_;
};

/// What `action` writes to that stream.
std::string capture_stdout(const std::function<void()>& action);
std::string capture_stderr(const std::function<void()>& action);

}  // namespace tilewright::testing
