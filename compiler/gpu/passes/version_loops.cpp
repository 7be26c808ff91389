// Weights lie as K x N or as N x K, and where the strides are arguments only the launch says which. Their
// buffer must lie the same way, so the loop is written out for both. The two rings share their memory.
//
//   for k:                                     if k_stride == 1:
//     dot(a, load(k * k_stride +                 for k: dot(a, load(...) {minor = 0})
//                 n * n_stride))               else:
//                                                for k: dot(a, load(...) {minor = 1})
#include "compiler/gpu/analysis/contiguity.h"
#include "compiler/gpu/passes/passes.h"
#include "compiler/scalar/code.h"
#include "compiler/tile/passes.h"

namespace tilewright::compiler::gpu {
namespace {

bool is_same_for_whole_launch(Value scalar) {
  return !tile::depends_on(scalar, [](Value value) {
    Operation* op = value.getDefiningOp();
    return op == nullptr ? !isa<func::FuncOp>(value.getParentBlock()->getParentOp())
                         : !isa<arith::ArithDialect>(op->getDialect()) && !isa<tile::CastOp>(op);
  });
}

void count_on(tile::LoadOp load, int axis) {
  load->setAttr(minor_attribute, Builder(load).getI32IntegerAttr(axis));
}

}  // namespace

LogicalResult version_loops(func::FuncOp kernel) {
  if (!architecture_of(kernel).has_producer_warps()) return success();
  struct Doubt {
    SmallVector<std::pair<tile::LoadOp, int>> loads;  ///< Each with the axis of its depth.
    Value depth_stride;
  };
  llvm::MapVector<Operation*, Doubt> loops;
  std::optional<IntegerFacts> facts;
  kernel.walk([&](tile::DotOp dot) {
    auto transpose = dot.getRight().getDefiningOp<tile::TransposeOp>();
    auto load = (transpose ? transpose.getSource() : dot.getRight()).getDefiningOp<tile::LoadOp>();
    if (!load || !load.elements().by_offsets()) return;
    if (!facts) facts.emplace(kernel);
    const int depth = transpose ? 1 : 0;
    // Only 16-bit operands can be multiplied as they lie either way.
    if (tile::element_bytes(load.getType()) != 2) return count_on(load, depth);
    const std::optional<Counting> deep = counting_along(*facts, load.getCoordinates()[0], depth);
    const std::optional<Counting> wide = counting_along(*facts, load.getCoordinates()[0], 1 - depth);
    auto loop = dyn_cast<scf::ForOp>(load->getParentOp());
    if (!loop || loop->hasAttr(tile::independent_attribute) ||
        tile::has_any<LoopLikeOpInterface>(*loop.getBody()) || !deep || !wide || !deep->stride ||
        !wide->stride || !loop.isDefinedOutsideOfLoop(deep->stride) ||
        !is_same_for_whole_launch(deep->stride))
      return;
    loops[loop].loads.emplace_back(load, depth);
    loops[loop].depth_stride = deep->stride;
  });

  int64_t versions = 0;
  for (const auto& [loop, doubt] : loops) {
    Code code(loop->getLoc(), loop);
    const auto side = [&](bool by_depth) {
      return [&, by_depth](OpBuilder& builder, Location location) {
        for (const auto& [load, depth] : doubt.loads) count_on(load, by_depth ? depth : 1 - depth);
        scf::YieldOp::create(builder, location, builder.clone(*loop)->getResults());
      };
    };
    auto branch = scf::IfOp::create(code, code.equal(doubt.depth_stride, 1), side(true), side(false));
    branch->setAttr(version_attribute, code.getI64IntegerAttr(versions++));
    loop->replaceAllUsesWith(branch);
    loop->erase();
  }
  return success();
}

}  // namespace tilewright::compiler::gpu
