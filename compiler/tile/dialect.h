// The `tile` dialect, and what its attributes say about a kernel.
#pragma once

#include "compiler/mlir.h"

namespace tilewright::compiler::tile {

/// The part of a view that an operation touches.
struct Elements {
  Value view;
  ValueRange coordinates;
  Value mask;
  Type type;  ///< A tile or a scalar.

  /// Whether the one coordinate holds offsets from the view's base, as for a tile of pointers.
  bool by_offsets() const;
  LogicalResult verify(Operation* op) const;
};

}  // namespace tilewright::compiler::tile

// clang-format off
#include "tile.dialect.decls.inc"
#include "tile.enum.decls.inc"
#define GET_ATTRDEF_CLASSES
#include "tile.attrdef.decls.inc"
#define GET_TYPEDEF_CLASSES
#include "tile.typedef.decls.inc"
#define GET_OP_CLASSES
#include "tile.op.decls.inc"
// clang-format on

namespace tilewright::compiler::tile {

constexpr StringLiteral num_warps_attribute = "tile.num_warps";
constexpr StringLiteral num_stages_attribute = "tile.num_stages";
constexpr StringLiteral may_overlap_attribute = "tile.may_overlap";
constexpr StringLiteral line_info_attribute = "tile.line_info";
constexpr StringLiteral multiple_of_attribute = "tile.multiple_of";
constexpr StringLiteral positive_attribute = "tile.positive";
constexpr StringLiteral near_attribute = "tile.near";
constexpr StringLiteral unroll_attribute = "tile.unroll";
constexpr StringLiteral independent_attribute = "tile.independent";
constexpr StringLiteral split_attribute = "tile.split";
/// Beside `tile.split`: only for the tiles of a last wave that would leave most multiprocessors idle.
constexpr StringLiteral last_wave_attribute = "tile.last_wave";
constexpr StringLiteral side_by_side_attribute = "tile.side_by_side";
constexpr StringLiteral dependent_attribute = "tile.dependent";
constexpr StringLiteral early_attribute = "tile.early";
constexpr StringLiteral constant_attribute = "tile.constant";
/// On a pointer: its elements are seldom read twice.
constexpr StringLiteral streamed_attribute = "tile.streamed";

int num_warps(func::FuncOp kernel);
int num_stages(func::FuncOp kernel);

/// As in `LaunchOptions`; 0 leaves the choice to the target.
struct Hints {
  int waves_per_eu = 0;
  int matrix_instr_nonkdim = 0;
  int kpack = 0;
};
Hints hints(func::FuncOp kernel);

inline bool is_tile(Value value) { return isa<RankedTensorType>(value.getType()); }
inline RankedTensorType tile_type(Value value) { return cast<RankedTensorType>(value.getType()); }
/// Empty for a scalar.
inline ArrayRef<int64_t> shape_of(Value value) {
  return is_tile(value) ? tile_type(value).getShape() : ArrayRef<int64_t>();
}
/// The size in memory of a scalar, or of a tile's element.
inline int element_bytes(Type type) {
  return static_cast<int>(getElementTypeOrSelf(type).getIntOrFloatBitWidth() + 7) / 8;
}
/// The type in which products of such elements are summed.
inline Type sum_type_of(Type element) {
  MLIRContext* context = element.getContext();
  return element.isInteger() ? Type(IntegerType::get(context, 32)) : Float32Type::get(context);
}
/// Whether this is one of the FP8 types that have no minus zero.
inline bool is_fnuz(Type element) { return isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(element); }
inline bool is_e5m2(Type element) { return isa<Float8E5M2Type, Float8E5M2FNUZType>(element); }
inline bool is_elementwise(Operation* op) { return op->hasTrait<OpTrait::Elementwise>(); }
/// Whether the value is a scalar zero, or a tile of them.
bool is_zero(Value value);

/// Whether an operation, a block or a region has an `Op` anywhere in it that `is_wanted` accepts.
template <typename Op = Operation*>
bool has_any(auto&& root, function_ref<bool(std::type_identity_t<Op>)> is_wanted = nullptr) {
  const auto visit = [&](Op op) { return WalkResult(failure(!is_wanted || is_wanted(op))); };
  return root.walk(visit).wasInterrupted();
}

/// Nothing unless `op` is a load, a store or an atomic.
std::optional<Elements> elements_of(Operation* op);
/// Whether `op` is an atomic that orders other accesses.
bool orders_memory(Operation* op);
/// The function that a reduction or a scan names, or null.
func::FuncOp combiner_of(Operation* op);
/// The one operation that it applies to its two arguments, if that is all it does.
Operation* only_step_of(func::FuncOp combiner);

}  // namespace tilewright::compiler::tile
