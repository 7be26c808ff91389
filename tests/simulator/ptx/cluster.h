// The blocks of one program. They are resident together, and may reach into each other's shared memory.
#pragma once

#include "tests/simulator/ptx/block.h"

namespace tilewright::simulator::ptx {

/// An address that `mapa` gave has the block's rank, plus one, above these bits.
constexpr int rank_shift = 24;

class Cluster final : public Group {
 public:
  /// `program` counts clusters, not blocks.
  Cluster(const Code& code, Launch& launch, const GridSize& program);

  std::vector<Runner*> runners() override;
  void retire() override;

  int size() const { return static_cast<int>(blocks_.size()); }
  /// The block that a `shared::cluster` address lies in, for an access by `warp`. Makes the address local to
  /// it.
  Block& resolve(Warp& warp, std::uint32_t& address);
  /// Faults if it has ended.
  Block& block(Bits rank);

  /// `released` is what those who wait will know.
  void arrive(Warp& warp, const Clock& released);
  /// False until every warp that has not exited has arrived.
  bool try_wait(Warp& warp);
  /// The generation of the barrier that the next arrival of `warp` counts for.
  std::uint64_t next_meeting(const Warp& warp) const;
  void note_exit(Warp& warp);

 private:
  struct Arrival {
    std::uint64_t generation;
    Clock gathered;
  };

  void try_to_open();

  std::vector<std::unique_ptr<Block>> blocks_;
  Barrier barrier_;
  std::map<const Warp*, Arrival> arrivals_;  ///< Of the warps that have yet to wait.
  int live_warps_ = 0;
  int arrived_and_exited_ = 0;
};

}  // namespace tilewright::simulator::ptx
