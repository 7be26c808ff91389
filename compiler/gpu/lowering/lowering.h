// Lowers a `tile_gpu` kernel to the code of one thread, in which a tile is a list of scalars.
#pragma once

#include "compiler/gpu/lowering/instructions.h"

namespace tilewright::compiler::gpu {

/// Replaces the kernel by an `llvm.func`.
LogicalResult lower_to_threads(func::FuncOp kernel);

class Lowering {
 public:
  explicit Lowering(func::FuncOp kernel);
  void run();

 private:
  /// A thread's place in a ring, in variables that LLVM promotes to registers.
  struct Cursor {
    Value slot;
    Value parity;
    Value commits;  ///< Counted only where they are paced.
  };

  /// Of a TMA copy's rows, those that one warp issues.
  enum class Rows : std::uint8_t { all, of_warp, of_block };

  /// When a kernel launches its dependents, so that the next on its stream may start.
  enum class Trigger : std::uint8_t { at_end, at_start, after_wait, near_last_fetch };

  // lowering.cpp: the function, its partitions and its control flow.
  void create_function();
  void lower_partitions(WarpSpecialiseOp specialisation);
  void lower_partition(WarpSpecialiseOp specialisation, int index, Value warp);
  void lower_block(Block& block);
  void lower(Operation* op);
  void lower(scf::ForOp loop);
  void lower(tile::WhileOp loop);
  void lower(scf::IfOp branch);
  void lower(BarrierOp barrier);
  Values flatten(ValueRange values) const;
  void bind_all(ValueRange values, ValueRange flat);
  Values flatten_carried(scf::ForOp loop, ValueRange values);
  void bind_carried(scf::ForOp loop, ValueRange values, ValueRange flat);
  /// An i32 that LLVM promotes to a register.
  Value variable();
  Value shared_address(std::optional<std::uint32_t> offset);

  // dependent_launch.cpp
  Trigger choose_trigger() const;
  void launch_dependents_if(Trigger now);
  void follow_last_kernel(Region& partition);
  void wait_if_needed_for(Operation* op);
  void wait_for_last_kernel();
  void launch_dependents_in_last_steps(scf::ForOp loop);
  void pace_early_fetches(CommitOp commit, int64_t bytes);

  // compute.cpp: what stays in registers.
  void lower_elementwise(Operation* op);
  void lower_rearrangement(Operation* op);
  void lower(arith::CmpIOp comparison);
  void lower(arith::MulFOp product);
  void lower(tile::CastOp cast);
  void lower(tile::IotaOp iota);
  void lower(tile::ConcatenateOp concatenate);
  void lower(RegroupOp regroup);

  // pairs.cpp. These give nothing unless the target can do two at once.
  /// The values rounded to `half`, if each is one operation on two such.
  std::optional<Values> compute_in_pairs(const Values& values, Type half);
  std::optional<Values> small_integers_in_pairs(tile::CastOp cast, const Values& values);
  std::optional<Values> e2m1_in_pairs(tile::WidenE2m1Op widen, Type half, ArrayRef<int> order);
  /// A thread's registers, with neighbours in the tile side by side, as a dot or a store will pack them.
  static SmallVector<int> in_pairs(Value value);

  // division.cpp
  void lower(arith::DivFOp division);

  // dots.cpp
  /// The first group is given its first turn before the partition's work, and takes the one left over after
  /// it.
  void meet_for_first_turn(Region& partition, bool takes);
  void lower(MmaOp mma);
  void lower(AwaitOp await);
  void lower(AddProductOp add);
  Values multiply_by_threads(MmaOp mma);

  // combine.cpp: reductions and scans within a warp.
  Values combine(Operation* op, ValueRange first, ValueRange second);
  Values shuffle(ValueRange values, Value (Instructions::*move)(Value, int), int64_t lanes);
  void lower(WarpReduceOp reduce);
  void lower(SumLanesOp sum);
  void lower(tile::ScanOp scan);

