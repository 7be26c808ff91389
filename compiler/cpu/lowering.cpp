// Lowers a kernel to loops over vectors, for the CPU. Tiles lie in scratch memory, and a chain of elementwise
// operations becomes one loop. With 8 lanes:
//
//   c = addf(a, b) : 4x128xf32      for i = 0 to 4:
//                                     for j = 0 to 128 step 8:
//                                       c[i, j] = addf(a[i, j], b[i, j]) : vector<8xf32>
#include "compiler/cpu/lowering.h"

#include "compiler/report.h"
#include "compiler/target.h"

namespace tilewright::compiler::cpu {
namespace {

constexpr int64_t max_scratch_bytes = int64_t{1} << 30;

/// Whether a tile is better computed where it is used than stored.
bool is_inlined(Operation* op) {
  if (isa<tile::SplatOp, tile::IotaOp, tile::BroadcastOp>(op)) return true;
  if (!tile::is_elementwise(op) || !op->hasOneUse()) return false;
  Operation* user = *op->user_begin();
  return user->getBlock() == op->getBlock() && !isa<tile::BroadcastOp>(user);
}

}  // namespace

LogicalResult lower_to_vectors(func::FuncOp kernel) {
  return Lowering(kernel, target_of(kernel)->lanes).run();
}

LogicalResult Lowering::run() {
  const Type pointer = code_.getType<LLVM::LLVMPointerType>();
  auto entry = LLVM::LLVMFuncOp::create(
      code_, kernel_.getName(),
      LLVM::LLVMFunctionType::get(code_.getType<LLVM::LLVMVoidType>(), {pointer, pointer, pointer}));
  entry.setArgAttr(2, LLVM::LLVMDialect::getNoAliasAttrName(), code_.getUnitAttr());
  // A tile of addresses is offsets from address 0.
  entry.setPassthroughAttr(code_.getStrArrayAttr({"null_pointer_is_valid"}));
  code_.setInsertionPointToStart(entry.addEntryBlock(code_));
  position_ = entry.getArgument(1);
  scratch_ = entry.getArgument(2);
  for (const BlockArgument argument : kernel_.getArguments()) {
    const Type type = isa<tile::PointerType>(argument.getType()) ? pointer : argument.getType();
    const Value slot =
        code_.offset(entry.getArgument(0), code_.getI64Type(), code_.i32(argument.getArgNumber()));
    scalars_[argument] = code_.load(type, slot, 8);
  }
  lower_block(kernel_.front());
  LLVM::ReturnOp::create(code_, ValueRange());
  scratch_bytes_ = outline_long_blocks(entry, scratch_, scratch_bytes_);

  if (scratch_bytes_ > max_scratch_bytes) {
    return refuse(kernel_, Status::too_large)
           << "the kernel's tiles need " << with_commas(scratch_bytes_) << " B for each thread; the limit is "
           << with_commas(max_scratch_bytes) << " B. Use smaller tiles.";
  }
  record_launch(kernel_->getParentOfType<ModuleOp>(),
                {.symbol = kernel_.getName().str(),
                 .argument_count = static_cast<int>(kernel_.getNumArguments()),
                 .scratch_bytes = scratch_bytes_});
  kernel_.erase();
  return success();
}

void Lowering::lower_block(Block& block) {
  for (Operation& op : block.without_terminator()) {
    code_.setLoc(op.getLoc());
    lower(&op);
  }
}

void Lowering::lower(Operation* op) {
  const auto grid_entry = [&](unsigned index) {
    const Type i32 = code_.getI32Type();
    scalars_[op->getResult(0)] = code_.load(i32, code_.offset(position_, i32, code_.i32(index)), 4);
  };
  llvm::TypeSwitch<Operation*>(op)
      .Case([&](LoopLikeOpInterface loop) { lower_loop(loop); })
      .Case([&](scf::IfOp branch) { lower_branch(branch); })
      .Case([&](tile::ViewOp) {})
      .Case([&](tile::ProgramIdOp id) { grid_entry(id.getAxis()); })
      .Case([&](tile::NumProgramsOp count) { grid_entry(3 + count.getAxis()); })
      .Case([&](tile::LoadOp load) { lower_load(load); })
      .Case([&](tile::StoreOp store) { lower_store(store); })
      .Case([&](tile::DotOp dot) { lower_dot(dot); })
      .Case([&](tile::ReduceOp reduce) { lower_reduce(reduce); })
      .Case([&](tile::ScanOp scan) { lower_scan(scan); })
      .Case([&](tile::AtomicOp atomic) { lower_atomic(atomic); })
      .Case([&](tile::ConcatenateOp concatenate) { lower_concatenate(concatenate); })
      .Case([&](tile::PointerOp pointer) {
        const Value address =
            LLVM::IntToPtrOp::create(code_, scratch_.getType(), scalars_.at(pointer.getAddress()));
        scalars_[pointer] = address;
      })
      .Case<tile::TransposeOp, tile::ReshapeOp, tile::SliceOp>([&](Operation*) { lower_rearrangement(op); })
      .Case([&](tile::ItemOp item) {
        const Index first(tile::shape_of(item.getSource()).size(), code_.i32(0));
        const Value element = vector::ExtractOp::create(code_, vector_at(item.getSource(), first), 0);
        scalars_[item] = element;
      })
      .Default([&](Operation*) {
        const Value result = op->getResult(0);
        if (!tile::is_tile(result)) {
          const auto operands =
              llvm::map_to_vector(op->getOperands(), [&](Value v) { return scalars_.at(v); });
          scalars_[result] = compute(op, operands, held_type(result.getType()));
        } else if (!is_inlined(op)) {
          const Buffer buffer = buffer_of(result);
          buffers_[result] = buffer;
        }
      });
}

SmallVector<Type> Lowering::allocate_results(Operation* op) {
  SmallVector<Type> scalar_types;
  for (const Value result : op->getResults()) {
    if (tile::is_tile(result)) {
      buffers_[result] = allocate(tile::tile_type(result));
    } else {
      scalar_types.push_back(held_type(result.getType()));
    }
  }
  return scalar_types;
}

Code::Values Lowering::pass_on(ValueRange values, ValueRange results) {
  // One carried tile may be computed from another, so with several they all go by way of a copy.
  const bool direct = llvm::count_if(values, tile::is_tile) == 1;
  Code::Values scalars;
  SmallVector<std::pair<Buffer, Buffer>> copies;
  for (const auto [value, result] : llvm::zip(values, results)) {
    if (!tile::is_tile(value)) {
      scalars.push_back(scalars_.at(value));
      continue;
    }
    const Buffer target = direct ? buffers_.at(result) : allocate(tile::tile_type(value));
    write_tile(value, target);
    if (!direct) copies.emplace_back(target, buffers_.at(result));
  }
  for (const auto& [from, to] : copies) {
    LLVM::MemcpyOp::create(code_, to.address, from.address, code_.i32(bytes_of(to.type)),
                           /*isVolatile=*/false);
  }
  return scalars;
}

void Lowering::bind_scalars(ValueRange values, ValueRange lowered) {
  auto next = lowered.begin();
  for (const Value value : values) {
    if (!tile::is_tile(value)) scalars_[value] = *next++;
  }
}

void Lowering::lower_loop(LoopLikeOpInterface loop) {
  const ValueRange results = loop->getResults();
  allocate_results(loop);
  for (const auto [argument, result] : llvm::zip(loop.getRegionIterArgs(), results)) {
    if (tile::is_tile(result)) buffers_.insert({argument, buffers_.lookup(result)});
  }
  const Code::Values initial = pass_on(loop.getInits(), results);
  const auto trip = [&](ValueRange carried) {
    bind_scalars(loop.getRegionIterArgs(), carried);
    lower_block(loop->getRegion(0).front());
    return pass_on(loop.getYieldedValues(), results);
  };
  if (auto counted = dyn_cast<scf::ForOp>(*loop)) {
    bind_scalars(results,
                 code_.loop(scalars_.at(counted.getLowerBound()), scalars_.at(counted.getUpperBound()),
                            scalars_.at(counted.getStep()), initial, [&](Value position, ValueRange carried) {
                              scalars_[counted.getInductionVar()] = position;
                              return trip(carried);
                            }));
    return;
  }
  auto conditional = cast<tile::WhileOp>(*loop);
  bind_scalars(results,
               code_.while_loop(scalars_.at(conditional.getCondition()), initial, [&](ValueRange carried) {
                 Code::Values next = trip(carried);
                 next.push_back(scalars_.at(conditional.again()));
                 return next;
               }));
}

void Lowering::lower_branch(scf::IfOp branch) {
  const auto side = [&](Region& region) {
    if (region.empty()) return Code::Values();
    lower_block(region.front());
    return pass_on(region.front().getTerminator()->getOperands(), branch.getResults());
  };
  const SmallVector<Type> scalar_types = allocate_results(branch);
  bind_scalars(branch.getResults(), code_.branch(
                                        scalars_.at(branch.getCondition()), scalar_types,
                                        [&] { return side(branch.getThenRegion()); },
                                        [&] { return side(branch.getElseRegion()); }));
}

}  // namespace tilewright::compiler::cpu
