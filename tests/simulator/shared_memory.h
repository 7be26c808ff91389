// A block's shared memory, with a race detector.
//
// Each byte remembers its last write and the reads since. An access races with one of those unless the
// accessing warp's clock has seen it. An asynchronous operation is recorded when it is issued, under an agent
// of its own, whose epoch a warp sees only by waiting for it. So a missing wait is found in any schedule.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "tests/simulator/clock.h"

namespace tilewright::simulator {

enum class Use : std::uint8_t {
  read,
  write,
  atomic,      ///< A write that does not race with other atomics.
  poll,        ///< A read that does not race with atomics, and that later writes need not wait for.
  unit_read,   ///< By a matrix or copy unit, which sees threads' writes only after a fence.
  unit_write,  ///< By a copy unit, which follows threads' reads only after a fence.
};

class SharedMemory {
 public:
  /// Valid addresses start at `first`. The agents of `peer`, if it is given, may access this memory too.
  SharedMemory(std::uint32_t first, std::size_t bytes, const SharedMemory* peer = nullptr);

  /// `name` is for reports.
  Agent add_agent(std::string name);
  /// Checks the bounds and nothing else.
  std::byte* at(std::uint32_t address, std::size_t bytes);

  /// All that one instruction does to shared memory.
  class Access {
   public:
    /// `clock` is that of the issuing warp, and `line` is in the assembly.
    Access(SharedMemory& memory, Use use, Agent agent, Epoch epoch, const Clock& clock, int line)
        : memory_(memory), use_(use), agent_(agent), epoch_(epoch), clock_(clock), line_(line) {}

    /// The same instruction, in the memory of a peer.
    Access in(SharedMemory& other) const { return {other, use_, agent_, epoch_, clock_, line_}; }

    /// Checks and records the access, but moves no data. Writes that store equal values do not race, so pass
    /// `stored` if it is known.
    std::byte* touch(std::uint32_t address, std::size_t bytes, const std::byte* stored = nullptr);

   private:
    std::uint64_t updated(std::uint64_t history, std::uint32_t address, bool same_value);
    std::uint32_t with_this_read(std::uint32_t reads);
    [[noreturn]] void report(std::uint32_t earlier, std::uint32_t address, const char* lacking) const;

    SharedMemory& memory_;
    Use use_;
    Agent agent_;
    Epoch epoch_;
    const Clock& clock_;
    int line_;
    // Neighbouring bytes mostly share a history, so the last transition is kept.
    std::uint64_t before_ = ~std::uint64_t{0};
    std::uint64_t after_ = 0;
  };

 private:
  /// An access, and a link to the other reads of the same byte. Index 0 stands for none.
  struct Record {
    Epoch epoch = 0;
    std::uint32_t next = 0;
    int line = 0;
    Agent agent = 0;
    Use use = Use::read;

    bool operator==(const Record&) const = default;
  };

  std::uint32_t intern(const Record& record);

  std::uint32_t first_;
  std::vector<std::byte> bytes_;
  std::vector<std::uint64_t> histories_;  ///< For each byte, the write's record above the reads' first.
  std::vector<Record> records_{1};
  std::array<std::uint32_t, 4096> recent_records_{};
  std::shared_ptr<std::vector<std::string>> agent_names_;
};

}  // namespace tilewright::simulator
