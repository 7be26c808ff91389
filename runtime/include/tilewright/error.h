#pragma once

#include <stdexcept>

namespace tilewright {

/// The base of every exception that the library throws. The message names the cause and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A wrong argument, kernel, config or file.
class InputError : public Error {
 public:
  using Error::Error;
};

/// A valid kernel that needs more shared memory, or another resource, than the target has.
class ResourceError : public Error {
 public:
  using Error::Error;
};

/// A device, driver, tool or file system failed or is missing.
class SystemError : public Error {
 public:
  using Error::Error;
};

/// A bug in Tilewright.
class InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace tilewright
