// Lowers `tile` straight to loops over vectors. It shares no layout code with the GPU back ends, so that
// each is a check on the other.
//
// A tile lives in the thread's scratch memory, row-major, with its rows padded to whole vectors. Cheap and
// single-use elementwise results are not stored, but computed inside the loop of their user.
#pragma once

#include "compiler/scalar/code.h"

namespace tilewright::compiler::cpu {

/// Replaces the kernel by an `llvm.func` that is a `CpuEntry`.
LogicalResult lower_to_vectors(func::FuncOp kernel);

/// Moves runs of the operations of a long `entry` into functions of their own. Values pass between them
/// through `scratch`, from byte `used` on. Returns how many bytes of it are then used.
int64_t outline_long_blocks(LLVM::LLVMFuncOp entry, Value scratch, int64_t used);

class Lowering {
 public:
  Lowering(func::FuncOp kernel, int lanes) : kernel_(kernel), code_(kernel.getLoc(), kernel), lanes_(lanes) {}
  LogicalResult run();

 private:
  using Index = SmallVector<Value>;

  struct Buffer {
    Value address;
    RankedTensorType type;
  };

  // lowering.cpp: the walk, and control flow.
  void lower_block(Block& block);
  void lower(Operation* op);
  void lower_loop(LoopLikeOpInterface loop);
  void lower_branch(scf::IfOp branch);
  /// Gives each tile among the results a buffer, and returns the types of the others.
  SmallVector<Type> allocate_results(Operation* op);
  /// Copies the tiles among `values` into the buffers of `results`, and returns the scalars.
  Code::Values pass_on(ValueRange values, ValueRange results);
  void bind_scalars(ValueRange values, ValueRange lowered);

  // tiles.cpp: scratch buffers, and the operations that stay within them.
  int64_t bytes_of(RankedTensorType type) const;
  Buffer allocate(RankedTensorType type);
  int64_t padded(int64_t extent) const { return llvm::alignTo(extent, lanes_); }
  VectorType vector_of(Type element) const { return VectorType::get({lanes_}, element); }
  Value splat(Value scalar);
  /// first, first + 1, ... as a vector.
  Value positions_from(Value first);
  Value address_of(const Buffer& buffer, ArrayRef<Value> index);
  Value load_element(const Buffer& buffer, ArrayRef<Value> index);
  void store_element(Value element, const Buffer& buffer, ArrayRef<Value> index);
  /// Nested loops over `shape`, whose last axis advances by `step`.
  void for_each(ArrayRef<int64_t> shape, int64_t step, function_ref<void(const Index&)> body,
                Index outer = {});
  /// The vector that starts at `index`, read from the tile's buffer or else computed here.
  Value vector_at(Value tile, const Index& index);
  Value compute(Operation* op, ValueRange operands, Type result);
  void write_tile(Value tile, const Buffer& buffer);
  /// The tile's buffer, or else a temporary one that it is computed into.
  Buffer buffer_of(Value tile);
  void lower_rearrangement(Operation* op);
  void lower_concatenate(tile::ConcatenateOp concatenate);

  // combine.cpp: reductions and scans.
  /// The operation's combiner, on scalars or on vectors.
  Code::Values combine(Operation* op, ValueRange first, ValueRange second);
  void lower_reduce(tile::ReduceOp reduce);
  void lower_scan(tile::ScanOp scan);

  // access.cpp: loads and stores.
  struct Access;
  void lower_load(tile::LoadOp load);
  void lower_store(tile::StoreOp store);
  void lower_atomic(tile::AtomicOp atomic);

  // dot.cpp
  void lower_dot(tile::DotOp dot);

  func::FuncOp kernel_;
  Code code_;
  int lanes_;
  Value position_;
  Value scratch_;
  int64_t scratch_bytes_ = 0;
  DenseMap<Value, Value> scalars_;
  DenseMap<Value, Buffer> buffers_;
};

}  // namespace tilewright::compiler::cpu
