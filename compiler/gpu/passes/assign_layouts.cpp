// Decides which thread holds which element, so that accesses coalesce and dots get their fragments. It writes
// the layouts that `LayoutChoice` chose into the tiles' types. An operand that its user wants in another
// layout is made again if that is cheap, and else goes through shared memory.
//
//   t = load(x) : 4x128xf32         t = load(x) : 4x128xf32,
//                                       layout<registers [(4, 1, 1)] lanes [(32, 1, 4)] warps [(4, 0, 1)]>
//   use(t), which wants layout B    write(t, buffer = alloc)
//                                   use(read(buffer) : 4x128xf32, B)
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
  Assigner(Region& partition, int lanes, int warps)
      : partition_(partition), choice_(partition, lanes, warps) {}

  void run() {
    SmallVector<Operation*> kept;
    SmallVector<Operation*> remade;
    SmallVector<std::pair<OpOperand*, Layout>> wants;
    partition_.walk([&](Operation* op) {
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
    if (copy && !copy.getAccess().getTma()) {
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

  Region& partition_;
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
  WarpSpecialiseOp specialisation = specialisation_of(kernel);
  if (!specialisation)
    return kernel.emitError("layouts are assigned to partitions; run gpu-build-rings first");
  for (auto [partition, warps] : llvm::zip(specialisation.getPartitions(), specialisation.getWarps()))
    Assigner(partition, lanes_of(kernel), warps).run();
  return check_registers(kernel);
}

}  // namespace tilewright::compiler::gpu
