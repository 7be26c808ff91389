#include "tuner/workers/supervisor.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tilewright/error.h"
#include "tuner/search/journal.h"

namespace tilewright::tuner {
namespace {

using Clock = Channel::Clock;

/// For opening the device and for making operands, where no candidate can be to blame.
constexpr double setup_seconds = 3600;
/// Without overlap, so many compiles for each thread are done at a time.
constexpr int compiles_in_a_batch = 3;

}  // namespace

class Supervisor::WorkerLost : public Error {
 public:
  WorkerLost(Reason why, const std::string& message, std::optional<Action> during = {})
      : Error(message), reason(why), action(during) {}

  Reason reason;
  std::optional<Action> action;  ///< Of the request that was overdue or failed. Unknown if the worker died.
};

Supervisor::Key Supervisor::key_for(const Candidate& candidate) {
  return {key_of(candidate.config), candidate.m};
}

void Supervisor::begin(WorkerSetup setup, Timeouts timeouts) {
  if (!pending_.empty()) abandon_worker();
  setup_ = std::move(setup);
  timeouts_ = std::move(timeouts);
  expected_.clear();
  compiled_.clear();
  condemned_.clear();
  is_open_ = false;
}

void Supervisor::expect(const std::vector<Candidate>& candidates) {
  std::set<Key> taken;
  for (const auto& [id, pending] : pending_) taken.insert(pending.key);
  const auto earlier = std::exchange(compiled_, {});
  expected_.clear();
  for (const Candidate& candidate : candidates) {
    Key key = key_for(candidate);
    if (const auto done = earlier.find(key.first);
        done != earlier.end() && done->second.contains(key.second)) {
      compiled_[key.first][key.second] = done->second.at(key.second);
    } else if (taken.insert(key).second) {
      expected_.emplace_back(std::move(key), candidate);
    }
  }
}

Outcome Supervisor::compile(const Candidate& candidate) { return perform({Action::compile, candidate}); }

Outcome Supervisor::screen(const Candidate& candidate, double hopeless_microseconds) {
  Request request{Action::screen, candidate};
  if (std::isfinite(hopeless_microseconds)) request.hopeless_microseconds = hopeless_microseconds;
  return perform(request);
}

Outcome Supervisor::time(const Candidate& candidate) { return perform({Action::time, candidate}); }

Outcome Supervisor::verify(const Candidate& candidate) { return perform({Action::verify, candidate}); }

Outcome Supervisor::perform(const Request& request) {
  if (const auto found = condemned_.find(key_of(request.candidate.config)); found != condemned_.end()) {
    return {.fault = found->second};
  }
  try {
    return attempt(request);
  } catch (const WorkerLost& loss) {
    return recover(request, loss);
  }
}

Outcome Supervisor::attempt(const Request& request) {
  open();
  const Candidate& candidate = request.candidate;
  if (request.action == Action::compile || !configs_seen_.contains(key_of(candidate.config))) {
    Outcome compiled = await_compile(candidate);
    if (compiled.fault || request.action == Action::compile) return compiled;
  }
  compiles_allowed_ =
      overlap_ && request.action == Action::screen ? std::numeric_limits<std::int64_t>::max() : 0;
  while (compiles_allowed_ == 0 && !pending_.empty()) receive();
  load(candidate.m);
  Outcome outcome = ask(request);
  if (outcome.fault) loaded_m_.reset();  // The worker makes its operands afresh.
  return outcome;
}

/// A launch that hangs or faults names itself. After any other loss, whatever was in flight may be the cause,
/// so each is tried alone.
Outcome Supervisor::recover(const Request& request, const WorkerLost& loss) {
  std::vector<Candidate> suspects = abandon_worker();
  const bool names_itself = request.action != Action::compile && loss.action == request.action;
  const std::size_t condemned_before = condemned_.size();
  Outcome outcome = names_itself ? condemn(request, loss) : attempt_alone(request);
  const Key asked = key_for(request.candidate);
  for (Candidate& suspect : suspects) {
    Key key = key_for(suspect);
    if (key == asked) continue;
    if (condemned_.size() == condemned_before) {
      compiled_[key.first][key.second] = attempt_alone({Action::compile, suspect});
    } else {
      expected_.emplace_front(std::move(key), std::move(suspect));
    }
  }
  return outcome;
}

Outcome Supervisor::attempt_alone(const Request& request) {
  compiles_allowed_ = 0;
  try {
    open();
    if (request.action != Action::compile) load(request.candidate.m);
  } catch (const WorkerLost& loss) {
    abandon_worker();
    throw SystemError(loss.what());
  }
  try {
    Outcome outcome = ask({Action::compile, request.candidate});
    compiled_.erase(key_of(request.candidate.config));
    if (!outcome.fault && request.action != Action::compile) outcome = ask(request);
    if (outcome.fault) loaded_m_.reset();
    return outcome;
  } catch (const WorkerLost& loss) {
    abandon_worker();
    // If nothing has ever compiled, the trouble is a missing tool or library rather than this config.
    if (!has_compiled_ && loss.reason == Reason::crashed && loss.action) throw SystemError(loss.what());
    return condemn(request, loss);
  }
}

Outcome Supervisor::condemn(const Request& request, const WorkerLost& loss) {
  const Fault fault{
      loss.reason,
      fmt::format("while {}, {}", request.action == Action::compile ? "compiling" : "running", loss.what())};
  condemned_[key_of(request.candidate.config)] = fault;
  return {.fault = fault};
}

/// Returns what it was compiling.
std::vector<Candidate> Supervisor::abandon_worker() {
  worker_.reset();
  is_open_ = false;
  worker_compiles_ = 0;
  std::vector<Candidate> compiling;
  for (auto& [id, pending] : std::exchange(pending_, {})) {
    if (pending.request.action == Action::compile) compiling.push_back(std::move(pending.request.candidate));
  }
  return compiling;
}

void Supervisor::open() {
  if (is_open_) return;
  if (!worker_) worker_.emplace(command_);
  loaded_m_.reset();
  configs_seen_.clear();
  compiles_allowed_ = 0;
  ask({.action = Action::open, .setup = setup_});
  is_open_ = true;
}

void Supervisor::load(std::int64_t m) {
  if (loaded_m_ == m) return;
  ask({Action::load, {m}});
  loaded_m_ = m;
}

Outcome Supervisor::await_compile(const Candidate& candidate) {
  const Key key = key_for(candidate);
  auto is_done = [&] { return compiled_.contains(key.first) && compiled_[key.first].contains(key.second); };
  auto is_sent = [&] {
    return std::ranges::any_of(pending_, [&](const auto& entry) { return entry.second.key == key; });
  };
  if (!is_done() && !is_sent()) {
    expected_.remove_if([&](const auto& entry) { return entry.first == key; });
    while (std::ssize(pending_) >= setup_.threads) receive();
    send({Action::compile, candidate});
    compiles_allowed_ = compiles_in_a_batch * setup_.threads - 1;
  }
  if (overlap_) compiles_allowed_ = std::numeric_limits<std::int64_t>::max();
  for (compile_ahead(); !is_done() || (!overlap_ && !pending_.empty()); compile_ahead()) receive();

  auto& outcomes = compiled_[key.first];
  Outcome outcome = std::move(outcomes.extract(key.second).mapped());
  if (outcomes.empty()) compiled_.erase(key.first);
  return outcome;
}

void Supervisor::compile_ahead() {
  std::multiset<std::string> compiling;
  for (const auto& [id, pending] : pending_) {
    if (pending.request.action == Action::compile) compiling.insert(pending.key.first);
  }
  for (auto next = expected_.begin();
       next != expected_.end() && std::ssize(compiling) < setup_.threads && compiles_allowed_ > 0;) {
    const std::string& config = next->first.first;
    // Any further ahead, and the worker would unload configs before their turn.
    if (std::ssize(compiled_) + std::ssize(compiling) >= setup_.configs_kept / 2 &&
        !compiled_.contains(config))
      break;
    if (compiling.contains(config)) {
      ++next;  // Batch sizes mostly share a variant, and a second thread would only wait for the first.
      continue;
    }
    if (!condemned_.contains(config)) {
      send({Action::compile, next->second});
      compiling.insert(config);
      --compiles_allowed_;
    }
    next = expected_.erase(next);
  }
}

Outcome Supervisor::ask(const Request& request) {
  const std::int64_t id = send(request);
  while (true) {
    compile_ahead();
    if (Reply reply = receive(); reply.id == id) return std::move(reply.outcome);
  }
}

double Supervisor::seconds_allowed(const Request& request) const {
  if (request.action == Action::open || request.action == Action::load) return setup_seconds;
  return request.action == Action::compile ? timeouts_.compile_seconds
                                           : timeouts_.run_seconds(request.candidate.m);
}

std::int64_t Supervisor::send(Request request) {
  const std::int64_t id = request.id = ++next_id_;
  worker_->channel().send(encode(request));
  const auto allowed =
      std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds_allowed(request)));
  Key key = key_for(request.candidate);
  pending_.emplace(id, Pending{std::move(request), std::move(key), Clock::now() + allowed});
  return id;
}

