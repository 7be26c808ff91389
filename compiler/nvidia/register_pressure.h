// How many of a thread's registers the sums of WGMMA take, which decides how a block's are shared out.
#pragma once

#include "compiler/nvidia/wgmma.h"

namespace tilewright::compiler::nvidia {

struct SumRegisters {
  int64_t peak = 0;        ///< At any one dot: its own, and those of the sums that are kept across it.
  int64_t overlapped = 0;  ///< The same, where a second product is in flight too.
  int64_t lone_operand =
      0;  ///< The registers of the left operand, if the kernel has one dot and keeps it there.
  bool has_one_sum = true;  ///< No sum is kept across another's dot.
};

SumRegisters count_sum_registers(gpu::WarpSpecialiseOp specialisation,
                                 function_ref<std::optional<WgmmaPlan>(gpu::MmaOp)> plan_of);

}  // namespace tilewright::compiler::nvidia
