// Registers the `tile` dialect, and folds its operations.
#include "compiler/tile/dialect.h"

// clang-format off
#include "tile.dialect.defs.inc"
#include "tile.enum.defs.inc"
#define GET_ATTRDEF_CLASSES
#include "tile.attrdef.defs.inc"
#define GET_TYPEDEF_CLASSES
#include "tile.typedef.defs.inc"
#define GET_OP_CLASSES
#include "tile.op.defs.inc"
// clang-format on

namespace tilewright::compiler::tile {
namespace {

int integer_attribute(Operation* op, StringRef name, int fallback) {
  const auto attribute = op->getAttrOfType<IntegerAttr>(name);
  return attribute ? static_cast<int>(attribute.getInt()) : fallback;
}

/// Two in a row are one, and one that changes nothing is none.
template <typename Op>
OpFoldResult fold_chain(Op op) {
  if (op.getSource().getType() == op.getType()) return op.getSource();
  auto earlier = op.getSource().template getDefiningOp<Op>();
  if (!earlier) return {};
  op.getSourceMutable().assign(earlier.getSource());
  return op.getResult();
}

}  // namespace

void TileDialect::initialize() {
  addAttributes<AtomicAttr, OrderingAttr>();
  addTypes<PointerType, ViewType>();
  addOperations<
#define GET_OP_LIST
#include "tile.op.defs.inc"
      >();
}

int num_warps(func::FuncOp kernel) { return integer_attribute(kernel, num_warps_attribute, 4); }

int num_stages(func::FuncOp kernel) { return integer_attribute(kernel, num_stages_attribute, 3); }

Hints hints(func::FuncOp kernel) {
  return {integer_attribute(kernel, "tile.waves_per_eu", 0),
          integer_attribute(kernel, "tile.matrix_instr_nonkdim", 0),
          integer_attribute(kernel, "tile.kpack", 0)};
}

bool is_zero(Value value) {
  if (auto splat = value.getDefiningOp<SplatOp>()) value = splat.getSource();
  return matchPattern(value, m_Zero()) || matchPattern(value, m_PosZeroFloat());
}

bool Elements::by_offsets() const {
  return cast<ViewType>(view.getType()).getRank() == 0 && coordinates.size() == 1;
}

std::optional<Elements> elements_of(Operation* op) {
  return llvm::TypeSwitch<Operation*, std::optional<Elements>>(op)
      .Case<LoadOp, StoreOp, AtomicOp>([](auto access) { return access.elements(); })
      .Default(std::nullopt);
}

bool orders_memory(Operation* op) {
  auto atomic = dyn_cast<AtomicOp>(op);
  return atomic && atomic.getOrdering() != Ordering::relaxed;
}

Operation* only_step_of(func::FuncOp combiner) {
  Block& body = combiner.front();
  Operation* step = &body.front();
  const bool is_all = body.getNumArguments() == 2 && step->getNumOperands() == 2 &&
                      step->getNextNode() == body.getTerminator() &&
                      std::ranges::is_permutation(SmallVector<Value>(step->getOperands()),
                                                  SmallVector<Value>(body.getArguments())) &&
                      body.getTerminator()->getOperand(0).getDefiningOp() == step;
  return is_all ? step : nullptr;
}

func::FuncOp combiner_of(Operation* op) {
  return SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(op,
                                                            op->getAttrOfType<FlatSymbolRefAttr>("combiner"));
}

OpFoldResult ItemOp::fold(FoldAdaptor /*constants*/) {
  auto splat = getSource().getDefiningOp<SplatOp>();
  return splat ? OpFoldResult(splat.getSource()) : OpFoldResult();
}

OpFoldResult BroadcastOp::fold(FoldAdaptor /*constants*/) { return fold_chain(*this); }

OpFoldResult ReshapeOp::fold(FoldAdaptor /*constants*/) { return fold_chain(*this); }

OpFoldResult TransposeOp::fold(FoldAdaptor /*constants*/) {
  auto earlier = getSource().getDefiningOp<TransposeOp>();
  return earlier && earlier.getAxes() == getAxes() && earlier.getSource().getType() == getType()
             ? OpFoldResult(earlier.getSource())
             : OpFoldResult();
}

}  // namespace tilewright::compiler::tile
