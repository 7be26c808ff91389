// LLVM's time grows with the square of a function's length, so a long kernel is cut into short functions.
#include "compiler/cpu/lowering.h"

namespace tilewright::compiler::cpu {
namespace {

/// Ordinary kernels are shorter, and stay whole.
constexpr int64_t most_operations = 6000;
constexpr int64_t run_operations = 500;
/// Holds a vector of 16 i64.
constexpr int64_t slot_bytes = 128;

class Outliner {
 public:
  Outliner(LLVM::LLVMFuncOp entry, Value scratch, int64_t used)
      : entry_(entry), scratch_(scratch), builder_(entry.getLoc(), entry), used_(used) {}

  int64_t run() {
    entry_.walk([&](Operation* op) {
      const int64_t size = ++sizes_[op];
      sizes_[op->getParentOp()] += size;
    });
    if (sizes_[entry_] <= most_operations) return used_;
    cut(entry_.front());
    for (LLVM::LLVMFuncOp part : parts_) connect(part);
    connect(entry_);
    return used_;
  }

 private:
  void cut(Block& block) {
    int64_t room = 0;
    for (Operation& op : llvm::make_early_inc_range(block.without_terminator())) {
      const int64_t size = sizes_.lookup(&op);
      if (size > run_operations) {
        for (Region& region : op.getRegions()) {
          if (!region.empty()) cut(region.front());
        }
        room = 0;
        continue;
      }
      if (size > room) {
        start_part(&op);
        room = run_operations;
      }
      room -= size;
      op.moveBefore(parts_.back().front().getTerminator());
    }
  }

  void start_part(Operation* first) {
    builder_.setInsertionPoint(entry_);
    auto part = LLVM::LLVMFuncOp::create(
        builder_, llvm::formatv("{0}.{1}", entry_.getName(), parts_.size()).str(),
        LLVM::LLVMFunctionType::get(builder_.getType<LLVM::LLVMVoidType>(), {scratch_.getType()}),
        LLVM::Linkage::Internal);
    part.setNoInline(true);
    part.setPassthroughAttr(entry_.getPassthroughAttr());
    part.setArgAttr(0, LLVM::LLVMDialect::getNoAliasAttrName(), builder_.getUnitAttr());
    builder_.setInsertionPointToStart(part.addEntryBlock(builder_));
    LLVM::ReturnOp::create(builder_, ValueRange());
    builder_.setInsertionPoint(first);
    LLVM::CallOp::create(builder_, part, scratch_);
    parts_.push_back(part);
  }

  static LLVM::LLVMFuncOp function_of(Value value) {
    return value.getParentRegion()->getParentOfType<LLVM::LLVMFuncOp>();
  }

  Value scratch_of(LLVM::LLVMFuncOp function) const {
    return function == entry_ ? scratch_ : function.getArgument(0);
  }

  Value slot(Value scratch, int64_t offset) {
    return LLVM::GEPOp::create(builder_, scratch.getType(), builder_.getI8Type(), scratch,
                               ValueRange(arith::ConstantIntOp::create(builder_, offset, 64).getResult()));
  }

  /// Another function's value, at the builder. Constants and the places of tiles are made again.
  Value fetch(Value value, Value scratch) {
    if (value == scratch_of(function_of(value))) return scratch;
    Operation* op = value.getDefiningOp();
    auto place = dyn_cast_or_null<LLVM::GEPOp>(op);
    if (isa_and_present<arith::ConstantOp>(op) ||
        (place && place.getBase() == scratch_of(function_of(value)))) {
      IRMapping operands;
      for (const Value operand : op->getOperands()) operands.map(operand, fetch(operand, scratch));
      return builder_.clone(*op, operands)->getResult(0);
    }
    const auto [found, is_new] = offsets_.try_emplace(value, used_);
    if (is_new) {
      const OpBuilder::InsertionGuard guard(builder_);
      builder_.setInsertionPointAfterValue(value);
      LLVM::StoreOp::create(builder_, value, slot(scratch_of(function_of(value)), used_), 1);
      used_ += slot_bytes;
    }
    return LLVM::LoadOp::create(builder_, value.getType(), slot(scratch, found->second), 1);
  }

  void connect(LLVM::LLVMFuncOp function) {
    SmallVector<OpOperand*> foreign;
    function.walk([&](Operation* op) {
      for (OpOperand& use : op->getOpOperands()) {
        if (function_of(use.get()) != function) foreign.push_back(&use);
      }
    });
    for (OpOperand* use : foreign) {
      builder_.setInsertionPoint(use->getOwner());
      use->set(fetch(use->get(), scratch_of(function)));
    }
  }

  LLVM::LLVMFuncOp entry_;
  Value scratch_;
  ImplicitLocOpBuilder builder_;
  int64_t used_;
  DenseMap<Operation*, int64_t> sizes_;
  SmallVector<LLVM::LLVMFuncOp> parts_;
  DenseMap<Value, int64_t> offsets_;
};

}  // namespace

int64_t outline_long_blocks(LLVM::LLVMFuncOp entry, Value scratch, int64_t used) {
  return Outliner(entry, scratch, used).run();
}

}  // namespace tilewright::compiler::cpu
