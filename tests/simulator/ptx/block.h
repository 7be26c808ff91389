#pragma once

#include <map>

#include "tests/simulator/barrier.h"
#include "tests/simulator/ptx/mbarrier.h"
#include "tests/simulator/ptx/warp.h"

namespace tilewright::simulator::ptx {

class Cluster;

class Block {
 public:
  struct NamedBarrier : Barrier {
    int expected = 0;  ///< Warps, or 0 for all that have not exited.
  };

  /// `peer` is an earlier block of the same cluster, if there is one.
  Block(const Code& code, Launch& launch, Cluster& cluster, const GridSize& position, const Block* peer);

  const std::vector<std::unique_ptr<Warp>>& warps() const { return warps_; }
  int live_warps() const { return live_warps_; }
  /// Faults if something is still in flight.
  void retire();

  std::string name() const;
  /// `warps` is 0 for all of them.
  void arrive(Warp& warp, unsigned barrier, int warps, bool waits);
  void note_exit(Warp& warp);
  /// A warp of another block has touched this one, which must learn of that before it ends.
  void note_visit(const Warp& visitor);
  /// It has waited for this generation of the cluster's barrier, so the visits before that are over.
  void note_meeting(std::uint64_t generation);
  /// Faults unless its initialisation is known to `warp`.
  Mbarrier& mbarrier(Warp& warp, std::uint32_t address);

  Launch& launch;
  Cluster& cluster;
  const GridSize position;
  SharedMemory shared;
  std::array<NamedBarrier, 16> barriers;
  std::map<std::uint32_t, Mbarrier> mbarriers;

 private:
  struct Visit {
    Epoch epoch;
    std::uint64_t next_meeting;
  };

  void try_to_open(NamedBarrier& barrier);

  std::vector<std::unique_ptr<Warp>> warps_;
  int live_warps_;
  std::map<const Warp*, Visit> visits_;
  Clock known_at_exit_;
};

}  // namespace tilewright::simulator::ptx
