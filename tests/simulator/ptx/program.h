#pragma once

#include "tests/simulator/machine.h"

namespace tilewright::simulator::ptx {

/// Throws `Unsupported` for an instruction that the simulator or the module's target does not have.
std::unique_ptr<Program> decode(const std::string& assembly, const std::string& symbol);

}  // namespace tilewright::simulator::ptx
