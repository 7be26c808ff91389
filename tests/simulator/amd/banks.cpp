// LDS serves the lanes of a wave in phases. Within a phase, each bank of 4 bytes serves one word a cycle.
#include "tests/simulator/amd/banks.h"

#include <algorithm>

namespace tilewright::simulator::amd {
namespace {

/// For reads of 16 bytes, the phase of each run of four lanes in half a wave. AMD's Composable Kernel manual
/// gives those of 32 banks. Those of gfx950's 64 banks are as measured by the HipKittens project.
constexpr std::array<int, 8> wide_read_phases = {0, 1, 2, 3, 1, 0, 3, 2};
constexpr std::array<int, 8> wide_read_phases_of_64_banks = {0, 1, 1, 0, 1, 0, 0, 1};

}  // namespace

int lost_cycles(Generation generation, bool writes, int bytes, const Row& addresses, Mask lanes) {
  const int banks = generation == Generation::gfx950 && !writes && bytes >= 8 ? 64 : 32;
  const int words = std::max(bytes / 4, 1);
  const auto phase_of = [&](int lane) {
    if (writes || bytes < 16) return lane / (banks / words);
    return (lane / 32 * 4) + (banks == 64 ? wide_read_phases_of_64_banks : wide_read_phases)[lane % 32 / 4];
  };
  std::array<std::vector<Bits>, 8> wanted;
  for_each_lane(lanes, [&](int lane) {
    for (int word = 0; word < words; ++word) wanted[phase_of(lane)].push_back((addresses[lane] / 4) + word);
  });
  int lost = 0;
  for (std::vector<Bits>& phase : wanted) {
    // Lanes that want the same word share a cycle.
    std::ranges::sort(phase);
    phase.erase(std::unique(phase.begin(), phase.end()), phase.end());
    std::array<int, 64> cycles{};
    for (const Bits word : phase) ++cycles[word % banks];
    lost += std::max(std::ranges::max(cycles) - 1, 0);
  }
  return lost;
}

}  // namespace tilewright::simulator::amd
