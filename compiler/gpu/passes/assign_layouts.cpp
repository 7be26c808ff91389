// Writes the chosen layouts into the tiles' types, and makes each operand arrive in the layout that its user
// wants.
#include "compiler/gpu/analysis/layout_choice.h"
#include "compiler/gpu/passes/exchange.h"
#include "compiler/gpu/passes/passes.h"
#include "compiler/report.h"

namespace tilewright::compiler::gpu {
namespace {

/// Far past what fits in registers, and where compile times become minutes.
constexpr int64_t max_elements_a_thread = 1024;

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
    for (Operation* op : kept) move_data_for(op);
  }

 private:
  void set_types(Operation* op) {
    SmallVector<Value> values(op->getResults());
    if (auto loop = dyn_cast<LoopLikeOpInterface>(op)) llvm::append_range(values, loop.getRegionIterArgs());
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
