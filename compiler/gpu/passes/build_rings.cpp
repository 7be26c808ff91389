// Software pipelining by warp specialisation. A load that can run ahead becomes an asynchronous copy (TMA or
// cp.async) into a ring of `num_stages` slots, made by producer warps, so that the tensor cores need not wait
// for memory.
//
//   for k:                        ring {tma, slots = 4}; buffers = alloc {slots = 4}
//     write(load(k), buffer)      warp_specialise [4, 1]:
//     mma(buffer)                   for k:                    // the four computing warps
//                                     s = wait(ring)
//                                     mma(buffers[s])
//                                     release(ring[s])
//                                   for k:                    // the producer warp
//                                     s = acquire(ring)
//                                     copy_in(k, buffers[s])
//                                     commit(ring[s])
//
// Both sides of each ring are first written into the one program. Each partition is then a copy of that
// program with only its own side, and what that depends on, left in.
#include "compiler/gpu/analysis/memory_use.h"
#include "compiler/gpu/analysis/plain_tile.h"
#include "compiler/gpu/analysis/prefetch.h"
#include "compiler/gpu/passes/passes.h"
#include "compiler/tile/passes.h"

namespace tilewright::compiler::gpu {
namespace {

/// The early producer fetches constants, and so need not wait for the kernel before this one.
enum class Partition : std::uint8_t { compute, early_copy, tma_copy, thread_copy };
constexpr std::array producers = {Partition::early_copy, Partition::tma_copy, Partition::thread_copy};

Partition producer_of(Prefetch fetch) {
  if (!fetch.tma) return Partition::thread_copy;
  const Value view = fetch.load.getView();
  return has_constant_contents(view) && is_known_to_host(view) ? Partition::early_copy : Partition::tma_copy;
}

bool uses(const PrefetchGroup& group, Partition producer) {
  return llvm::any_of(group.loads, [&](const Prefetch& fetch) { return producer_of(fetch) == producer; });
}

/// Whether all blocks of a cluster make this load, as often and at the same place, and can each take a part.
bool is_multicast(Prefetch fetch) {
  const int blocks = cluster_size(fetch.load->getParentOfType<func::FuncOp>());
  if (blocks == 1 || !fetch.tma || !architecture_of(fetch.load).has_multicast()) return false;
  const int64_t rows = tile::shape_of(fetch.load)[1 - fetch.buffer.getMinor()];
  SmallVector<Value> inputs(fetch.load->getOperands());
  for (Operation* op = fetch.load; op != nullptr; op = op->getParentOp())
    inputs.append(tile::control_operands(op));
  const auto differs = [](Value value) { return isa_and_present<BlockRankOp>(value.getDefiningOp()); };
  return rows % (8 * blocks) == 0 && !tile::depends_on(inputs, differs);
}

/// Whether a loop may fetch, step after step, a tile that hangs over its view's last row.
bool is_trimmed(Prefetch fetch) {
  tile::LoadOp load = fetch.load;
  if (!fetch.tma || is_multicast(fetch) || !is_known_to_host(load.getView())) return false;
  const int axis = 1 - fetch.buffer.getMinor();
  const int64_t rows = tile::shape_of(load)[axis];
  const std::optional<int64_t> extent =
      getConstantIntValue(load.getView().getDefiningOp<tile::ViewOp>().getExtents().take_back(2)[axis]);
  const int64_t most_absent = extent ? (rows - (*extent % rows)) % rows : rows - 1;
  auto loop = load->getParentOfType<LoopLikeOpInterface>();
  return rows <= max_box_rows && most_absent >= fewest_trimmed_rows && loop &&
         loop.isDefinedOutsideOfLoop(load.getCoordinates().take_back(2)[axis]);
}

/// The rows of operands that each thread of two warps would copy in one step, and so keep an address of.
int64_t rows_a_thread(const PrefetchGroup& group, int lanes) {
  int64_t rows = 0;
  for (Prefetch fetch : group.loads) {
    if (fetch.tma || !fetch.is_operand) continue;
    const int minor = access_of(fetch.load).getMinor();
    const Layout layout =
        Layout::blocked(tile::shape_of(fetch.load), minor, copied_run(fetch.load), lanes, 2);
    rows += count_of(layout.without(minor).registers());
  }
  return rows;
}

/// Beside 8 or more computing warps, two copying warps have the registers for only so many addresses.
constexpr int64_t most_rows = 40;

bool has_tma(ArrayRef<PrefetchGroup> groups) {
  return llvm::any_of(groups, [](const PrefetchGroup& group) {
    return llvm::any_of(group.loads, [](const Prefetch& fetch) { return fetch.tma; });
  });
}

/// One warp keeps up with scales, and whole operands get two. If they are the only producers, a whole group
/// copies where their addresses would not fit, or where a step has several large fetches to issue.
int copying_warps_for(func::FuncOp kernel, ArrayRef<PrefetchGroup> groups) {
  constexpr int64_t most_rows_of_several = 24;
  int warps = 0;
  bool is_crowded = false;
  DenseMap<Block*, int64_t> rows_a_step;
  for (const PrefetchGroup& group : groups) {
    const int64_t rows = rows_a_thread(group, lanes_of(kernel));
    int64_t& all = rows_a_step[group.loads.front().load->getBlock()];
    is_crowded = is_crowded || rows > most_rows || (all > 0 && all + rows > most_rows_of_several);
    all += rows;
    for (const Prefetch& fetch : group.loads) {
      if (!fetch.tma) warps = std::max(warps, fetch.is_operand ? 2 : 1);
    }
  }
  return is_crowded && !has_tma(groups) && tile::num_warps(kernel) >= 8 ? 4 : warps;
}

/// Beside a TMA producer only two warps can copy. A tile that is loaded once for a whole loop, and would make
/// them spill, is left to the computing warps.
SmallVector<PrefetchGroup> groups_for_producers(func::FuncOp kernel) {
  if (!architecture_of(kernel).has_producer_warps()) return {};
  SmallVector<PrefetchGroup> groups = find_prefetch_groups(kernel);
  if (tile::num_warps(kernel) < 8 || !has_tma(groups)) return groups;
  llvm::erase_if(groups, [&](const PrefetchGroup& group) {
    Block* block = group.loads.front().load->getBlock();
    return block->getOps<MmaOp>().empty() && !has_tma(group) &&
           rows_a_thread(group, lanes_of(kernel)) > most_rows;
  });
  return groups;
}

/// The operations of `block` that use the value, themselves or in their bodies, in program order.
SmallVector<Operation*> users_in(Block* block, ValueRange values) {
  SmallVector<Operation*> users;
  for (const Value value : values) {
    for (Operation* user : value.getUsers()) users.push_back(block->findAncestorOpInBlock(*user));
  }
  llvm::sort(users, [](Operation* a, Operation* b) { return a->isBeforeInBlock(b); });
  return users;
}

/// Deep unrolling serves the dots. In a producer it would only take time to compile.
void unroll_less(Region& producer) {
  producer.walk([](scf::ForOp loop) {
    const auto factor = loop->getAttrOfType<IntegerAttr>(tile::unroll_attribute);
    if (!factor) return;
    if (!loop.getOps<scf::ForOp>().empty()) {
      loop->removeAttr(tile::unroll_attribute);
    } else if (factor.getInt() > batched_steps) {
      loop->setAttr(tile::unroll_attribute, IntegerAttr::get(factor.getType(), batched_steps));
    }
  });
}

class RingBuilder {
 public:
  RingBuilder(func::FuncOp kernel, WarpSpecialiseOp specialisation, int copying_warps)
      : builder_(kernel.getLoc(), specialisation),
        specialisation_(specialisation),
        copying_warps_(copying_warps) {}

