// The tuner's Python side, which is installed under share/tilewright/python.
#pragma once

#include <string>
#include <vector>

#include "runtime/config/json.h"
#include "tuner/workers/worker_process.h"

namespace tilewright::tuner {

/// With the interpreter that $TILEWRIGHT_PYTHON names, or else python3.
std::vector<std::string> python_command();

/// For the questions that come before, or in place of, a search.
class Python {
 public:
  Python();

  /// Throws `SystemError` if the answer is an error, or the process has gone.
  Json receive();
  Json ask(const Json& request);

 private:
  WorkerProcess process_;
};

}  // namespace tilewright::tuner
