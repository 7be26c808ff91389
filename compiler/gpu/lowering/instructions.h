// What a GPU target must be able to emit. Everything is emitted at the insertion point of `Threads::code`.
#pragma once

#include "compiler/gpu/lowering/placement.h"
#include "compiler/scalar/atomic.h"

namespace tilewright::compiler::gpu {

/// One box of a TMA copy.
struct TmaBox {
  Value tensor_map;    ///< Its address.
  Values coordinates;  ///< Innermost first, as i32.
  SharedAddress address;
  bool multicast = false;  ///< It is written to every block of the cluster.
  bool streamed = false;   ///< The cache should give up its room first.
};

/// A tensor map's fields as the device knows them. Innermost dimension first.
struct DeviceMap {
  Value base;
  Values extents;       ///< As i32, and at least 1.
  Values byte_strides;  ///< As i64, without the innermost.
  SmallVector<int> box;
  int element_bytes;
  int swizzle_bytes;
};

/// For a target that has cheaper accesses by offset than by pointer. Packets are as for `load_global`.
class NearAccesses {
 public:
  virtual ~NearAccesses() = default;

  virtual Values load_near(NearAddress address, Value condition, const Values& fill) = 0;
  virtual void store_near(NearAddress address, Value condition, const Values& packet) = 0;
};

/// A dot's part in the turns of two warp groups. It waits at its own group's barrier to take the turn, and
/// once it is issued arrives at the other's to pass it.
struct Turn {
  bool takes = false, passes = false;
  Value is_first_group;
  int first_barrier = 0;  ///< The second group has the next.
};

enum class PairOperation : std::uint8_t { add, subtract, multiply, multiply_add };

class ProducerInstructions;

class Instructions {
 public:
  virtual ~Instructions() = default;

  /// Decides how many threads to launch for these partitions, and marks the function as a kernel.
  virtual int begin_kernel(WarpSpecialiseOp specialisation) = 0;

  virtual Value thread_id() = 0;
  virtual Value program_id(int axis) = 0;
  virtual Value num_programs(int axis) = 0;
  /// The value of lane 0, which tells the assembler that it is the same in every lane.
  virtual Value make_uniform(Value word) = 0;
  /// The same word, from which LLVM hoists nothing out of the loop that it is in.
  virtual Value pin(Value word) { return word; }
  /// The same for an integer of any width, in code that only some lanes may run.
  virtual Value hide(Value integer) { return integer; }
  /// The word of the lane whose number differs from this one's in these bits, or is that much lower.
  virtual Value shuffle_xor(Value word, int lanes) = 0;
  virtual Value shuffle_up(Value word, int lanes) = 0;
  /// All the lanes' values, combined by this operation. Null where shuffles must do it.
  virtual Value reduce_lanes(Operation* /*op*/, Value /*value*/) { return {}; }
  virtual AtomicSupport atomic_support() const = 0;

  /// Barrier 0 starts the kernel; partition p has barrier p + 1. Without `wait`, only counts this warp in.
  virtual void barrier(int id, int threads, bool wait) = 0;
  virtual void warp_barrier() = 0;

  /// A packet is 1 to 16 bytes: an i8, an i16, or up to four i32. Gives `fill` where `condition` is false.
  virtual Values load_global(Value pointer, Value condition, const Values& fill) = 0;
  virtual void store_global(Value pointer, Value condition, const Values& packet) = 0;
  virtual NearAccesses* near_accesses() { return nullptr; }

  /// These give nothing where the portable code is as good.
  virtual std::optional<Values> convert(const Values& values, Type from, Type to) = 0;
  virtual Value math_function(Operation* op, ValueRange operands) = 0;
  /// On words of two 16-bit floats.
  virtual Value pair_arithmetic(PairOperation /*operation*/, Type /*half*/, const Values& /*words*/) {
    return {};
  }
  /// (word & mask) ^ bits, as one instruction.
  virtual Value mask_and_flip(Value /*word*/, int64_t /*mask*/, int64_t /*bits*/) { return {}; }
  virtual bool write_matrices(const Values& values, RankedTensorType tile, BufferType type, Value buffer) = 0;