  void build(const PrefetchGroup& group) {
    builder_.setLoc(group.loads.front().load->getLoc());
    const Ring& ring = ring_for(group);
    fetch_number_ =
        builder_.getI32IntegerAttr(fetch_number_ ? static_cast<int>(fetch_number_.getInt()) + 1 : 0);
    for (const Partition producer : producers) {
      if (uses(group, producer)) produce(group, ring.ring, ring.buffers, producer);
    }
    consume(group, ring.ring, ring.buffers);
  }

  Partition partition_of(Operation* op) const { return partitions_of_.lookup(op); }

 private:
  struct Ring {
    /// Each buffer's type, who fills it, and whether by multicast.
    SmallVector<std::tuple<Type, Partition, bool>> contents;
    int slots;
    bool is_checked;
    Attribute version;
    SmallVector<Block*> blocks;
    Value ring;
    SmallVector<Value> buffers;
  };

  /// Loops that come one after another with the same kind of loads run on through one ring.
  const Ring& ring_for(const PrefetchGroup& group) {
    Block* block = group.loads.front().load->getBlock();
    Ring wanted{.slots = group.slots, .blocks = {block}};
    for (const Prefetch& fetch : group.loads)
      wanted.contents.emplace_back(fetch.buffer, producer_of(fetch), is_multicast(fetch));
    wanted.is_checked =
        llvm::any_of(group.loads, [](Prefetch fetch) { return access_of(fetch.load).getChecked(); });
    for (Region* region = block->getParent(); region != nullptr; region = region->getParentRegion()) {
      if (const auto number = region->getParentOp()->getAttrOfType<IntegerAttr>(version_attribute))
        wanted.version = builder_.getI64IntegerAttr((2 * number.getInt()) + region->getRegionNumber());
    }
    const auto overlaps = [&](Block* other) {
      return other->getParent()->isAncestor(block->getParent()) ||
             block->getParent()->isAncestor(other->getParent());
    };
    for (Ring& ring : rings_) {
      if (ring.contents != wanted.contents || ring.slots != wanted.slots ||
          ring.is_checked != wanted.is_checked || ring.version != wanted.version ||
          llvm::any_of(ring.blocks, overlaps))
        continue;
      ring.blocks.push_back(block);
      return ring;
    }
    builder_.setInsertionPoint(specialisation_);
    wanted.ring = RingOp::create(builder_, builder_.getType<RingType>(), group.slots,
                                 uses(group, Partition::tma_copy), uses(group, Partition::early_copy),
                                 uses(group, Partition::thread_copy) ? copying_warps_ : 0,
                                 llvm::any_of(group.loads, is_multicast), wanted.is_checked, nullptr);
    for (const auto& [type, producer, multicast] : wanted.contents) {
      wanted.buffers.push_back(AllocOp::create(builder_, cast<BufferType>(type), group.slots));
      if (wanted.version) wanted.buffers.back().getDefiningOp()->setAttr(version_attribute, wanted.version);
    }
    return rings_.emplace_back(std::move(wanted));
  }

