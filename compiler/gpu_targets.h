// The facts about each GPU target. The compiler and the runtime both read them, so no LLVM header is needed.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace tilewright::compiler {

enum class Vendor : std::uint8_t { nvidia, amd };

struct GpuTarget {
  std::string_view name;
  Vendor vendor;
  int generation;                  ///< The compute capability, as 86 for 8.6; or the number of AMD's CDNA.
  int shared_bytes;                ///< The most that one block may have.
  int processors;                  ///< Of a typical GPU, for choosing a config where there is no device.
  std::string_view features = "";  ///< LLVM's. For NVIDIA, the oldest PTX that has the target.
  std::string_view for_old_drivers = {};  ///< The target to take if a kernel's PTX is too new.

  /// With it come clusters, dependent launch and `stmatrix`.
  constexpr bool has_tma() const { return vendor == Vendor::nvidia && generation >= 90; }
  /// On the GeForce line, what reaches into another block is a call into the driver's own code.
  constexpr bool has_multicast() const { return has_tma() && generation < 120; }
  /// With it come `setmaxnreg` and tensor maps that the device makes, which a target that later GPUs run
  /// lacks.
  constexpr bool has_wgmma() const { return name == "sm_90a"; }
};

/// Each vendor's, oldest first.
inline constexpr std::array gpu_targets = {
    GpuTarget{"sm_80", Vendor::nvidia, 80, 166912, 108, "+ptx80"},            // A100
    GpuTarget{"sm_86", Vendor::nvidia, 86, 101376, 84, "+ptx80"},             // A40
    GpuTarget{"sm_89", Vendor::nvidia, 89, 101376, 142, "+ptx80", "sm_86"},   // L40S
    GpuTarget{"sm_90", Vendor::nvidia, 90, 232448, 132, "+ptx80", "sm_80"},   // Blackwell's code, for Hopper
    GpuTarget{"sm_90a", Vendor::nvidia, 90, 232448, 132, "+ptx80", "sm_80"},  // H100
    GpuTarget{"sm_100", Vendor::nvidia, 100, 232448, 148, "+ptx86"},          // B200
    GpuTarget{"sm_103", Vendor::nvidia, 103, 232448, 148, "+ptx88"},          // B300
    GpuTarget{"sm_110", Vendor::nvidia, 110, 232448, 20, "+ptx90"},           // Jetson Thor
    GpuTarget{"sm_120", Vendor::nvidia, 120, 101376, 170, "+ptx87"},          // RTX 5090
    GpuTarget{"sm_121", Vendor::nvidia, 121, 101376, 48, "+ptx88"},           // GB10
    GpuTarget{"gfx90a", Vendor::amd, 2, 65536, 110},                          // One die of an MI250X
    GpuTarget{"gfx942", Vendor::amd, 3, 65536, 304},                          // MI300X
    GpuTarget{"gfx950", Vendor::amd, 4, 163840, 256},                         // MI350X
};

/// Null if there is none of that name.
constexpr const GpuTarget* find_gpu_target(std::string_view name) {
  const auto* found = std::ranges::find(gpu_targets, name, &GpuTarget::name);
  return found == gpu_targets.end() ? nullptr : found;
}

}  // namespace tilewright::compiler
