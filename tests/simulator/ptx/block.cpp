#include "tests/simulator/ptx/block.h"

#include "tests/simulator/fault.h"
#include "tests/simulator/ptx/cluster.h"

namespace tilewright::simulator::ptx {

Block::Block(const Code& code, Launch& launch, Cluster& cluster, const GridSize& position, const Block* peer)
    : launch(launch),
      cluster(cluster),
      position(position),
      shared(first_shared_address, code.static_shared_bytes + launch.info.shared_bytes,
             peer != nullptr ? &peer->shared : nullptr),
      live_warps_((launch.info.threads + warp_size - 1) / warp_size) {
  for (int index = 0; index < live_warps_; ++index)
    warps_.push_back(std::make_unique<Warp>(code, *this, index));
}

void Block::retire() {
  for (const auto& warp : warps_) {
    if (warp->bulk_stores.empty()) continue;
    fault("{} ends while a TMA store of warp {} may still read its shared memory", name(), warp->index());
  }
  for (const auto& [address, barrier] : mbarriers) {
    if (!barrier.has_bulk_loads()) continue;
    fault("{} ends while a TMA load or an st.async may still write its shared memory: {}", name(),
          barrier.describe());
  }
}

std::string Block::name() const {
  return fmt::format("block ({}, {}, {})", position[0], position[1], position[2]);
}

void Block::arrive(Warp& warp, unsigned barrier, int warps, bool waits) {
  if (barrier >= barriers.size()) fault("there is no barrier {}", barrier);
  NamedBarrier& named = barriers[barrier];
  const auto count = [&](int expected) { return expected == 0 ? live_warps_ : expected; };
  if (named.arrived() > 0 && count(named.expected) != count(warps)) {
    fault("barrier {} is given {} threads, while other warps wait there for {}", barrier,
          count(warps) * warp_size, count(named.expected) * warp_size);
  }
  named.expected = warps;
  named.arrive(warp.clock, waits ? &warp.clock : nullptr);
  warp.start_epoch();
  if (waits) warp.wait_at(barrier);
  ++launch.events;
  try_to_open(named);
}

void Block::note_exit(Warp& warp) {
  --live_warps_;
  for (NamedBarrier& barrier : barriers) try_to_open(barrier);
  cluster.note_exit(warp);
  known_at_exit_.join(warp.clock);
  if (live_warps_ > 0) return;
  for (const auto& [visitor, visit] : visits_) {
    if (known_at_exit_.seen(visitor->agent()) >= visit.epoch) continue;
    fault("it has ended without waiting for an access to its shared memory by warp {} of {}",
          visitor->index(), visitor->block.name());
  }
}

void Block::note_visit(const Warp& visitor) {
  if (&visitor.block != this)
    visits_[&visitor] = {visitor.clock.seen(visitor.agent()), cluster.next_meeting(visitor)};
}

void Block::note_meeting(std::uint64_t generation) {
  std::erase_if(visits_, [&](const auto& entry) { return entry.second.next_meeting <= generation; });
}

void Block::try_to_open(NamedBarrier& barrier) {
  barrier.open_at(barrier.expected == 0 ? live_warps_ : barrier.expected);
}

Mbarrier& Block::mbarrier(Warp& warp, std::uint32_t address) {
  warp.access(Use::poll).in(shared).touch(address, Mbarrier::bytes);
  const auto found = mbarriers.find(address);
  if (found == mbarriers.end()) {
    fault("no mbarrier has been initialised at offset {}", address - first_shared_address);
  }
  return found->second;
}

}  // namespace tilewright::simulator::ptx
