// Puts the operands of each dot in shared memory, swizzled as the tensor cores read them. A transpose then
// costs nothing: it only changes which axis is summed. A 16-bit left operand that each step computes may
// stay in registers, and for a right one the dot is transposed.
//
//   a = load(...)                 write(load(...), a = alloc : buffer<64x64xf16, minor = 1, swizzle = 128>)
//   b = load(...)                 write(load(...), b = alloc : buffer<64x64xf16, minor = 1, swizzle = 128>)
//   dot(a, transpose(b), acc)     mma(a, b, acc) {depth_axes = [1, 1]}
#include "compiler/gpu/passes/passes.h"
#include "compiler/target.h"
#include "compiler/tile/passes.h"

namespace tilewright::compiler::gpu {
namespace {

struct Staged {
  Value operand;
  int depth_axis;
};

/// Whether elementwise operations and branches make this tile from a dot's result.
bool comes_from_dot(Value tile) {
  llvm::SetVector<Value> sources;
  sources.insert(tile);
  for (std::size_t next = 0; next < sources.size(); ++next) {
    Operation* op = sources[next].getDefiningOp();
    if (isa_and_present<tile::DotOp, MmaOp>(op)) return true;
    if (op != nullptr && (tile::is_elementwise(op) || isa<scf::IfOp>(op)))
      sources.insert_range(tile::inputs_of(sources[next]));
  }
  return false;
}

/// The load whose elements the tile has, or is worked out from one by one, if there is one.
tile::LoadOp source_load(Value tile) {
  llvm::SetVector<Value> sources;
  sources.insert(tile);
  for (std::size_t next = 0; next < sources.size(); ++next) {
    Operation* op = sources[next].getDefiningOp();
    if (auto load = dyn_cast_or_null<tile::LoadOp>(op); load && tile::is_tile(load)) return load;
    if (op != nullptr && tile::is_elementwise(op)) sources.insert_range(op->getOperands());
  }
  return nullptr;
}

/// Whether each step of the dot's loop works it out afresh, and does not merely load it.
bool is_computed(tile::DotOp dot, Value operand) {
  if (auto transpose = operand.getDefiningOp<tile::TransposeOp>()) operand = transpose.getSource();
  auto loop = dot->getParentOfType<LoopLikeOpInterface>();
  return loop && !loop.isDefinedOutsideOfLoop(operand) && !operand.getDefiningOp<tile::LoadOp>();
}

DotShape shape_of(tile::DotOp dot, bool chained) {
  auto kernel = dot->getParentOfType<func::FuncOp>();
  return {{dot.getType().getDimSize(0), dot.getType().getDimSize(1)},
          tile::shape_of(dot.getLeft())[1],
          getElementTypeOrSelf(dot.getLeft()),
          tile::num_warps(kernel),
          dot.getScale() != nullptr,
          dot.getTf32(),
          chained,
          tile::hints(kernel)};
}

/// Whether the left operand can stay in registers with no warp's rows being padding.
bool takes_left_from_registers(tile::DotOp dot, const DotShape& shape) {
  const std::optional<MatrixPlan> plan = architecture_of(dot).plan_dot(shape);
  return plan && plan->left && plan->result.covered(0) == shape.result[0];
}

/// Makes a computed right operand, such as dequantised weights, the left one: (b^T x a^T)^T.
void transpose_if_better(tile::DotOp dot) {
  DotShape shape = shape_of(dot, /*chained=*/true);
  const bool left_is_better = is_computed(dot, dot.getLeft()) && shape.result[0] >= shape.result[1];
  std::swap(shape.result[0], shape.result[1]);
  if (!is_computed(dot, dot.getRight()) || left_is_better || !takes_left_from_registers(dot, shape)) return;
  ImplicitLocOpBuilder builder(dot.getLoc(), dot);
  const auto transposed = [&](Value value) -> Value {
    if (!value) return value;
    const RankedTensorType type =
        tile::tile_type(value).clone({tile::shape_of(value)[1], tile::shape_of(value)[0]});
    if (auto splat = value.getDefiningOp<tile::SplatOp>())
      return tile::SplatOp::create(builder, type, splat.getSource());
    if (auto earlier = value.getDefiningOp<tile::TransposeOp>()) return earlier.getSource();
    return tile::TransposeOp::create(builder, type, value, ArrayRef{0, 1});
  };
  const Value left = transposed(dot.getRight()), right = transposed(dot.getLeft());
  const Value sum = transposed(dot.getAccumulator()), scale = transposed(dot.getScale());
  dot.replaceAllUsesWith(
      transposed(tile::DotOp::create(builder, sum.getType(), left, right, sum, scale, dot.getTf32())));
  dot.erase();
}

/// Writes one operand to a buffer as soon as it exists. A transpose costs nothing: it only renames the axes.
Staged stage(tile::DotOp dot, int side, const Layout& result, const std::optional<MatrixPlan>& plan) {
  Value operand = dot->getOperand(side);
  if (side == 0 && plan && plan->left &&
      (comes_from_dot(operand) ||
       (is_computed(dot, operand) && result.covered(0) == tile::shape_of(operand)[0])))
    return {operand, 1};
  int depth_axis = 1 - side;
  if (auto transpose = operand.getDefiningOp<tile::TransposeOp>()) {
    operand = transpose.getSource();
    depth_axis = side;
  }
  const RankedTensorType tile = tile::tile_type(operand);
  SmallVector<int64_t> shape(tile.getShape());
  shape[1 - depth_axis] = result.covered(side);
  if (plan) shape[depth_axis] = plan->depth;
  const RankedTensorType array = tile.clone(shape);

  BufferType type = BufferType::plain(array, 1 - depth_axis);
  if (plan) {
    type = BufferType::swizzled(array, depth_axis, plan->depth, plan->chunk);
    // Where the tensor cores can read it so, the buffer lies as the operand does in memory.
    tile::LoadOp load = source_load(operand);
    if (load && access_of(load).getMinor() != depth_axis && plan->transposed_run[side] != 0) {
      const int64_t run = std::gcd(plan->transposed_run[side], tile.getDimSize(1 - depth_axis));
      const BufferType transposed = BufferType::swizzled(array, 1 - depth_axis, run, plan->transposed_chunk);
      if (transposed.getSwizzle() != 0) type = transposed;
    }
  }

  for (Operation* user : operand.getUsers()) {
    // Another dot has staged it already. Padding along the depth holds zeros only for a dot with that depth
    // axis.
    auto write = dyn_cast<WriteOp>(user);
    if (write && write.getBuffer().getType() == type && shape[depth_axis] == tile.getDimSize(depth_axis)) {
      return {write.getBuffer(), depth_axis};
    }
  }

  ImplicitLocOpBuilder builder(dot.getLoc(), dot.getContext());
  builder.setInsertionPointAfterValue(operand);
  const Value buffer = AllocOp::create(builder, type);
  if (shape[depth_axis] != tile.getDimSize(depth_axis)) {
    const bool floating = tile.getElementType().isFloat();
    Value zero = arith::ConstantOp::create(
        builder, builder.getZeroAttr(floating ? Type(builder.getF32Type()) : builder.getI32Type()));
    zero = tile::CastOp::create(builder, tile.getElementType(), zero);
    WriteOp::create(builder, tile::SplatOp::create(builder, array, zero), buffer);
  }
  WriteOp::create(builder, operand, buffer);
  return {buffer, depth_axis};
}

/// Casts operands that the tensor cores do not take. The cast goes before a transpose, which so stays free.
void widen_operands(tile::DotOp dot) {
  const Type narrow = getElementTypeOrSelf(dot.getLeft());
  const Type wide = architecture_of(dot).widened_operands(narrow);
  if (!wide) return;
  emitRemark(dot.getLoc()) << "this dot's operands are widened to " << wide << ": the tensor cores of "
                           << target_of(dot)->name << " do not take " << narrow;
  ImplicitLocOpBuilder builder(dot.getLoc(), dot);
  for (const int side : {0, 1}) {
    auto transpose = dot->getOperand(side).getDefiningOp<tile::TransposeOp>();
    Value operand = transpose ? transpose.getSource() : dot->getOperand(side);
    builder.setInsertionPointAfterValue(operand);
    operand = tile::CastOp::create(builder, tile::tile_type(operand).clone(wide), operand);
    if (transpose)
      operand =
          tile::TransposeOp::create(builder, transpose.getType().clone(wide), operand, transpose.getAxes());
    dot->setOperand(side, operand);
  }
}

}  // namespace

LogicalResult stage_operands(func::FuncOp kernel) {
  if (failed(require_accesses(kernel))) return failure();
  kernel.walk(widen_operands);
  const bool chained =
      tile::has_any<tile::DotOp>(kernel, [](tile::DotOp dot) { return comes_from_dot(dot.getLeft()); });
  if (!chained) kernel.walk(transpose_if_better);
  kernel.walk([&](tile::DotOp dot) {
    DotShape shape = shape_of(dot, /*chained=*/true);
    shape.chained = chained || (is_computed(dot, dot.getLeft()) && takes_left_from_registers(dot, shape));
    const std::optional<MatrixPlan> plan = architecture_of(dot).plan_dot(shape);
    if (!plan) {
      emitRemark(dot.getLoc())
          << "this dot runs on ordinary cores: tensor cores take f32 only as Precision::tf32";
    }
    if (plan && plan->remark != nullptr) emitRemark(dot.getLoc()) << plan->remark;
    const Layout layout = result_layout(dot, shape);
    const Staged left = stage(dot, 0, layout, plan);
    const Staged right = stage(dot, 1, layout, plan);
    ImplicitLocOpBuilder builder(dot.getLoc(), dot);
    auto mma = MmaOp::create(builder, dot.getType(), left.operand, right.operand, dot.getAccumulator(),
                             dot.getScale(), shape.depth, ArrayRef{left.depth_axis, right.depth_axis},
                             shape.tf32, shape.chained);
    dot.replaceAllUsesWith(mma.getResult());
    dot.erase();
  });
  kernel.walk([](tile::TransposeOp transpose) {
    if (transpose->use_empty()) transpose.erase();
  });
  return success();
}

}  // namespace tilewright::compiler::gpu
