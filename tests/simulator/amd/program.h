#pragma once

#include "tests/simulator/amd/code.h"
#include "tests/simulator/machine.h"

namespace tilewright::simulator::amd {

/// `ir` is the optimised LLVM IR of a module. Throws `Unsupported`.
std::unique_ptr<Program> decode(const std::string& ir, const std::string& symbol, Generation generation);

template <Generation generation>
std::unique_ptr<Program> decode(const std::string& ir, const std::string& symbol) {
  return decode(ir, symbol, generation);
}

}  // namespace tilewright::simulator::amd
