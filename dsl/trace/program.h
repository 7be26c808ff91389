// What a trace records: a small SSA list that prints as the `tile` dialect.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dsl/trace/host_expression.h"
#include "tilewright/detail/executable.h"
#include "tilewright/tile.h"

namespace tilewright::detail {

using ValueId = int;
using RegionId = int;
constexpr ValueId no_value = -1;

struct Type {
  enum class Kind : std::uint8_t { tile, pointer, view };

  DType dtype = f32;
  Shape shape;  ///< Empty for a scalar. For a view only its rank counts.
  Kind kind = Kind::tile;

  bool is_scalar() const { return shape.rank() == 0; }
  /// For messages: "16x32 f32".
  std::string describe() const;
  bool operator==(const Type&) const = default;
};

/// Why a value is i64, if only for the C++ types of numbers that fit 32 bits. Later ones matter more.
enum class Promotion : std::uint8_t {
  by_sums,  ///< No likelier to overflow than an i32 counter, so it may go back into an i32, as in C++.
  by_products,
  none,  ///< It is another type, or an i64 in its own right.
};

struct Value {
  Type type;
  RegionId region = 0;
  Where where;
  ValueId same_as = no_value;  ///< For a placeholder whose variable turned out not to change.
  std::optional<std::int64_t> constant;
  Promotion promotion = Promotion::none;
  HostExpression::Pointer on_host;
};

struct Operation {
  std::string name;
  std::vector<ValueId> operands;
  std::vector<ValueId> results;
  std::string attributes;
  std::vector<RegionId> regions;
  Where where;
};

struct Region {
  std::vector<ValueId> arguments;
  std::vector<Operation> operations;
};

struct Program {
  std::string name;
  std::string attributes;
  Where where;
  bool line_info = false;  ///< Locations reach the binary, so they have whole paths and are part of the key.
  std::vector<Value> values;
  std::vector<Region> regions;  ///< The first is the kernel's body.
  std::vector<std::string> argument_attributes;
  std::vector<ValueId> returned;    ///< Only a combiner returns anything.
  std::vector<Program> combiners;   ///< The functions that reductions and scans name.
  std::vector<ValueId> recomputed;  ///< The casts that `recompute_offsets` replaces.

  /// The value that a placeholder turned out to be.
  ValueId resolved(ValueId id) const {
    while (values[id].same_as != no_value) id = values[id].same_as;
    return id;
  }
};

/// The size of a `tiles_of` loop.
struct TileCount {
  HostExpression::Pointer on_host;  ///< Null where only the device knows it.
  DType counted_in;
};

/// What a kernel does with its parameters and its grid. Each number has a bit for a parameter or an axis.
struct Usage {
  std::uint32_t loaded = 0;
  std::uint32_t stored = 0;       ///< Not counting atomics.
  std::uint32_t updated = 0;      ///< By atomics.
  bool writes_addresses = false;  ///< Through `pointers_at`.
  std::uint8_t program_ids = 0;
  std::uint8_t program_counts = 0;
  bool each_program_updates = false;  ///< Outside any `tiles_of`, it stores to memory that it has loaded.
  std::vector<TileCount> tile_counts;
  /// For the i32 loops whose stop the host can work out: the stop, plus the step.
  std::vector<HostExpression::Pointer> loop_ends;
};

/// On a division by 2 that turns a packed element's coordinate into its byte's.
constexpr const char* halving_mark = "tile.exact";
/// Fails unless each such dividend is known to be even. That can be told only once the loops are closed.
void check_halvings(const Program& program);
/// Replaces the casts that `program.recomputed` lists. The compiler drops what is then unused.
void recompute_offsets(Program& program);

std::string mlir_type(DType dtype);
std::string symbol_of(const Program& program);
Trace print(const Program& program);
/// One operation, and then `values`. Two that do the same with the values before `first_own` print alike.
std::string print(const Program& program, const Operation& operation, const std::vector<ValueId>& values,
                  ValueId first_own);

}  // namespace tilewright::detail