  void produce(const PrefetchGroup& group, Value ring, ArrayRef<Value> buffers, Partition producer) {
    const bool tma = producer != Partition::thread_copy;
    const auto assign = [&](Operation* op) { partitions_of_[op] = producer; };
    builder_.setInsertionPoint(group.loads.back().load);
    auto slot = AcquireOp::create(builder_, builder_.getI32Type(), ring);
    assign(slot);
    slot->setAttr(fetch_attribute, fetch_number_);
    int64_t bytes = 0;
    for (auto [fetch, buffer] : llvm::zip(group.loads, buffers)) {
      if (producer_of(fetch) != producer) continue;
      tile::LoadOp load = fetch.load;
      const AccessAttr access = access_of(load);
      const Value map = tma && !is_known_to_host(load.getView()) ? describe(load, buffer) : Value();
      if (map) assign(map.getDefiningOp());
      auto copy = CopyInOp::create(builder_, load.getLoc(), load.getView(), load.getCoordinates(),
                                   load.getMask(), SlotOp::create(builder_, buffer.getType(), buffer, slot),
                                   ring, slot, map, tile::tile_type(load),
                                   builder_.getAttr<AccessAttr>(access.getMinor(), copied_run(load),
                                                                access.getWhole(), tma, access.getChecked()),
                                   is_multicast(fetch), is_trimmed(fetch));
      assign(copy);
      if (fetch.may_be_plain && tried_++ < most_tried) try_tma_first(load, copy);
      bytes += tile::tile_type(load).getNumElements() * tile::element_bytes(load.getType());
    }
    assign(CommitOp::create(builder_, ring, slot,
                            tma ? builder_.getI32IntegerAttr(static_cast<int>(bytes)) : nullptr));
  }

  void try_tma_first(tile::LoadOp load, CopyInOp by_threads) {
    const OpBuilder::InsertionGuard guard(builder_);
    builder_.setInsertionPoint(by_threads);
    const AccessAttr access = by_threads.getAccess();
    const std::optional<PlainTile> plain = as_plain_tile(builder_, load, access.getMinor());
    if (!plain) {
      emitRemark(load.getLoc()) << "this load is copied by threads: TMA takes pointers only where they count "
                                   "rows by one of the kernel's "
                                   "arguments, from another that is aligned to 16 bytes; load it from a view";
      return;
    }
    auto branch = scf::IfOp::create(builder_, plain->holds, /*withElseRegion=*/true);
    by_threads->moveBefore(branch.elseYield());
    builder_.setInsertionPoint(branch.thenYield());
    auto copy = CopyInOp::create(
        builder_, plain->view, plain->corner, Value(), by_threads.getBuffer(), by_threads.getRing(),
        by_threads.getSlot(), Value(), by_threads.getTile(),
        builder_.getAttr<AccessAttr>(access.getMinor(), access.getVector(), access.getVector(), true, false));
    copy.setTentative(true);
    partitions_of_[copy] = Partition::thread_copy;
  }

