#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace tilewright::simulator {

/// The cycles that loads and stores of an AMD GPU's LDS lose because lanes want one bank at once.
struct BankConflicts {
  std::int64_t accesses = 0;  ///< One for each instruction that a wave runs.
  std::int64_t read_cycles = 0;
  std::int64_t write_cycles = 0;
  std::map<std::string, std::int64_t> by_instruction;  ///< The lines of IR that lost any.
};

}  // namespace tilewright::simulator
