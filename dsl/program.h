// What a trace records: a small SSA list that prints as the `tile` dialect.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dsl/host_expression.h"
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

struct Value {
  Type type;
  RegionId region = 0;
  Where where;
  ValueId same_as = no_value;  ///< For a placeholder whose variable turned out not to change.
  std::optional<std::int64_t> constant;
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
  std::vector<ValueId> returned;   ///< Only a combiner returns anything.
  std::vector<Program> combiners;  ///< The functions that reductions and scans name.
};

/// The size of a `tiles_of` loop.
struct TileCount {
  HostExpression::Pointer on_host;  ///< Null where only the device knows it.
  DType counted_in;
};

/// What a kernel does with its parameters. Each number has a bit for a parameter.
struct Usage {
  std::uint32_t loaded = 0;
  std::uint32_t updated = 0;      ///< By atomics.
  bool writes_addresses = false;  ///< Through `pointers_at`.
};

std::string mlir_type(DType dtype);
std::string symbol_of(const Program& program);
Trace print(const Program& program);

}  // namespace tilewright::detail
