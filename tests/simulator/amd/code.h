// A kernel decoded into closures, each of which runs one instruction for the lanes of a wave.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "tests/simulator/async_queue.h"

namespace tilewright::simulator::amd {

class Wave;

enum class Generation : std::uint8_t { gfx90a, gfx942, gfx950 };

constexpr int wave_size = 64;
constexpr Mask all_lanes = ~Mask{0};

/// One scalar, or one element of a vector. The bits above its type are zero.
using Bits = std::uint64_t;
using Row = std::array<Bits, wave_size>;
/// Constants are negative: -1 is the first of `Code::constants`.
using Register = std::int32_t;
using Registers = std::vector<Register>;
using Action = std::function<void(Wave&)>;

constexpr Bits low_bits(int count) { return count >= 64 ? ~Bits{0} : (Bits{1} << count) - 1; }
constexpr std::int64_t sign_extended(Bits value, int bits) {
  return static_cast<std::int64_t>(value << (64 - bits)) >> (64 - bits);
}

struct Instruction {
  Action action;
  Registers in;
  Registers out;
  int line = 0;
};

/// Where a branch leads. Of diverged lanes, those with the lowest rank run first, so that they meet again.
struct Destination {
  int rank = 0;
  int block = 0;

  bool operator==(const Destination&) const = default;
};

/// Where `Launch::parameters` has what the hardware and HIP provide, in the layouts of code object version 5.
constexpr std::size_t dispatch_packet_offset = 0;
constexpr std::size_t implicit_arguments_offset = 64;
constexpr std::size_t arguments_offset = implicit_arguments_offset + 256;

struct Code {
  Generation generation;
  std::vector<std::string> lines;  ///< Of the IR, for reports.
  std::vector<Instruction> instructions;
  std::vector<int> block_starts;
  std::vector<Row> constants;
  Register register_count = 0;
  std::size_t private_bytes = 0;
  std::size_t static_shared_bytes = 0;
};

}  // namespace tilewright::simulator::amd