  // memory.cpp: loads and stores by threads.
  void lower(tile::LoadOp load);
  void lower(tile::StoreOp store);
  void lower(tile::AtomicOp atomic);
  void lower(ReadOp read);
  void lower(WriteOp write);
  void copy_by_threads(CopyInOp copy);
  NearAccesses* near_accesses_for(const GlobalPlacement& memory);
  Values by_widest_runs(const tile::Elements& elements, AccessAttr kind, const Placement& placement,
                        TypeRange results, function_ref<Values(GlobalPlacement&, int64_t)> access);

  // cluster.cpp
  /// Whether this warp makes its stores in this block.
  Value is_owner();
  Value is_shared();
  Values exchange_parts(SumPartsOp sum);
  void start_sums();
  void lower(SumPartsOp sum);

  // tma.cpp
  Value host_map(tile::ViewOp view, BufferType type, int64_t box_rows, bool is_trimmed);
  SmallVector<TmaBox> boxes_of(Value view, ValueRange coordinates, RankedTensorType tile, Value buffer,
                               Rows rows, Value device_map = {});

  void lower(CopyInOp copy);
  void lower(CopyOutOp copy);
  void lower(DrainOp drain);
  void when_issuing(Value buffer, function_ref<void()> body);

  // trimmed_rows.cpp
  /// How many rows the copy leaves out this time.
  Value trimmed_rows(CopyInOp copy);
  /// Gives the bytes that the commit's copies have left out.
  Value zero_trimmed_rows(CommitOp commit);
  bool trims(CopyInOp copy) const { return copy.getTrims() && is_trimming_.value_or(true); }
  /// Writes a loop out twice, so that whole tiles pay nothing for trimming.
  Values with_and_without_trimming(scf::ForOp loop, TypeRange results, function_ref<Values()> write);

  // device_maps.cpp
  void take_device_maps(Region& partition);
  void give_back_device_maps();
  void lower(DescribeOp describe);
  /// Whether a view that the device describes has no elements.
  Value is_empty(tile::ViewOp view);

  // ring.cpp
  void lower(RingOp ring);
  void start_rings(WarpSpecialiseOp specialisation);
  void outlast_releases(Region& partition);
  Value mbarrier(Value ring, Value slot, bool full);
  Value take_slot(Value ring, bool full);
  void lower(WaitOp wait);
  void lower(CommitOp commit);
  void lower(ReleaseOp release);

  func::FuncOp kernel_;
  int lanes_;
  Threads threads_;
  Code& code_;
  std::unique_ptr<Instructions> target_;
  ProducerInstructions* producers_;
  Trigger trigger_ = Trigger::at_end;
  Value shared_memory_;
  DenseMap<Value, Cursor> cursors_;
  /// A product that has been added, whose registers the next dot of its queue can take.
  Values spent_product_;
  /// For each element of an iota, the thread's first and how far it is from that.
  DenseMap<Value, std::pair<Value, int64_t>> counted_;
  /// For each f32 that was a 16-bit float, that and its type.
  DenseMap<Value, std::pair<Value, Type>> widened_;
  /// For the sum whose receive buffer is at each offset, the variable that counts how often it has run.
  DenseMap<int64_t, Value> rounds_;
  /// The variable that `tile_gpu.share` sets, if the kernel has one.
  Value shares_;
  /// For each ring buffer with trimmed copies, a variable with a bit for each slot whose last rows are zero.
  DenseMap<Operation*, Value> zeroed_slots_;
  /// Whether the code that is being written may be reached before the wait for the last kernel.
  bool owes_wait_ = false;
  /// Which of a loop's two copies is being written.
  std::optional<bool> is_trimming_;
  /// The block's tensor maps in the pool, and their lock, while a partition holds them.
  Value device_maps_, device_maps_lock_;
  /// Where the partition's warps can start to fetch a tensor map.
  Operation* partition_start_ = nullptr;
};

/// A view's axes as a tensor map lists them, for copies to a buffer of this type.
SmallVector<int> tma_axes(tile::ViewOp view, BufferType type);
/// The extents of a box, for copies of so many rows at once.
SmallVector<int> tma_box(tile::ViewOp view, BufferType type, int64_t rows);

/// Whether the tensor cores or TMA read this buffer, or any slot of it.
bool is_read_by_hardware(AllocOp alloc);

}  // namespace tilewright::compiler::gpu
