// What the shared GPU passes know of a machine.
#pragma once

#include <array>
#include <memory>

#include "compiler/gpu/ir/dialect.h"

namespace tilewright::compiler::gpu {

class Instructions;
class Threads;

/// The most rows that TMA copies at once.
constexpr int64_t max_box_rows = 256;
/// Fewer rows past a view's end cost TMA less than zeroing them would.
inline constexpr int64_t fewest_trimmed_rows = 32;

struct DotShape {
  std::array<int64_t, 2> result;
  int64_t depth;
  Type element;
  int warps;
  bool scaled;
  bool tf32;
  bool chained;  ///< Some left operand is in registers, so rows are best kept whole within a warp.
  tile::Hints hints = {};
};

/// Whether a dot can be left running while threads go on, and where its product then is.
enum class Flight : std::uint8_t {
  none,
  in_place,  ///< It is added to the accumulator as it is made.
  apart,     ///< In registers of its own, with room for a second such.
};

/// How the tensor cores would do a dot. That is NVIDIA's name; AMD's is matrix cores, which run MFMA.
/// The arrays are for the left operand and the right.
struct MatrixPlan {
  /// May be padded, and then the operands' buffers are too.
  Layout result;
  /// The depth, rounded up to whole instructions. The surplus must hold zeros.
  int64_t depth;
  /// An operand that is not contiguous along the depth is read in runs of this many elements; 0 if it cannot
  /// be.
  std::array<int64_t, 2> transposed_run;
  /// The layout in which the left operand can be given in registers, if it can.
  std::optional<Layout> left = {};
  /// The swizzle's unit in a buffer that is contiguous along the depth, and in one that is not.
  int chunk = 16;
  int transposed_chunk = 16;
  /// What to tell the user, if this is a slower path.
  const char* remark = nullptr;
  Flight flight = Flight::none;
};

class Architecture {
 public:
  virtual ~Architecture() = default;

  /// The most shared memory that one block may have.
  virtual int64_t shared_bytes() const = 0;
  virtual bool has_tma() const = 0;
  /// Whether a kernel can make a tensor map itself.
  virtual bool has_device_maps() const { return false; }
  /// Whether blocks can run together and reach one another's shared memory.
  virtual bool has_clusters() const { return false; }
  virtual bool has_multicast() const { return false; }
  /// Whether a kernel can start early, and wait by itself for the one before it.
  virtual bool has_dependent_launch() const { return false; }
  struct Pace {
    int bytes_a_cycle = 0;  ///< 0 for no limit.
    int most_blocks = 0;    ///< That share it. A larger grid runs in waves.
  };
  /// How fast a whole dependent launch may fetch before its wait.
  virtual Pace early_pace() const { return {}; }
  /// Whether warps can wait for one another's copies. If not, the computing warps prefetch into registers.
  virtual bool has_producer_warps() const = 0;
  /// The type to which a dot's operands must be widened before they are staged; null if there is no need.
  virtual Type widened_operands(Type /*element*/) const { return {}; }
  /// Nothing if the tensor cores cannot do this dot.
  virtual std::optional<MatrixPlan> plan_dot(const DotShape& shape) const = 0;
  virtual std::unique_ptr<Instructions> instructions(Threads& threads) const = 0;
};

/// These take any operation of a kernel whose target is a GPU.
const Architecture& architecture_of(Operation* op);
int lanes_of(Operation* op);

DotShape dot_shape_of(MmaOp mma);
/// What its plan allows.
Flight flight_of(MmaOp mma);
/// The layout of a dot's result: the plan's, or a blocked one for a dot without the tensor cores.
Layout result_layout(Operation* op, const DotShape& shape);

}  // namespace tilewright::compiler::gpu
