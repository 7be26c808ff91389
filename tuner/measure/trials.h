// Running chosen configs on random operands, to check them and perhaps to time them.
#pragma once

#include "tuner/measure/problem.h"

namespace tilewright::tuner {

/// With no config and no file, the config that a launch would take is tried.
struct TrialRequest {
  Purpose purpose = Purpose::checking;
  std::vector<std::int64_t> batch_sizes;
  std::vector<std::string> configs;  ///< As JSON. They are completed from the default.
  std::vector<std::string> files;
  bool notes_remarks = true;
};

/// One config at one batch size.
struct Trial {
  std::int64_t m = 0;
  Config config;
  std::string source;
  bool may_be_refused = false;  ///< The file may be for other operands than those that the flags give.
  Preparation preparation = {};
  Verdict verdict = {};
  std::optional<double> microseconds = {};

  bool has_run() const { return !preparation.fault; }
  std::string status() const {
    if (has_run()) return verdict.passed() ? "ok" : "wrong";
    return preparation.fault->reason == Reason::too_large ? "refused" : "failed";
  }
  bool is_failure() const { return status() != "ok" && !(may_be_refused && status() == "refused"); }
  const std::string& message() const { return has_run() ? verdict.fault : preparation.fault->message; }
};

std::vector<Trial> run_trials(const Workload& workload, Device device, const TrialRequest& request);

}  // namespace tilewright::tuner