  /// Outside all the loops in which the view stays the same.
  Value describe(tile::LoadOp load, Value buffer) {
    const OpBuilder::InsertionGuard guard(builder_);
    builder_.setInsertionPoint(specialisation_);
    const auto words = RankedTensorType::get({8, 8}, builder_.getI32Type());  // Swizzled, to be aligned.
    const Value draft = AllocOp::create(builder_, BufferType::swizzled(words, 1, 8));
    Operation* outermost = load->getParentOfType<LoopLikeOpInterface>();
    while (auto loop = dyn_cast<LoopLikeOpInterface>(outermost->getParentOp())) {
      if (!loop.isDefinedOutsideOfLoop(load.getView())) break;
      outermost = loop;
    }
    builder_.setInsertionPoint(outermost);
    return DescribeOp::create(builder_, builder_.getI64Type(), load.getView(), draft, tile::tile_type(load),
                              cast<BufferType>(buffer.getType()), described_++);
  }

  /// The wait comes as late as it can, and the release as early.
  void consume(const PrefetchGroup& group, Value ring, ArrayRef<Value> buffers) {
    Block* block = group.loads.front().load->getBlock();
    builder_.setInsertionPoint(group.loads.front().load);
    auto wait = WaitOp::create(builder_, builder_.getI32Type(), ring);
    wait->setAttr(fetch_attribute, fetch_number_);
    SmallVector<Value> slots;
    for (const Value buffer : buffers)
      slots.push_back(SlotOp::create(builder_, buffer.getType(), buffer, wait));

    for (auto [prefetch, slot] : llvm::zip(group.loads, slots)) {
      Prefetch fetch = prefetch;
      if (fetch.write) {
        auto alloc = fetch.write.getBuffer().getDefiningOp<AllocOp>();
        fetch.write.erase();
        alloc.replaceAllUsesWith(slot);
        alloc.erase();
      }
      if (!fetch.load->use_empty()) {
        builder_.setInsertionPoint(users_in(block, fetch.load.getResult()).front());
        fetch.load.replaceAllUsesWith(
            ReadOp::create(builder_, fetch.load.getType(), slot, nullptr).getResult());
      }
      fetch.load.erase();
    }
    const SmallVector<Operation*> users = users_in(block, slots);
    // There are none if the dot's result has turned out to be unused.
    if (!users.empty()) {
      wait->moveBefore(users.front());
      for (const Value slot : slots) slot.getDefiningOp()->moveBefore(users.front());
    }
    builder_.setInsertionPointAfter(users.empty() ? wait : users.back());
    ReleaseOp::create(builder_, ring, wait);
  }

  ImplicitLocOpBuilder builder_;
  WarpSpecialiseOp specialisation_;
  int copying_warps_;
  IntegerAttr fetch_number_;
  int described_ = 0;
  /// Each takes a tensor map, and a launch has room for only so many.
  static constexpr int most_tried = 8;
  int tried_ = 0;
  std::vector<Ring> rings_;
  DenseMap<Operation*, Partition> partitions_of_;
};

}  // namespace

LogicalResult build_rings(func::FuncOp kernel) {
  if (failed(require_accesses(kernel))) return failure();
  const SmallVector<PrefetchGroup> groups = groups_for_producers(kernel);
  const int copying_warps = copying_warps_for(kernel, groups);
  SmallVector<Partition> order = {Partition::compute};
  SmallVector<int> warps = {tile::num_warps(kernel)};
  for (const Partition producer : producers) {
    if (llvm::none_of(groups, [&](const PrefetchGroup& group) { return uses(group, producer); })) continue;
    order.push_back(producer);
    warps.push_back(producer == Partition::thread_copy ? copying_warps : 1);
  }

  Block& body = kernel.front();
  OpBuilder builder(body.getTerminator());
  auto specialisation = WarpSpecialiseOp::create(builder, kernel.getLoc(), warps, warps.size());
  Region& computing = specialisation.getPartitions().front();
  Block& program = computing.emplaceBlock();
  program.getOperations().splice(program.end(), body.getOperations(), body.begin(),
                                 specialisation->getIterator());

  RingBuilder rings(kernel, specialisation, copying_warps);
  for (const PrefetchGroup& group : groups) rings.build(group);

  for (std::size_t index = 1; index < order.size(); ++index) {
    IRMapping copies;
    computing.cloneInto(&specialisation.getPartitions()[index], copies);
    DenseSet<Operation*> own;
    for (const auto [original, copy] : copies.getOperationMap()) {
      if (rings.partition_of(original) == order[index]) own.insert(copy);
    }
    tile::keep_only(specialisation.getPartitions()[index], [&](Operation* op) { return own.contains(op); });
    unroll_less(specialisation.getPartitions()[index]);
  }
  tile::keep_only(computing, [&](Operation* op) {
    return rings.partition_of(op) == Partition::compute && !wouldOpBeTriviallyDead(op);
  });
  return tile::fold_and_merge(kernel);
}

}  // namespace tilewright::compiler::gpu
