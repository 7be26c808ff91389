// What can be asked of the compiler, and what it reports.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tilewright {

enum class Stage : std::uint8_t {
  tile,      ///< The simplified `tile` dialect.
  gpu,       ///< The `tile_gpu` dialect, with layouts, rings and barriers. GPU targets only.
  llvm,      ///< Optimised LLVM IR.
  assembly,  ///< PTX, AMDGCN or the CPU's assembly.
  binary,    ///< A cubin (which needs `ptxas`), an AMD code object, or a shared object for the CPU.
};

struct KernelReport {
  static constexpr int unknown = -1;

  int threads = 0;       ///< In a block; 0 on the CPU.
  int shared_bytes = 0;  ///< For a block. Known from `Stage::llvm` on.
  /// For a thread. These two are known once `ptxas` has run, or the kernel is loaded on a GPU.
  int registers = unknown;
  int spilled_bytes = unknown;       ///< Local memory.
  std::vector<std::string> remarks;  ///< Slower paths that the compiler took, and why.
};

struct Compiled {
  std::string output;  ///< Text, or bytes for `Stage::binary`.
  KernelReport report;
};

}  // namespace tilewright