Reply Supervisor::receive() {
  const Pending& soonest =
      std::ranges::min_element(pending_, {}, [](const auto& entry) { return entry.second.deadline; })->second;
  const std::optional<std::string> line = worker_->channel().receive(soonest.deadline);
  if (worker_->channel().has_ended()) throw WorkerLost(Reason::crashed, "the worker " + worker_->stop());
  if (!line) {
    throw WorkerLost(Reason::timed_out,
                     fmt::format("there was no answer in {:.3g} s", seconds_allowed(soonest.request)),
                     soonest.request.action);
  }

  Reply reply;
  try {
    reply = decode_reply(*line);
    if (!pending_.contains(reply.id)) throw InputError("\"id\" is that of no request");
  } catch (const InputError& error) {
    throw WorkerLost(Reason::crashed, fmt::format("the worker's reply made no sense: {}", error.what()));
  }
  variants_compiled_ += reply.compiles - std::exchange(worker_compiles_, reply.compiles);
  const Pending& answered = pending_.at(reply.id);
  if (reply.error) throw WorkerLost(Reason::crashed, *reply.error, answered.request.action);
  if (answered.request.action == Action::compile) {
    compiled_[answered.key.first][answered.key.second] = reply.outcome;
    configs_seen_.insert(answered.key.first);
    has_compiled_ |= !reply.outcome.fault;
  }
  pending_.erase(reply.id);
  return reply;
}

}  // namespace tilewright::tuner
