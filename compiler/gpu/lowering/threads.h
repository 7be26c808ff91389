// The state that lowering to per-thread code shares with a target's instructions.
#pragma once

#include "compiler/gpu/architecture.h"
#include "compiler/interface.h"
#include "compiler/scalar/code.h"

namespace tilewright::compiler::gpu {

using Values = Code::Values;

/// The partition whose code is being emitted. Its threads and warps are numbered from 0.
struct Partition {
  int index = 0;
  int warps = 0;
  Value lane;
  Value warp;  ///< Known to be the same in every lane.
};

class Threads {
 public:
  explicit Threads(func::FuncOp kernel) : code(kernel.getLoc(), kernel) {}

  /// What this thread holds of a tile, register by register; one value for anything else.
  /// A buffer or a ring is its address in shared memory, as an i32.
  const Values& held(Value value) const { return values_.at(value); }
  Value scalar(Value value) const { return held(value).front(); }
  void bind(Value value, Values held) { values_[value] = std::move(held); }

  Code code;
  LLVM::LLVMFuncOp function;
  Partition partition;
  LaunchInfo launch;

 private:
  DenseMap<Value, Values> values_;
};

/// One register of a dot's result, from that register of the bare product. `so_far` is the result of the
/// earlier parts of the depth, if it is summed in parts.
Value accumulate(Threads& threads, MmaOp mma, int index, Value product, Value so_far = {});

}  // namespace tilewright::compiler::gpu