  /// For a dot that the architecture has planned.
  virtual Values multiply(MmaOp mma) = 0;
  /// Lets the tensor cores and TMA see this thread's view of shared memory.
  virtual void publish_shared_memory() = 0;

  /// Null unless the architecture has producer warps.
  virtual ProducerInstructions* for_producers() { return nullptr; }
};

/// What partitions, rings and copies need besides.
class ProducerInstructions : public Instructions {
 public:
  ProducerInstructions* for_producers() final { return this; }

  /// Called once on each side of the branch between the computing warps and all others.
  virtual void enter_side(bool computing) = 0;
  /// Adds the parameter for the last of `Threads::launch.tensor_maps`, and starts fetching it.
  virtual void add_tensor_map() = 0;
  virtual Value processor_id() = 0;
  /// The warp puts a map together in shared memory at `draft`, and copies it to `address`.
  virtual void write_tensor_map(const DeviceMap& map, Value draft, Value address) = 0;

  /// An mbarrier (NVIDIA's name) is a barrier object in shared memory. It completes a phase when it has had
  /// its arrivals, and all the bytes that they announced.
  virtual void initialise_mbarriers(Value first, int count, int arrivals) = 0;
  virtual void publish_mbarriers() = 0;
  /// Returns once the phase of this parity is complete.
  virtual void wait_for_mbarrier(Value mbarrier, Value parity) = 0;
  /// One arrival for the warp.
  virtual void arrive(Value mbarrier, Value announced_bytes = {}) = 0;
  /// Bytes to wait for, with no arrival.
  virtual void announce(Value mbarrier, int64_t bytes) = 0;
  /// One arrival for each thread, made when its copies have completed.
  virtual void arrive_after_copies(Value mbarrier) = 0;

  /// Copies `valid` bytes, and fills the rest of `bytes` (4, 8 or 16) with zeros. An i1 means all or none.
  /// `is_reused` says that later copies may want the rest of the memory's line.
  virtual void copy_in(SharedAddress to, Value from, int bytes, Value valid, bool is_reused) = 0;
  virtual void finish_copies() = 0;
  /// A warp issues each TMA copy once.
  virtual void tma_load(const TmaBox& box, Value mbarrier) = 0;
  virtual void tma_store(ArrayRef<TmaBox> boxes) = 0;
  /// Waits until the warp's copies out have read their sources.
  virtual void drain_tma_stores() = 0;
  /// The same for the tensor maps of its copies in.
  virtual void drain_tensor_maps() = 0;

  /// Whether the tensor cores read this dot's buffers, and no thread does.
  virtual bool reads_operands_itself(MmaOp mma) const = 0;
  virtual Values multiply_in_turn(MmaOp mma, const Turn& turn) = 0;
  /// `multiply` in three parts, of which a dot that adds in place has two. The first takes the registers of a
  /// `spent` product, if there is one.
  virtual Values start_product(MmaOp mma, const Values& spent, const Turn& turn) = 0;
  /// Keeps the assembler from moving the next wait up, over the work that the dot was to run under.
  virtual void keep_order() = 0;
  /// `later` is how many have been started since. The registers of `operand` are kept until the wait.
  virtual Values wait_for_product(const Values& product, const Values& operand, int later) = 0;
  virtual Values add_product(MmaOp mma, const Values& product) = 0;

  virtual Value block_rank() = 0;
  /// The two halves of the one barrier of a whole cluster, after which its mbarriers may be used.
  virtual void arrive_in_cluster() = 0;
  virtual void wait_for_cluster() = 0;
  /// The same place in another block's shared memory.
  virtual Value in_block(Value address, Value rank) = 0;
  /// Each lane for which the condition holds makes one arrival, in the block of its own number.
  virtual void arrive_in_blocks(Value mbarrier, Value condition) = 0;
  /// Stores four words in another block, and counts their bytes on an mbarrier there.
  virtual void send(SharedAddress to, const Values& packet, Value mbarrier) = 0;

  /// For programmatic dependent launch: lets the next kernel start, and waits until the last one has ended.
  virtual void launch_dependents() = 0;
  virtual void wait_for_last_kernel() = 0;
  virtual void pause(Value cycles) = 0;
};

}  // namespace tilewright::compiler::gpu
