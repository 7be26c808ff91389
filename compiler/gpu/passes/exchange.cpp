#include "compiler/gpu/passes/exchange.h"

#include "compiler/gpu/analysis/layout_choice.h"

namespace tilewright::compiler::gpu {
namespace {

using Tiles = SmallVector<Value>;

Value buffer_for(ImplicitLocOpBuilder& builder, RankedTensorType tile) {
  return AllocOp::create(
      builder, BufferType::swizzled(tile, static_cast<int>(tile.getRank()) - 1, tile.getShape().back()));
}

DenseI64ArrayAttr corner_at(Builder& builder, RankedTensorType tile, unsigned axis, int64_t begin) {
  SmallVector<int64_t> corner(tile.getRank());
  corner[axis] = begin;
  return builder.getDenseI64ArrayAttr(corner);
}

/// Each warp reduces its own part. If several share the axis, they then exchange their results and reduce
/// again.
Tiles reduce_by_warps(ImplicitLocOpBuilder& builder, tile::ReduceOp reduce) {
  const int axis = static_cast<int>(reduce.getAxis());
  Tiles tiles(reduce.getSources());
  const Layout source = layout_of(tiles[0]);
  const Layout reduced = source.without(axis);
  SmallVector<int64_t> shape(tile::shape_of(tiles[0]));
  const auto type_of = [&](Value tile, const Layout& layout) {
    return with_layout(tile::tile_type(tile).clone(shape), layout);
  };
  const auto reduce_to = [&](const Layout& layout) {
    const auto types = llvm::map_to_vector(tiles, [&](Value tile) -> Type { return type_of(tile, layout); });
    tiles = WarpReduceOp::create(builder, types, tiles, axis, reduce.getCombiner()).getResults();
  };

  // The warps are numbered along the axis in the order of their parts, so any with only padding come last.
  Digits warps = source.warps();
  std::map<int64_t, Digit*> by_stride;
  for (Digit& digit : warps) {
    if (digit.axis == axis) by_stride[digit.stride] = &digit;
  }
  if (!by_stride.empty()) {
    Digits along;
    for (Digit* digit : llvm::make_second_range(by_stride)) {
      const int64_t stride = count_of(along);
      along.push_back(*digit);
      digit->stride = stride;
    }
    shape[axis] = llvm::count_if(llvm::seq(count_of(along)), [&](int64_t part) {
      return position_of(along, part, static_cast<int>(shape.size()))[axis] < shape[axis];
    });
    reduce_to(Layout(reduced.registers(), reduced.lanes(), warps));
    Digits registers = reduced.registers();
    registers.push_back({shape[axis], axis, 1});
    for (Value& tile : tiles)
      tile = exchange(builder, tile, type_of(tile, Layout(registers, reduced.lanes(), reduced.warps())));
  }
  shape[axis] = 1;
  reduce_to(reduced);
  return tiles;
}

Value slice(ImplicitLocOpBuilder& builder, tile::SliceOp op) {
  const Value source = op.getSource();
  if (const std::optional<Layout> layout = LayoutChoice::slice_layout(op, layout_of(source))) {
    return tile::SliceOp::create(builder, with_layout(op.getType(), *layout), source, op.getAxis(),
                                 op.getBegin());
  }
  const Value buffer = buffer_for(builder, tile::tile_type(source));
  WriteOp::create(builder, source, buffer);
  return ReadOp::create(builder, op.getType(), buffer,
                        corner_at(builder, op.getType(), op.getAxis(), static_cast<int64_t>(op.getBegin())));
}

Value concatenate(ImplicitLocOpBuilder& builder, tile::ConcatenateOp op) {
  const Value buffer = buffer_for(builder, op.getType());
  int64_t begin = 0;
  for (const Value part : op.getParts()) {
    WriteOp::create(builder, part, buffer, corner_at(builder, op.getType(), op.getAxis(), begin));
    begin += tile::shape_of(part)[op.getAxis()];
  }
  return ReadOp::create(builder, op.getType(), buffer, nullptr);
}

bool operands_lie_in_place(Operation* op) {
  return llvm::all_of(op->getOpOperands(), [&](OpOperand& use) {
    return LayoutChoice::operand_layout(use, layout_of(op->getResult(0))) == layout_of(use.get());
  });
}

}  // namespace

Value exchange(ImplicitLocOpBuilder& builder, Value tile, RankedTensorType to) {
  const RankedTensorType from = tile::tile_type(tile);
  for (int axis = 0;
       axis < from.getRank() && from.getShape() == to.getShape() && tile::element_bytes(from) == 2; ++axis) {
    if (layout_of(from).regrouped(axis) == layout_of(to)) return RegroupOp::create(builder, to, tile, axis);
  }
  const Value buffer =
      from.getShape() == to.getShape()
          ? buffer_for(builder, from)
          : AllocOp::create(builder, BufferType::plain(from, static_cast<int>(from.getRank()) - 1));
  WriteOp::create(builder, tile, buffer);
  return ReadOp::create(builder, to, buffer, nullptr);
}

void move_data_for(Operation* op) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  if (auto atomic = dyn_cast<tile::AtomicOp>(op);
      atomic && !atomic->use_empty() && layout_of(atomic).is_replicated()) {
    // Of the threads that hold an element only the first updates it, and must tell the others.
    auto first = cast<tile::AtomicOp>(builder.clone(*op));
    atomic.replaceAllUsesWith(exchange(builder, first, atomic.getType()));
    atomic.erase();
    return;
  }
  Tiles tiles;
  if (auto reduce = dyn_cast<tile::ReduceOp>(op)) tiles = reduce_by_warps(builder, reduce);
  if (auto part = dyn_cast<tile::SliceOp>(op)) tiles = {slice(builder, part)};
  if (isa<tile::ReshapeOp, tile::ConcatenateOp>(op) && !operands_lie_in_place(op)) {
    tiles = {isa<tile::ReshapeOp>(op) ? op->getOperand(0)
                                      : concatenate(builder, cast<tile::ConcatenateOp>(op))};
  }
  if (tiles.empty()) return;
  for (auto [result, tile] : llvm::zip(op->getResults(), tiles)) {
    if (result.use_empty()) continue;
    result.replaceAllUsesWith(
        tile.getType() == result.getType() ? tile : exchange(builder, tile, tile::tile_type(result)));
  }
  op->erase();
}

}  // namespace tilewright::compiler::gpu
