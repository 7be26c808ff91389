// The `tile_gpu` dialect.
#pragma once

#include "compiler/gpu/layout.h"
#include "compiler/tile/dialect.h"

namespace tilewright::compiler::gpu {
llvm::hash_code hash_value(const Layout& layout);
}

// clang-format off
#include "tile_gpu.dialect.decls.inc"
#define GET_ATTRDEF_CLASSES
#include "tile_gpu.attrdef.decls.inc"
#define GET_TYPEDEF_CLASSES
#include "tile_gpu.typedef.decls.inc"
#define GET_OP_CLASSES
#include "tile_gpu.op.decls.inc"
// clang-format on

namespace tilewright::compiler::gpu {

/// On each load, store and atomic of a tile, once accesses are classified.
constexpr StringLiteral access_attribute = "tile_gpu.access";
/// On a load by offsets that could be contiguous along either axis: the one to count on.
constexpr StringLiteral minor_attribute = "tile_gpu.minor";
/// On a branch that goes one way for a whole launch, a number of its own. On a ring's buffer that only one
/// side uses, twice that number plus the side.
constexpr StringLiteral version_attribute = "tile_gpu.version";
/// On a ring's wait and on the acquires that serve it, a number of their own.
constexpr StringLiteral fetch_attribute = "tile_gpu.fetch";
/// On the module: it has taken shared memory that it could do without, or is not to.
constexpr StringLiteral generous_attribute = "tile_gpu.generous";
constexpr StringLiteral frugal_attribute = "tile_gpu.frugal";
/// On the kernel, once shared memory is allocated.
constexpr StringLiteral shared_bytes_attribute = "tile_gpu.shared_bytes";

/// On the kernel, if a program is a cluster: its blocks, and how many of them own warps.
constexpr StringLiteral cluster_attribute = "tile_gpu.cluster";
constexpr StringLiteral owners_attribute = "tile_gpu.owners";

int cluster_size(func::FuncOp kernel);
/// 0 unless the kernel sums across a cluster.
int owner_count(func::FuncOp kernel);

inline AccessAttr access_of(Operation* op) { return op->getAttrOfType<AccessAttr>(access_attribute); }
inline Layout layout_of(RankedTensorType type) { return cast<LayoutAttr>(type.getEncoding()).getValue(); }
inline Layout layout_of(Value tile) { return layout_of(tile::tile_type(tile)); }
inline RankedTensorType with_layout(RankedTensorType type, const Layout& layout) {
  return type.cloneWithEncoding(LayoutAttr::get(type.getContext(), layout));
}

/// The shape and the element type of a buffer or a tile.
inline RankedTensorType array_of(Value value) {
  return tile::is_tile(value) ? tile::tile_type(value) : cast<BufferType>(value.getType()).getArray();
}

inline int slots_of(Value ring) { return static_cast<int>(ring.getDefiningOp<RingOp>().getSlots()); }

/// Whether the host knows all of a view at launch, and so can make its tensor maps.
bool is_known_to_host(Value view);

/// Whether it knows all of a row-major matrix but the number of its rows.
bool is_cut_short(Value view);

bool has_split_loop(func::FuncOp kernel);

/// Whether the kernel may use shared memory for speed alone. If it then does not fit, it is compiled again
/// without.
bool take_spare_memory(Operation* op);

/// Makes the dot `async`, and awaits it where the builder is.
AwaitOp leave_in_flight(ImplicitLocOpBuilder& builder, MmaOp dot, int later);

/// The allocation that a buffer, or a slot of one, belongs to.
AllocOp allocation_of(Value buffer);
/// The kernel's one `tile_gpu.warp_specialise`, or null before there is one.
WarpSpecialiseOp specialisation_of(func::FuncOp kernel);

}  // namespace tilewright::compiler::gpu
