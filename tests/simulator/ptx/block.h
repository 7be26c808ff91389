#pragma once

#include <map>

#include "tests/simulator/barrier.h"
#include "tests/simulator/ptx/mbarrier.h"
#include "tests/simulator/ptx/warp.h"

namespace tilewright::simulator::ptx {

class Block final : public Group {
 public:
  struct NamedBarrier : Barrier {
    int expected = 0;  ///< Warps, or 0 for all that have not exited.
  };

  Block(const Code& code, Launch& launch, const GridSize& position);

  std::vector<Runner*> runners() override;
  void retire() override;

  std::string name() const;
  /// `warps` is 0 for all of them.
  void arrive(Warp& warp, unsigned barrier, int warps, bool waits);
  void note_exit();
  /// Faults unless its initialisation is known to `warp`.
  Mbarrier& mbarrier(Warp& warp, std::uint32_t address);

  Launch& launch;
  const GridSize position;
  SharedMemory shared;
  std::array<NamedBarrier, 16> barriers;
  std::map<std::uint32_t, Mbarrier> mbarriers;

 private:
  void try_to_open(NamedBarrier& barrier);

  std::vector<std::unique_ptr<Warp>> warps_;
  int live_warps_;
};

}  // namespace tilewright::simulator::ptx
