// What an instruction set implements so that the scheduler and the device can run it.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/interface.h"
#include "tests/simulator/bank_conflicts.h"
#include "tests/simulator/global_memory.h"
#include "tilewright/detail/executable.h"

namespace tilewright::simulator {

using detail::GridSize;

/// What the blocks of one launch share.
struct Launch {
  const compiler::LaunchInfo& info;
  GridSize grid;
  AddressSpace memory;
  std::vector<std::byte> parameters;
  /// Counts whatever another warp might be waiting for: stores, arrivals, exits.
  std::uint64_t events = 0;
  BankConflicts* bank_conflicts = nullptr;  ///< Null unless they are to be counted.
};

enum class Progress : std::uint8_t { running, waiting, finished };

/// Lanes that are scheduled together: a warp or a wavefront.
class Runner {
 public:
  virtual ~Runner() = default;
  /// Stops early at a barrier, or after a poll that may have to be repeated.
  virtual Progress run(int instructions) = 0;
  /// Where it is and what it waits for.
  virtual std::string describe() const = 0;
};

/// Warps that must be resident together, with their shared memory.
class Group {
 public:
  virtual ~Group() = default;
  virtual std::vector<Runner*> runners() = 0;
  /// Called when every runner has finished. Faults if something is still in flight.
  virtual void retire() = 0;
};

/// A decoded kernel.
class Program {
 public:
  virtual ~Program() = default;
  /// Fills in `launch.parameters`, and adds the program's own variables to `launch.memory`.
  virtual void prepare(Launch& launch, std::span<const std::uint64_t> arguments) const = 0;
  virtual std::unique_ptr<Group> start(Launch& launch, const GridSize& position) const = 0;
};

}  // namespace tilewright::simulator
