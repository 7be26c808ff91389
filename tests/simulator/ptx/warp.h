// A warp's registers, and the paths into which branches have split its lanes.
#pragma once

#include "tests/simulator/machine.h"
#include "tests/simulator/ptx/code.h"
#include "tests/simulator/shared_memory.h"

namespace tilewright::simulator::ptx {

class Block;
class Mbarrier;

/// Generic addresses of a space other than global memory start here, far above any host address.
constexpr Bits window_of(Space space) {
  if (space == Space::cluster) space = Space::shared;
  return space == Space::generic || space == Space::global ? 0 : static_cast<Bits>(space) << 56;
}

class Warp final : public Runner {
 public:
  Warp(const Code& code, Block& block, int index);
  ~Warp() override;

  Progress run(int instructions) override;
  std::string describe() const override;

  int index() const { return index_; }
  Agent agent() const { return agent_; }
  Row& operator[](Register reg) { return registers_[reg]; }
  void assign(Register reg, const Row& values, Mask lanes) {
    if (lanes == all_lanes) {
      registers_[reg] = values;
    } else {
      for_each_lane(lanes, [&](int lane) { registers_[reg][lane] = values[lane]; });
    }
  }
  /// The lanes in which a predicate holds.
  Mask where(Register predicate);
  /// The value of an operand that must be the same in all of `lanes`.
  Bits uniform(Register reg, Mask lanes, Bits significant = ~Bits{0});

  void branch(int target, Mask lanes);
  void exit(Mask lanes);
  void wait_at(unsigned barrier);
  /// Lets others run, since these lanes may be spinning: on `barrier`, or else on memory.
  void yield(const Mbarrier* barrier = nullptr);
  /// Yields, and then runs the current instruction again.
  void try_again();
  /// Something that another warp might be waiting for has happened.
  void note_event();

  /// What this warp does from here on is not covered by what it has released so far.
  void start_epoch() { clock.observe(agent_, clock.seen(agent_) + 1); }
  SharedMemory::Access access(Use use) { return access(use, agent_, clock.seen(agent_)); }
  SharedMemory::Access access(Use use, Agent agent, Epoch epoch);
  /// Checks bounds and alignment, and races if the address turns out to be in shared memory.
  std::byte* locate(Space space, Bits address, std::size_t bytes, int lane, SharedMemory::Access& access,
                    const std::byte* stored = nullptr);
  /// Until the next operation of `products` completes, only wgmma may name this register.
  void reserve_for_product(Register reg) { product_epochs_[reg] = products.next_epoch(); }

  Block& block;
  Clock clock;
  Clock fenced;  ///< What a relaxed arrival at the cluster's barrier makes known.
  AsyncQueue copies;
  AsyncQueue bulk_stores;
  AsyncQueue products;
  bool has_fenced_products = false;

 private:
  struct Path {
    int next = 0;
    Mask lanes = 0;
    bool parked = false;  ///< It waits for other lanes, or has yielded.
  };

  void step();
  bool defers_to_products(const Instruction& instruction, Mask lanes);
  /// Merges paths that have met and picks the next. False if all are parked.
  bool choose_path();
  std::string position() const;

  const Code& code_;
  int index_;
  Agent agent_;
  std::vector<Row> registers_;
  std::vector<Epoch> product_epochs_;
  std::vector<std::byte> local_;
  Mask live_;
  Path path_;
  std::vector<Path> other_paths_;
  const Instruction* current_;
  std::optional<unsigned> barrier_;
  std::uint64_t barrier_generation_ = 0;
  const Mbarrier* polled_ = nullptr;
};

void check_alignment(Bits address, std::size_t alignment);

}  // namespace tilewright::simulator::ptx
