// Writes the chosen layouts into the tiles' types, and makes each operand arrive in the layout that its user
// wants.
#include "compiler/gpu/analysis/layout_choice.h"
#include "compiler/gpu/passes/passes.h"
#include "compiler/report.h"

namespace tilewright::compiler::gpu {
namespace {

/// Far past what fits in registers, and where compile times become minutes.
constexpr int64_t max_elements_a_thread = 1024;

/// Moves a tile through shared memory into another layout, or into another shape as well.
Value exchange(ImplicitLocOpBuilder& builder, Value tile, RankedTensorType to) {
  const RankedTensorType from = tile::tile_type(tile);
  const int last = static_cast<int>(from.getRank()) - 1;
  const BufferType type = from.getShape() == to.getShape()
                              ? BufferType::swizzled(from, last, from.getDimSize(last))
                              : BufferType::plain(from, last);
  const Value buffer = AllocOp::create(builder, type);
  WriteOp::create(builder, tile, buffer);
  return ReadOp::create(builder, to, buffer);
}

/// Each warp reduces its own part. If several share the axis, they then exchange their results and reduce
/// again.
Value reduce_by_warps(ImplicitLocOpBuilder& builder, tile::ReduceOp reduce) {
  const int axis = static_cast<int>(reduce.getAxis());
  const Layout source = layout_of(reduce.getSource());
  const Layout reduced = source.without(axis);
  const auto reduce_to = [&](Value tile, RankedTensorType type) -> Value {
    return WarpReduceOp::create(builder, type, tile, axis, reduce.getKind());
  };

  Digits warps = source.warps();
  SmallVector<int64_t> shape(reduce.getType().getShape());
  for (Digit& digit : warps) {
    if (digit.axis == axis) digit.stride = std::exchange(shape[axis], shape[axis] * digit.size);
  }
  Value tile = reduce.getSource();
  if (shape[axis] > 1) {
    const RankedTensorType parts = reduce.getType().clone(shape);
    tile = reduce_to(tile, with_layout(parts, Layout(reduced.registers(), reduced.lanes(), warps)));
    Digits registers = reduced.registers();
    registers.push_back({shape[axis], axis, 1});
    tile = exchange(builder, tile, with_layout(parts, Layout(registers, reduced.lanes(), reduced.warps())));
  }
  return reduce_to(tile, with_layout(reduce.getType(), reduced));
}

class Assigner {
 public:
  Assigner(Region& role, int lanes, int warps) : role_(role), choice_(role, lanes, warps) {}

  void run() {
    SmallVector<Operation*> kept;
    SmallVector<Operation*> remade;
    SmallVector<std::pair<OpOperand*, Layout>> wants;
    role_.walk([&](Operation* op) {
      const bool is_remade = op->getNumResults() == 1 && choice_.is_remade(op->getResult(0));
      (is_remade ? remade : kept).push_back(op);
      for (OpOperand& use : op->getOpOperands()) {
        if (!is_remade && tile::is_tile(use.get())) wants.emplace_back(&use, choice_.wanted_by(use));
      }
    });
    for (Operation* op : kept) set_types(op);
    for (const auto& [use, layout] : wants) use->set(in_layout(use->get(), layout));
    for (Operation* op : llvm::reverse(remade)) op->erase();
    for (Operation* op : kept) finish(op);
  }

 private:
  void set_types(Operation* op) {
    SmallVector<Value> values(op->getResults());
    if (auto loop = dyn_cast<scf::ForOp>(op)) llvm::append_range(values, loop.getRegionIterArgs());
    for (Value value : values) {
      if (tile::is_tile(value)) value.setType(with_layout(tile::tile_type(value), choice_.of(value)));
    }
    auto copy = dyn_cast<CopyInOp>(op);
    if (copy && !copy.getAccess().getBulk()) {
      copy.setTile(with_layout(cast<RankedTensorType>(copy.getTile()), choice_.for_copy(copy)));
    }
  }

  Value in_layout(Value tile, const Layout& layout) {
    const RankedTensorType type = with_layout(tile::tile_type(tile), layout);
    if (tile.getType() == type) return tile;
    if (const Value made = versions_.lookup({tile, type})) return made;
    ImplicitLocOpBuilder builder(tile.getLoc(), tile.getContext());
    builder.setInsertionPointAfterValue(tile);
    const Value version =
        choice_.is_remade(tile) ? remake(tile.getDefiningOp(), type) : exchange(builder, tile, type);
    return versions_[{tile, type}] = version;
  }

  Value remake(Operation* op, RankedTensorType type) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    IRMapping operands;
    for (OpOperand& use : op->getOpOperands()) {
      if (!tile::is_tile(use.get())) continue;
      const std::optional<Layout> layout = LayoutChoice::operand_layout(use, layout_of(type));
      if (!layout)
        return exchange(builder, in_layout(use.get(), choice_.any(tile::tile_type(use.get()))), type);
      operands.map(use.get(), in_layout(use.get(), *layout));
    }
    Value copy = builder.clone(*op, operands)->getResult(0);
    copy.setType(type);
    return copy;
  }

  /// Replaces the operations whose result does not simply lie where their operand did.
  static void finish(Operation* op) {
    if (!isa<tile::ReduceOp, tile::ReshapeOp>(op)) return;
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    const RankedTensorType type = tile::tile_type(op->getResult(0));
    Value tile = op->getOperand(0);
    if (auto reduce = dyn_cast<tile::ReduceOp>(op)) {
      tile = reduce_by_warps(builder, reduce);
    } else if (layout_of(type).reshaped(type.getShape(), tile::shape_of(tile)) == layout_of(tile)) {
      return;
    }
    op->getResult(0).replaceAllUsesWith(tile.getType() == type ? tile : exchange(builder, tile, type));
    op->erase();
  }

  Region& role_;
  LayoutChoice choice_;
  DenseMap<std::pair<Value, Type>, Value> versions_;
};

LogicalResult check_registers(func::FuncOp kernel) {
  const WalkResult result = kernel.walk([](Operation* op) {
    for (const Value value : op->getResults()) {
      const int64_t held = tile::is_tile(value) ? count_of(layout_of(value).registers()) : 0;
      if (held <= max_elements_a_thread) continue;
      refuse(op, Status::too_large) << "this tile gives each thread " << with_commas(held)
                                    << " elements; the limit is " << with_commas(max_elements_a_thread)
                                    << ". Use a smaller tile or more warps.";
      return WalkResult::interrupt();
    }
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

}  // namespace

LogicalResult assign_layouts(func::FuncOp kernel) {
  RolesOp roles = roles_of(kernel);
  if (!roles) return kernel.emitError("layouts are assigned to roles; run gpu-build-rings first");
  for (auto [role, warps] : llvm::zip(roles.getRoles(), roles.getWarps()))
    Assigner(role, lanes_of(kernel), warps).run();
  return check_registers(kernel);
}

}  // namespace tilewright::compiler::gpu
