#include "tests/simulator/ptx/block.h"

#include "tests/simulator/fault.h"

namespace tilewright::simulator::ptx {

Block::Block(const Code& code, Launch& launch, const GridSize& position)
    : launch(launch),
      position(position),
      shared(first_shared_address, code.static_shared_bytes + launch.info.shared_bytes),
      live_warps_((launch.info.threads + warp_size - 1) / warp_size) {
  for (int index = 0; index < live_warps_; ++index)
    warps_.push_back(std::make_unique<Warp>(code, *this, index));
}

std::vector<Runner*> Block::runners() {
  std::vector<Runner*> all;
  all.reserve(warps_.size());
  for (const auto& warp : warps_) all.push_back(warp.get());
  return all;
}

void Block::retire() {
  for (const auto& warp : warps_) {
    if (warp->bulk_stores.empty()) continue;
    fault("{} ends while a bulk store of warp {} may still read its shared memory", name(), warp->index());
  }
  for (const auto& [address, barrier] : mbarriers) {
    if (!barrier.has_bulk_loads()) continue;
    fault("{} ends while a bulk load may still write its shared memory: {}", name(), barrier.describe());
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

void Block::note_exit() {
  --live_warps_;
  for (NamedBarrier& barrier : barriers) try_to_open(barrier);
}

void Block::try_to_open(NamedBarrier& barrier) {
  barrier.open_at(barrier.expected == 0 ? live_warps_ : barrier.expected);
}

Mbarrier& Block::mbarrier(Warp& warp, std::uint32_t address) {
  warp.access(Use::poll).touch(address, Mbarrier::bytes);
  const auto found = mbarriers.find(address);
  if (found == mbarriers.end()) {
    fault("no mbarrier has been initialised at offset {}", address - first_shared_address);
  }
  return found->second;
}

}  // namespace tilewright::simulator::ptx
