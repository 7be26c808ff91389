// What the tuner and a worker process say to each other: JSON objects, a line each, over a socket that is the
// worker's descriptor 3. README.md describes the messages.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "runtime/support/files.h"
#include "tuner/measure/measurer.h"
#include "tuner/workload.h"

namespace tilewright::tuner {

constexpr int worker_descriptor = 3;

struct WorkerSetup {
  Subject subject;
  std::string device;
  int threads = 1;         ///< The most compiles that are asked for at once.
  int configs_kept = 256;  ///< Past this many, the one that was used longest ago is unloaded.
};

enum class Action : std::uint8_t { open, load, compile, screen, time, verify };

struct Request {
  Action action = Action::open;
  Candidate candidate = {};  ///< For `load`, the batch size alone.
  std::optional<double> hopeless_microseconds = {};
  WorkerSetup setup = {};  ///< For `open`.
  std::int64_t id = 0;
};

struct Reply {
  std::int64_t id = 0;
  Outcome outcome = {};
  std::optional<std::string> error = {};  ///< The worker can do no more.
  std::int64_t compiles = 0;              ///< Since the worker started.
};

std::string encode(const Request& request);
std::string encode(const Reply& reply);
/// These throw `InputError`.
Request decode_request(const std::string& line);
Reply decode_reply(const std::string& line);

class Channel {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Channel(int descriptor) : socket_(descriptor, "a worker's socket") {}

  /// If the other side has gone, the line is dropped; `receive` will tell.
  void send(const std::string& line) const;
  /// Nothing if the deadline passes, or the other side has gone.
  std::optional<std::string> receive(Clock::time_point deadline = Clock::time_point::max());
  bool has_ended() const { return has_ended_; }

 private:
  detail::File socket_;
  std::string unread_;
  bool has_ended_ = false;
};

}  // namespace tilewright::tuner
