// Both sides of each ring are first written into the one program. Each role is then a copy of that program
// with only its own side, and what that depends on, left in.
#include "compiler/gpu/analysis/prefetch.h"
#include "compiler/gpu/passes/passes.h"
#include "compiler/tile/passes.h"

namespace tilewright::compiler::gpu {
namespace {

enum class Role : std::uint8_t { compute, bulk_copy, thread_copy };

bool uses(const PrefetchGroup& group, bool bulk) {
  return llvm::any_of(group.loads, [&](const Prefetch& fetch) { return fetch.bulk == bulk; });
}

/// One warp keeps up with scales; whole operands get two.
int copying_warps_for(ArrayRef<PrefetchGroup> groups) {
  int warps = 0;
  for (const PrefetchGroup& group : groups) {
    for (const Prefetch& fetch : group.loads) {
      if (!fetch.bulk) warps = std::max(warps, fetch.write ? 2 : 1);
    }
  }
  return warps;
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

class RingBuilder {
 public:
  RingBuilder(func::FuncOp kernel, RolesOp roles, int copying_warps)
      : builder_(kernel.getLoc(), roles), roles_(roles), copying_warps_(copying_warps) {}

  void build(const PrefetchGroup& group) {
    builder_.setLoc(group.loads.front().load->getLoc());
    const Ring& ring = ring_for(group);
    for (const bool bulk : {true, false}) {
      if (uses(group, bulk)) produce(group, ring.ring, ring.buffers, bulk);
    }
    consume(group, ring.ring, ring.buffers);
  }

  Role role_of(Operation* op) const { return roles_of_.lookup(op); }

 private:
  struct Ring {
    SmallVector<std::pair<Type, bool>>
        contents;  ///< Each buffer's type, and whether the bulk engine fills it.
    int slots;
    SmallVector<Block*> blocks;
    Value ring;
    SmallVector<Value> buffers;
  };

  /// Loops that come one after another with the same kind of loads run on through one ring.
  const Ring& ring_for(const PrefetchGroup& group) {
    Block* block = group.loads.front().load->getBlock();
    Ring wanted{.slots = group.slots, .blocks = {block}};
    for (Prefetch fetch : group.loads) {
      const BufferType plain =
          BufferType::plain(tile::tile_type(fetch.load), access_of(fetch.load).getMinor());
      wanted.contents.emplace_back(fetch.write ? fetch.write.getBuffer().getType() : plain, fetch.bulk);
    }
    const auto overlaps = [&](Block* other) {
      return other->getParent()->isAncestor(block->getParent()) ||
             block->getParent()->isAncestor(other->getParent());
    };
    for (Ring& ring : rings_) {
      if (ring.contents != wanted.contents || ring.slots != wanted.slots ||
          llvm::any_of(ring.blocks, overlaps))
        continue;
      ring.blocks.push_back(block);
      return ring;
    }
    builder_.setInsertionPoint(roles_);
    wanted.ring = RingOp::create(builder_, builder_.getType<RingType>(), group.slots, uses(group, true),
                                 uses(group, false) ? copying_warps_ : 0, nullptr);
    for (const auto& [type, bulk] : wanted.contents) {
      wanted.buffers.push_back(AllocOp::create(builder_, cast<BufferType>(type), group.slots));
    }
    return rings_.emplace_back(std::move(wanted));
  }

  void produce(const PrefetchGroup& group, Value ring, ArrayRef<Value> buffers, bool bulk) {
    const auto assign = [&](Operation* op) { roles_of_[op] = bulk ? Role::bulk_copy : Role::thread_copy; };
    builder_.setInsertionPoint(group.loads.back().load);
    auto slot = AcquireOp::create(builder_, builder_.getI32Type(), ring);
    assign(slot);
    int64_t bytes = 0;
    for (auto [fetch, buffer] : llvm::zip(group.loads, buffers)) {
      if (fetch.bulk != bulk) continue;
      tile::LoadOp load = fetch.load;
      const AccessAttr access = access_of(load);
      assign(CopyInOp::create(
          builder_, load.getLoc(), load.getView(), load.getCoordinates(), load.getMask(),
          SlotOp::create(builder_, buffer.getType(), buffer, slot), ring, slot, tile::tile_type(load),
          builder_.getAttr<AccessAttr>(access.getMinor(), copied_run(load), access.getWhole(), bulk)));
      bytes += tile::tile_type(load).getNumElements() * tile::element_bytes(load.getType());
    }
    assign(CommitOp::create(builder_, ring, slot,
                            bulk ? builder_.getI32IntegerAttr(static_cast<int>(bytes)) : nullptr));
  }

  /// The wait comes as late as it can, and the release as early.
  void consume(const PrefetchGroup& group, Value ring, ArrayRef<Value> buffers) {
    Block* block = group.loads.front().load->getBlock();
    builder_.setInsertionPoint(group.loads.front().load);
    auto wait = WaitOp::create(builder_, builder_.getI32Type(), ring);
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
    wait->moveBefore(users.front());
    for (const Value slot : slots) slot.getDefiningOp()->moveBefore(users.front());
    builder_.setInsertionPointAfter(users.back());
    ReleaseOp::create(builder_, ring, wait);
  }

  ImplicitLocOpBuilder builder_;
  RolesOp roles_;
  int copying_warps_;
  std::vector<Ring> rings_;
  DenseMap<Operation*, Role> roles_of_;
};

}  // namespace

LogicalResult build_rings(func::FuncOp kernel) {
  if (failed(require_accesses(kernel))) return failure();
  const SmallVector<PrefetchGroup> groups = architecture_of(kernel).has_producer_warps()
                                                ? find_prefetch_groups(kernel)
                                                : SmallVector<PrefetchGroup>();
  const int copying_warps = copying_warps_for(groups);
  SmallVector<Role> order = {Role::compute};
  SmallVector<int> warps = {tile::num_warps(kernel)};
  if (llvm::any_of(groups, [](const PrefetchGroup& group) { return uses(group, /*bulk=*/true); })) {
    order.push_back(Role::bulk_copy);
    warps.push_back(1);
  }
  if (copying_warps > 0) {
    order.push_back(Role::thread_copy);
    warps.push_back(copying_warps);
  }

  Block& body = kernel.front();
  OpBuilder builder(body.getTerminator());
  auto roles = RolesOp::create(builder, kernel.getLoc(), warps, warps.size());
  Region& computing = roles.getRoles().front();
  Block& program = computing.emplaceBlock();
  program.getOperations().splice(program.end(), body.getOperations(), body.begin(), roles->getIterator());

  RingBuilder rings(kernel, roles, copying_warps);
  for (const PrefetchGroup& group : groups) rings.build(group);

  for (std::size_t index = 1; index < order.size(); ++index) {
    IRMapping copies;
    computing.cloneInto(&roles.getRoles()[index], copies);
    DenseSet<Operation*> own;
    for (const auto [original, copy] : copies.getOperationMap()) {
      if (rings.role_of(original) == order[index]) own.insert(copy);
    }
    tile::keep_only(roles.getRoles()[index], [&](Operation* op) { return own.contains(op); });
  }
  tile::keep_only(computing, [&](Operation* op) {
    return rings.role_of(op) == Role::compute && !wouldOpBeTriviallyDead(op);
  });
  return tile::fold_and_merge(kernel);
}

}  // namespace tilewright::compiler::gpu
