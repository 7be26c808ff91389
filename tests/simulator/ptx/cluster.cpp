#include "tests/simulator/ptx/cluster.h"

#include <cstring>

#include "tests/simulator/fault.h"
#include "tests/simulator/ptx/decoder.h"

namespace tilewright::simulator::ptx {
namespace {

constexpr std::uint32_t local_bits = (1U << rank_shift) - 1;

Action decode_barrier(Decoder& decoder) {
  decoder.take("aligned");
  decoder.require_whole_warp();
  if (decoder.take_one({"arrive", "wait"}) == 1) {
    decoder.take("acquire");
    return [](Warp& warp, Mask) {
      if (!warp.block.cluster.try_wait(warp)) warp.try_again();
    };
  }
  return [relaxed = decoder.take_any({"release", "relaxed"}) == 1](Warp& warp, Mask) {
    warp.block.cluster.arrive(warp, relaxed ? warp.fenced : warp.clock);
    warp.start_epoch();
    warp.note_event();
  };
}

Action decode_map_address(Decoder& decoder) {
  decoder.take_one({"shared::cluster"});
  decoder.take_one({"u32"});
  return lanewise<2>(
      decoder, [](Bits address, Bits rank) { return (address & local_bits) | ((rank + 1) << rank_shift); });
}

/// The data arrives when its mbarrier is tested, as a TMA load's does.
Action decode_asynchronous_store(Decoder& decoder) {
  decoder.take("weak");
  decoder.take_one({"shared::cluster"});
  decoder.take_one({"mbarrier::complete_tx::bytes"});
  const std::vector<Register> values =
      decoder.list(1, std::size_t{1} << (decoder.take_any({"v2", "v4"}) + 1));
  const std::size_t each = decoder.take_type().bits / 8;
  const std::size_t bytes = each * values.size();
  if (each < 4 || bytes > 16) decoder.reject("it cannot store that size");
  return [=, place = decoder.address(0, Space::cluster), signal = decoder.address(2, Space::cluster)](
             Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      std::uint32_t to = place.of(warp, lane), signal_at = signal.of(warp, lane);
      Block& block = warp.block.cluster.resolve(warp, to);
      if (&warp.block.cluster.resolve(warp, signal_at) != &block)
        fault("the data and its mbarrier are in different blocks");
      check_alignment(to, bytes);
      Mbarrier& barrier = block.mbarrier(warp, signal_at);
      std::array<std::byte, 16> packet{};
      for (std::size_t i = 0; i < values.size(); ++i)
        std::memcpy(&packet[i * each], &warp[values[i]][lane], each);
      std::byte* data =
          warp.access(Use::write, barrier.agent(), barrier.phase() + 1).in(block.shared).touch(to, bytes);
      barrier.add_landing(static_cast<std::int64_t>(bytes),
                          [=](Clock&) { std::memcpy(data, packet.data(), bytes); });
    });
    warp.note_event();
  };
}

}  // namespace

Cluster::Cluster(const Code& code, Launch& launch, const GridSize& program) {
  const int count = launch.info.cluster;
  for (int rank = 0; rank < count; ++rank) {
    const GridSize position = {(program[0] * count) + rank, program[1], program[2]};
    blocks_.push_back(
        std::make_unique<Block>(code, launch, *this, position, rank == 0 ? nullptr : blocks_[0].get()));
    live_warps_ += blocks_.back()->live_warps();
  }
}

std::vector<Runner*> Cluster::runners() {
  std::vector<Runner*> all;
  for (const auto& block : blocks_) {
    for (const auto& warp : block->warps()) all.push_back(warp.get());
  }
  return all;
}

void Cluster::retire() {
  for (const auto& block : blocks_) block->retire();
}

Block& Cluster::resolve(Warp& warp, std::uint32_t& address) {
  const std::uint32_t above = address >> rank_shift;
  address &= local_bits;
  return above == 0 ? warp.block : block(above - 1);
}

Block& Cluster::block(Bits rank) {
  if (rank >= blocks_.size()) fault("there is no block {} in a cluster of {}", rank, size());
  if (blocks_[rank]->live_warps() == 0)
    fault("{} has ended, and its shared memory is gone", blocks_[rank]->name());
  return *blocks_[rank];
}

void Cluster::arrive(Warp& warp, const Clock& released) {
  const auto [entry, is_first] = arrivals_.emplace(&warp, Arrival{barrier_.generation()});
  if (!is_first) fault("it arrives at the cluster's barrier again without having waited");
  barrier_.arrive(released, &entry->second.gathered);
  try_to_open();
}

bool Cluster::try_wait(Warp& warp) {
  const auto found = arrivals_.find(&warp);
  if (found == arrivals_.end()) fault("it waits at the cluster's barrier without having arrived");
  if (found->second.generation == barrier_.generation()) return false;
  warp.clock.join(found->second.gathered);
  warp.block.note_meeting(found->second.generation);
  arrivals_.erase(found);
  return true;
}

std::uint64_t Cluster::next_meeting(const Warp& warp) const {
  const auto found = arrivals_.find(&warp);
  return found == arrivals_.end() ? barrier_.generation() : found->second.generation + 1;
}

void Cluster::note_exit(Warp& warp) {
  --live_warps_;
  const auto found = arrivals_.find(&warp);
  if (found != arrivals_.end() && found->second.generation == barrier_.generation()) ++arrived_and_exited_;
  try_to_open();
}

void Cluster::try_to_open() {
  if (barrier_.open_at(live_warps_ + arrived_and_exited_)) arrived_and_exited_ = 0;
}

Action decode_cluster(Decoder& decoder) {
  Action (*decode)(Decoder&) = nullptr;
  if (decoder.name() == "mapa") decode = decode_map_address;
  if (decoder.name() == "barrier" && decoder.take("cluster")) decode = decode_barrier;
  if (decoder.name() == "st" && decoder.take("async")) decode = decode_asynchronous_store;
  if (decode == nullptr) return {};
  decoder.require_target(90);
  return decode(decoder);
}

}  // namespace tilewright::simulator::ptx
