// Measures a user's kernel in the user's process, on the user's tensors.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "dsl/launch/variant_pool.h"
#include "tilewright/autotuner.h"
#include "tuner/autotuner/written_memory.h"
#include "tuner/measure/measurer.h"

namespace tilewright::tuner {

class CallMeasurer final : public Measurer {
 public:
  /// Copies the tensors that `call` writes with any of `configs`. It must outlive the measurer.
  CallMeasurer(const Stream& stream, const TunableCall& call, const std::vector<Config>& configs,
               double tolerance);

  /// Gives those tensors their content back, and waits for that.
  void restore() const;
  /// Why the first config that ran, which the others were held against, may be the one that is wrong. Empty
  /// if most agree with it, not counting those that are plainly wrong.
  std::string doubt() const;

  void expect(const std::vector<Candidate>& candidates) override;
  Outcome compile(const Candidate& candidate) override;
  Outcome screen(const Candidate& candidate, double hopeless_microseconds) override;
  Outcome time(const Candidate& candidate) override;
  Outcome verify(const Candidate& candidate) override;

 private:
  /// What an output held after one launch.
  struct Reading {
    const WrittenMemory::Output* output = nullptr;
    bool was_poisoned = false;
    Elements elements;
  };
  /// Configs that agree with each other.
  struct Camp {
    std::vector<Config> configs;
    std::vector<Expectation> expectations;  ///< One for each reading.
    std::string difference;                 ///< From the first camp.
    bool writes_more = false;               ///< The first camp left that element unwritten.
    bool is_plainly_wrong = false;          ///< It left that element unwritten, or made it NaN.
  };

  Call bind(const Config& config);
  std::string check(const Config& config, const Call& call);
  /// Returns how it differs from the first camp, unless that is the one that it joins.
  std::string join_camp(const Config& config, std::vector<Reading> readings);

  Stream stream_;
  const TunableCall& call_;
  double tolerance_;
  WrittenMemory memory_;
  std::list<Camp> camps_;
  std::size_t opponents_ =
      0;  ///< In the other camps that are not plainly wrong, or were before those were dropped.
  detail::VariantPool variants_;
  std::deque<Config> expected_;
  std::map<std::string, Outcome> compiled_;
  std::optional<double> restoring_microseconds_;
};

}  // namespace tilewright::tuner
