#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tests/simulator/clock.h"

namespace tilewright::simulator::ptx {

/// A phase ends when all its arrivals and all the bytes that it expects have come. Copies that report to the
/// barrier complete only when some warp tests it and nothing else is missing.
class Mbarrier {
 public:
  static constexpr int bytes = 8;
  /// Performs a copy, and adds to the clock what a waiter then knows.
  using Landing = std::function<void(Clock&)>;

  /// `agent` stands for the TMA loads that report here.
  Mbarrier(std::uint32_t offset, int arrivals, Agent agent)
      : offset_(offset), arrivals_(arrivals), missing_(arrivals), agent_(agent) {}

  Agent agent() const { return agent_; }
  std::uint32_t phase() const { return phase_; }
  bool has_bulk_loads() const { return bytes_in_flight_ > 0; }
  std::string describe() const;

  void expect_bytes(std::int64_t count);
  void add_landing(std::int64_t reported_bytes, Landing landing);
  void arrive(int count, const Clock& released);
  /// Whether the last phase to end had this parity. If so, `acquirer` learns of all that came before its end.
  bool test(unsigned parity, Clock& acquirer);

 private:
  void end_phase();

  std::uint32_t offset_;
  int arrivals_;
  int missing_;
  Agent agent_;
  std::uint32_t phase_ = 0;
  std::int64_t expected_bytes_ = 0;
  std::int64_t bytes_in_flight_ = 0;
  std::vector<Landing> landings_;
  Clock gathered_;
  Clock ended_;
};

}  // namespace tilewright::simulator::ptx
