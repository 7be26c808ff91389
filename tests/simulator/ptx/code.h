// A kernel decoded into closures, each of which runs one instruction for the lanes of a warp.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tests/simulator/async_queue.h"
#include "tests/simulator/ptx/syntax.h"

namespace tilewright::simulator::ptx {

class Warp;

constexpr int warp_size = 32;
constexpr Mask all_lanes = 0xffffffff;
/// The hardware keeps the first KiB of shared memory for itself.
constexpr std::uint32_t first_shared_address = 1024;

/// Every register has 64 bits. Those above an instruction's type mean nothing, so readers ignore them.
using Bits = std::uint64_t;
using Row = std::array<Bits, warp_size>;
/// Constants and special registers are registers too, filled in when a warp starts.
using Register = std::uint32_t;
using Action = std::function<void(Warp&, Mask)>;

struct Instruction {
  Action action;
  std::optional<Register> guard;
  bool guard_negated = false;
  /// Holds the lanes that must all be at this instruction before it runs.
  std::optional<Register> members;
  std::optional<int> branch_target;
  bool ends_path = false;  ///< Unless it is guarded, the next instruction does not follow it.
  /// Where diverged lanes differ, those at the lowest rank run first, so that they meet again.
  int rank = 0;
  /// The registers that it names, none of which may be the sums of a wgmma in flight.
  std::vector<Register> registers;
  bool copies_register = false;  ///< From the second of `registers` to the first.
  int line = 0;
  std::string opcode;
  std::string source;
};

/// What special registers are computed from.
struct ThreadPosition {
  int thread;
  int threads;
  std::array<int, 3> block;
  std::array<int, 3> programs;
  int cluster;  ///< The blocks of a program, along the first axis.
};

struct Code {
  std::vector<Instruction> instructions;
  Register register_count = 0;
  std::vector<std::pair<Register, Bits>> constants;
  std::vector<std::pair<Register, std::function<Bits(const ThreadPosition&)>>> special_registers;
  std::size_t local_bytes = 0;
  std::size_t static_shared_bytes = 0;
};

}  // namespace tilewright::simulator::ptx
