// Measures through a worker process, and starts another whenever a candidate takes one down.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tuner/measure/measurer.h"
#include "tuner/workers/worker_process.h"

namespace tilewright::tuner {

struct Timeouts {
  double compile_seconds = 120;
  /// For one request that launches the kernel, at this batch size.
  std::function<double(std::int64_t m)> run_seconds = [](std::int64_t /*m*/) { return 10; };
};

class Supervisor final : public Measurer {
 public:
  /// `overlap` lets compiling go on while candidates are screened, which would spoil timings on the CPU.
  Supervisor(std::vector<std::string> command, bool overlap)
      : command_(std::move(command)), overlap_(overlap) {}

  /// Says what is measured from now on. No worker is started until there is work for it.
  void begin(WorkerSetup setup, Timeouts timeouts);
  /// By all its workers.
  std::int64_t variants_compiled() const { return variants_compiled_; }

  void expect(const std::vector<Candidate>& candidates) override;
  Outcome compile(const Candidate& candidate) override;
  Outcome screen(const Candidate& candidate, double hopeless_microseconds) override;
  Outcome time(const Candidate& candidate) override;
  Outcome verify(const Candidate& candidate) override;

 private:
  /// A config's key, and a batch size.
  using Key = std::pair<std::string, std::int64_t>;
  struct Pending {
    Request request;
    Key key;
    Channel::Clock::time_point deadline;
  };
  class WorkerLost;

  static Key key_for(const Candidate& candidate);
  double seconds_allowed(const Request& request) const;

  Outcome perform(const Request& request);
  Outcome attempt(const Request& request);
  Outcome attempt_alone(const Request& request);
  Outcome recover(const Request& request, const WorkerLost& loss);
  Outcome condemn(const Request& request, const WorkerLost& loss);
  std::vector<Candidate> abandon_worker();

  void open();
  void load(std::int64_t m);
  Outcome await_compile(const Candidate& candidate);
  void compile_ahead();
  Outcome ask(const Request& request);
  std::int64_t send(Request request);
  /// Waits for the next reply. One to a compile is put by in `compiled_`.
  Reply receive();

  std::vector<std::string> command_;
  bool overlap_;
  WorkerSetup setup_;
  Timeouts timeouts_;
  std::int64_t variants_compiled_ = 0;
  std::int64_t next_id_ = 0;
  bool has_compiled_ = false;

  std::list<std::pair<Key, Candidate>> expected_;                    ///< Not yet sent.
  std::map<std::string, std::map<std::int64_t, Outcome>> compiled_;  ///< Not yet asked for.
  std::map<std::string, Fault> condemned_;                           ///< Configs that took a worker down.
  std::int64_t compiles_allowed_ = 0;                                ///< How many more may be sent ahead.

  // What concerns the present worker alone.
  std::optional<WorkerProcess> worker_;
  bool is_open_ = false;
  std::optional<std::int64_t> loaded_m_;
  std::set<std::string> configs_seen_;
  std::map<std::int64_t, Pending> pending_;
  std::int64_t worker_compiles_ = 0;
};

}  // namespace tilewright::tuner
