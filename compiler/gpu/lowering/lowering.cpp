// Lowers a kernel to the code of one thread. A tile becomes the scalars that its layout gives the thread,
// each partition a branch on the warp's number, and the rest the target's `Instructions`. For 128 threads:
//
//   t = load(x) : 4x128xf32       t0, t1, t2, t3 = inline_asm "ld.global.v4.b32 ..."
//   store(t, y)                   inline_asm "st.global.v4.b32 ..." t0, t1, t2, t3
#include "compiler/gpu/lowering/lowering.h"

#include <llvm/Support/SaveAndRestore.h>

#include "compiler/report.h"

namespace tilewright::compiler::gpu {
namespace {

constexpr unsigned global_address_space = 1;
constexpr unsigned shared_address_space = 3;
constexpr unsigned shared_alignment = 1024;
/// Beyond this the assembler takes many minutes.
constexpr int64_t max_values_a_thread = 100'000;

int64_t held_count(Value value) { return tile::is_tile(value) ? count_of(layout_of(value).registers()) : 1; }

/// A narrow tile that a loop carries from a load stays in the words that it arrives in. Unpacking it would
/// take more registers, and would wait for the load. So does a dot's operand. These are each word's
/// registers; none for other values.
SmallVector<SmallVector<int>> carried_words(scf::ForOp loop, std::size_t index) {
  Value value = loop.getYieldedValues()[index];
  if (!tile::is_tile(value) || tile::element_bytes(value.getType()) >= 4) return {};
  if (llvm::any_of(loop.getRegionIterArg(index).getUsers(), llvm::IsaPred<MmaOp>))
    return Registers(tile::tile_type(value)).runs(1, 2);
  for (unsigned step = 0; step < loop.getNumResults() && isa<BlockArgument>(value); ++step) {
    if (const OpOperand* next = loop.getTiedLoopYieldedValue(cast<BlockArgument>(value))) value = next->get();
  }
  auto load = value.getDefiningOp<tile::LoadOp>();
  if (!load) return {};
  const AccessAttr access = access_of(load);
  const int64_t length = std::min<int64_t>({4 / tile::element_bytes(load.getType()), access.getVector(),
                                            layout_of(value).thread_run(access.getMinor())});
  return Registers(tile::tile_type(value)).runs(access.getMinor(), length);
}

}  // namespace

LogicalResult lower_to_threads(func::FuncOp kernel) {
  if (!kernel->hasAttr(shared_bytes_attribute) || !specialisation_of(kernel)) {
    return kernel.emitError("only a kernel that has been through tile-to-gpu can be lowered to threads");
  }
  int64_t values = 0;
  kernel.walk([&](Operation* op) {
    if (isa<tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp, tile::TransposeOp>(op)) return;
    for (const Value result : op->getResults()) values += held_count(result);
  });
  if (values > max_values_a_thread) {
    return refuse(kernel, Status::too_large)
           << "the kernel has each thread compute " << with_commas(values)
           << " values in a row; the limit is " << with_commas(max_values_a_thread)
           << ". Use smaller tiles or unroll less.";
  }
  Lowering(kernel).run();
  return success();
}

Lowering::Lowering(func::FuncOp kernel)
    : kernel_(kernel),
      lanes_(lanes_of(kernel)),
      threads_(kernel),
      code_(threads_.code),
      target_(architecture_of(kernel).instructions(threads_)),
      producers_(target_->for_producers()) {}

void Lowering::run() {
  create_function();
  threads_.launch = {
      .symbol = kernel_.getName().str(),
      .argument_count = static_cast<int>(kernel_.getNumArguments()),
      .threads = target_->begin_kernel(specialisation_of(kernel_)),
      .shared_bytes = static_cast<int>(kernel_->getAttrOfType<IntegerAttr>(shared_bytes_attribute).getInt()),
      .persistent = !kernel_.getOps<RingOp>().empty(),
      .cluster = cluster_size(kernel_),
      .dependent =
          kernel_->hasAttr(tile::dependent_attribute) && architecture_of(kernel_).has_dependent_launch()};
  trigger_ = choose_trigger();
  launch_dependents_if(Trigger::at_start);
  lower_block(kernel_.front());
  LLVM::ReturnOp::create(code_, ValueRange());
  record_launch(kernel_->getParentOfType<ModuleOp>(), threads_.launch);
  kernel_.erase();
}

void Lowering::create_function() {
  auto memory = LLVM::GlobalOp::create(
      code_, LLVM::LLVMArrayType::get(code_.getI8Type(), 0), /*isConstant=*/false, LLVM::Linkage::External,
      (kernel_.getName() + "_shared").str(), Attribute(), shared_alignment, shared_address_space);
  const auto parameters = llvm::map_to_vector(kernel_.getArgumentTypes(), [&](Type type) -> Type {
    return isa<tile::PointerType>(type) ? code_.getType<LLVM::LLVMPointerType>(global_address_space) : type;
  });
  threads_.function = LLVM::LLVMFuncOp::create(
      code_, kernel_.getName(), LLVM::LLVMFunctionType::get(code_.getType<LLVM::LLVMVoidType>(), parameters));
  code_.setInsertionPointToStart(threads_.function.addEntryBlock(code_));
  bind_all(kernel_.getArguments(), threads_.function.getArguments());
  shared_memory_ =
      LLVM::PtrToIntOp::create(code_, code_.getI32Type(), LLVM::AddressOfOp::create(code_, memory));
}

Value Lowering::variable() {
  const OpBuilder::InsertionGuard guard(code_);
  code_.setInsertionPointToStart(&threads_.function.front());
  return LLVM::AllocaOp::create(code_, code_.getType<LLVM::LLVMPointerType>(), code_.getI32Type(),
                                code_.i32(1));
}

Value Lowering::shared_address(std::optional<std::uint32_t> offset) {
  return code_.add(shared_memory_, static_cast<int64_t>(offset.value_or(0)));
}

void Lowering::lower_partitions(WarpSpecialiseOp specialisation) {
  const Value thread = target_->thread_id();
  threads_.partition.lane = code_.urem(thread, lanes_);
  const Value warp = target_->make_uniform(code_.udiv(thread, lanes_));
  const ArrayRef<int> warps = specialisation.getWarps();
  if (warps.size() == 1) {
    lower_partition(specialisation, 0, warp);
    return;
  }
  const auto computing = [&] {
    producers_->enter_side(/*computing=*/true);
    lower_partition(specialisation, 0, warp);
  };
  code_.when(code_.below(warp, warps[0]), computing, [&] {
    producers_->enter_side(/*computing=*/false);
    int first = warps[0];
    for (int index = 1; index < std::ssize(warps); first += warps[index++]) {
      const Value own = code_.sub(warp, first);
      code_.when(code_.below(own, warps[index]), [&] { lower_partition(specialisation, index, own); });
    }
  });
}

void Lowering::lower_partition(WarpSpecialiseOp specialisation, int index, Value warp) {
  Region& region = specialisation.getPartitions()[index];
  threads_.partition = {index, specialisation.getWarps()[index], threads_.partition.lane, warp};
  partition_start_ = code_.i32(0).getDefiningOp();
  const bool clustered = threads_.launch.cluster > 1;
  if (index == 0) start_sums();
  if (specialisation.getWarps().size() > 1) start_rings(specialisation);
  // A producer that never reaches into another block has no need to wait for it.
  const bool reaches_out =
      index == 0 || llvm::any_of(kernel_.getOps<RingOp>(), [](RingOp ring) { return ring.getMulticast(); });
  if (clustered) producers_->arrive_in_cluster();
  if (clustered && reaches_out) producers_->wait_for_cluster();
  take_device_maps(region);
  follow_last_kernel(region);

  meet_for_first_turn(region, /*takes=*/false);
  lower_block(region.front());
  meet_for_first_turn(region, /*takes=*/true);
  // Even a block with nothing to do waits, since the next kernel takes its end for that of all before it.
  if (index == 0) wait_for_last_kernel();
  owes_wait_ = false;

  if (index == 1) launch_dependents_if(Trigger::near_last_fetch);
  give_back_device_maps();
  outlast_releases(region);
  if (clustered && !reaches_out) producers_->wait_for_cluster();
  const auto by_threads = [](CopyInOp copy) {
    return copy.getAccess().getTma() ? WalkResult::advance() : WalkResult::interrupt();
  };
  if (region.walk(by_threads).wasInterrupted()) producers_->finish_copies();
}

void Lowering::lower_block(Block& block) {
  const llvm::SaveAndRestore may_be_skipped(owes_wait_);
  for (Operation& op : block) {
    code_.setLoc(op.getLoc());
    wait_if_needed_for(&op);
    if (!op.hasTrait<OpTrait::IsTerminator>()) lower(&op);
  }
}

void Lowering::lower(Operation* op) {
  const auto define = [&](Value value) { threads_.bind(op->getResult(0), {value}); };
  llvm::TypeSwitch<Operation*>(op)
      .Case<scf::ForOp, scf::IfOp, arith::DivFOp, arith::MulFOp, arith::CmpIOp, tile::WhileOp, tile::ScanOp,
            tile::AtomicOp, tile::ConcatenateOp, tile::CastOp, tile::IotaOp, tile::LoadOp, SumPartsOp,
            BarrierOp, WarpReduceOp, SumLanesOp, RegroupOp, MmaOp, AwaitOp, AddProductOp, ReadOp, WriteOp,
            CopyInOp, DescribeOp, DrainOp, RingOp, WaitOp, CommitOp, ReleaseOp>(
          [&](auto typed) { lower(typed); })
      .Case<tile::BroadcastOp, tile::ReshapeOp, tile::TransposeOp, tile::SliceOp>(
          [&](Operation*) { lower_rearrangement(op); })
      .Case<tile::StoreOp, CopyOutOp>([&](auto store) { code_.when(is_owner(), [&] { lower(store); }); })
      .Case([&](ShareOp share) {
        code_.store(code_.zero_extend(threads_.scalar(share.getShared()), 32), shares_, 4);
      })
      .Case([&](BlockRankOp) { define(producers_->block_rank()); })
      .Case([&](WarpSpecialiseOp specialisation) { lower_partitions(specialisation); })
      .Case([&](tile::ViewOp) {})
      .Case([&](tile::ProgramIdOp id) { define(target_->program_id(static_cast<int>(id.getAxis()))); })
      .Case([&](tile::NumProgramsOp count) {
        define(target_->num_programs(static_cast<int>(count.getAxis())));
      })
      .Case([&](tile::PointerOp pointer) {
        const Type type = code_.getType<LLVM::LLVMPointerType>(global_address_space);
        define(LLVM::IntToPtrOp::create(code_, type, threads_.scalar(pointer.getAddress())));
      })
      .Case([&](tile::ItemOp item) {
        // The assembler must know that a warp's lanes agree on its branches, or it cuts the code up at each
        // shuffle.
        const Value value = threads_.scalar(item.getSource());
        define(value.getType().isInteger(32) ? target_->make_uniform(value) : value);
      })
      .Case([&](tile::SplatOp splat) {
        threads_.bind(splat, Values(held_count(splat), threads_.scalar(splat.getSource())));
      })
      .Case([&](AllocOp alloc) { define(shared_address(alloc.getOffset())); })
      .Case([&](ShiftOp shift) {
        const Value count = code_.resize(threads_.scalar(shift.getCount()), 32);
        const int64_t stride = plain_strides(shift.getType())[shift.getAxis()];
        define(code_.add(threads_.scalar(shift.getBuffer()), code_.mul(count, stride)));
      })
      .Case([&](AcquireOp acquire) { define(take_slot(acquire.getRing(), /*full=*/false)); })
      .Case([&](SlotOp slot) {
        const Value offset = code_.mul(threads_.scalar(slot.getSlot()), slot.getType().bytes());
        define(code_.add(threads_.scalar(slot.getBuffers()), offset));
      })
      .Default([&](Operation*) { lower_elementwise(op); });
}

Values Lowering::flatten(ValueRange values) const {
  Values flat;
  for (const Value value : values) flat.append(threads_.held(value));
  return flat;
}

void Lowering::bind_all(ValueRange values, ValueRange flat) {
  for (const Value value : values) {
    threads_.bind(value, flat.take_front(held_count(value)));
    flat = flat.drop_front(held_count(value));
  }
}

Values Lowering::flatten_carried(scf::ForOp loop, ValueRange values) {
  Values flat;
  for (const auto [index, value] : llvm::enumerate(values)) {
    const SmallVector<SmallVector<int>> words = carried_words(loop, index);
    if (words.empty()) flat.append(threads_.held(value));
    for (const auto& word : words) flat.append(pack(code_, gather(threads_.held(value), word)));
  }
  return flat;
}

void Lowering::bind_carried(scf::ForOp loop, ValueRange values, ValueRange flat) {
  for (const auto [index, value] : llvm::enumerate(values)) {
    const SmallVector<SmallVector<int>> words = carried_words(loop, index);
    Values held = words.empty() ? Values(flat.take_front(held_count(value))) : Values(held_count(value));
    for (const auto [word, packed] : llvm::zip(words, flat))
      scatter(unpack(code_, packed, getElementTypeOrSelf(value)), word, held);
    flat = flat.drop_front(words.empty() ? held.size() : words.size());
    threads_.bind(value, held);
  }
}

void Lowering::lower(scf::ForOp loop) {
  const auto body = [&](Value position, ValueRange carried) {
    threads_.bind(loop.getInductionVar(), {position});
    bind_carried(loop, loop.getRegionIterArgs(), carried);
    // Addresses that are hoisted out of a loop over tiles would hold registers all through the loops in it.
    const Value lane = threads_.partition.lane;
    if (loop->hasAttr(tile::independent_attribute)) threads_.partition.lane = target_->pin(lane);
    launch_dependents_in_last_steps(loop);
    lower_block(*loop.getBody());
    threads_.partition.lane = lane;
    return flatten_carried(loop, loop.getYieldedValues());
  };
  const Values initial = flatten_carried(loop, loop.getInitArgs());
  bind_carried(loop, loop.getResults(), with_and_without_trimming(loop, ValueRange(initial).getTypes(), [&] {
                 return code_.loop(threads_.scalar(loop.getLowerBound()),
                                   threads_.scalar(loop.getUpperBound()), threads_.scalar(loop.getStep()),
                                   initial, body);
               }));
}

void Lowering::lower(tile::WhileOp loop) {
  bind_all(loop.getResults(),
           code_.while_loop(threads_.scalar(loop.getCondition()), flatten(loop.getInitial()),
                            [&](ValueRange carried) {
                              bind_all(loop.getRegionIterArgs(), carried);
                              lower_block(*loop.getBody());
                              return flatten(loop.getBody()->getTerminator()->getOperands());
                            }));
}

void Lowering::lower(scf::IfOp branch) {
  SmallVector<Type> types;
  for (const Value result : branch.getResults())
    types.append(held_count(result), held_type(getElementTypeOrSelf(result)));
  const auto side = [&](Region& region) {
    if (region.empty()) return Values();
    lower_block(region.front());
    return flatten(region.front().getTerminator()->getOperands());
  };
  bind_all(branch.getResults(),
           code_.branch(
               threads_.scalar(branch.getCondition()), types, [&] { return side(branch.getThenRegion()); },
               [&] { return side(branch.getElseRegion()); }));
}

void Lowering::lower(BarrierOp barrier) {
  if (barrier.getWarp() || threads_.partition.warps == 1) {
    target_->warp_barrier();
  } else {
    target_->barrier(threads_.partition.index + 1, threads_.partition.warps * lanes_, /*wait=*/true);
  }
}

}  // namespace tilewright::compiler::gpu
