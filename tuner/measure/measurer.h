// What the search asks of whoever compiles, checks and times its candidates.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tilewright/config.h"

namespace tilewright::tuner {

struct Candidate {
  std::int64_t m = 0;
  Config config;
};

enum class Reason : std::uint8_t { too_large, failed_to_compile, wrong_output, crashed, timed_out };

struct ReasonName {
  Reason reason;
  std::string_view key;     ///< In JSON.
  std::string_view phrase;  ///< For people.
};
/// In the order of `Reason`.
constexpr std::array reason_names = {
    ReasonName{Reason::too_large, "too_large", "too large"},
    ReasonName{Reason::failed_to_compile, "failed_to_compile", "failed to compile"},
    ReasonName{Reason::wrong_output, "wrong_output", "gave wrong output"},
    ReasonName{Reason::crashed, "crashed", "crashed"},
    ReasonName{Reason::timed_out, "timed_out", "timed out"}};
inline const ReasonName& name_of(Reason reason) { return reason_names.at(static_cast<std::size_t>(reason)); }

struct Fault {
  Reason reason = Reason::too_large;
  std::string message;
};

struct Outcome {
  double microseconds = 0;  ///< Of one launch, if it was timed.
  std::optional<Fault> fault = {};
};

/// What is a candidate's fault is returned. Anything else is thrown, and ends the search.
class Measurer {
 public:
  virtual ~Measurer() = default;

  /// What will be asked for next, in order, so that it can be compiled ahead. Replaces the last such list.
  virtual void expect(const std::vector<Candidate>& candidates) = 0;
  /// Comes before the other three.
  virtual Outcome compile(const Candidate& candidate) = 0;
  /// Checks a sample of the output, then times roughly, and less still if it is over `hopeless_microseconds`.
  virtual Outcome screen(const Candidate& candidate, double hopeless_microseconds) = 0;
  /// One careful timing, with nothing else running.
  virtual Outcome time(const Candidate& candidate) = 0;
  /// Checks all of the output.
  virtual Outcome verify(const Candidate& candidate) = 0;
};

}  // namespace tilewright::tuner
