// A workgroup and its waves. The lanes of a wave run in step; a branch only switches some of them off.
#pragma once

#include "tests/simulator/amd/syntax.h"
#include "tests/simulator/barrier.h"
#include "tests/simulator/machine.h"
#include "tests/simulator/shared_memory.h"

namespace tilewright::simulator::amd {

/// Flat addresses of LDS and of scratch start here, far above any host address.
constexpr Bits window_of(Space space) {
  return space == Space::shared || space == Space::scratch ? static_cast<Bits>(space) << 56 : 0;
}

class Workgroup final : public Group {
 public:
  Workgroup(const Code& code, Launch& launch, const GridSize& position);

  std::vector<Runner*> runners() override;
  void retire() override {}

  Launch& launch;
  const GridSize position;
  SharedMemory shared;
  Barrier barrier;
  int live_waves;

 private:
  std::vector<std::unique_ptr<Wave>> waves_;
};

class Wave final : public Runner {
 public:
  Wave(const Code& code, Workgroup& group, int index);

  Progress run(int instructions) override;
  std::string describe() const override;

  int index() const { return index_; }
  /// The lanes that are switched on.
  Mask lanes() const { return lanes_; }
  /// Faults unless those are all that the wave started with.
  void require_every_lane() const;

  // The operands and the results of the current instruction.
  const Row& in(std::size_t index) const {
    const Register reg = current_->in[index];
    return reg < 0 ? code.constants[~reg] : registers_[reg];
  }
  Row& out(std::size_t index) { return registers_[current_->out[index]]; }
  template <typename Compute>
  void produce(std::size_t index, Compute value_in_lane) {
    Bits* __restrict result = out(index).data();
    if (lanes_ == all_lanes) {
      for (int lane = 0; lane < wave_size; ++lane) result[lane] = value_in_lane(lane);
    } else {
      for_each_lane(lanes_, [&](int lane) { result[lane] = value_in_lane(lane); });
    }
  }
  /// The line of IR that is being run.
  const std::string& text() const { return code.lines[current_->line - 1]; }

  /// Each lane leaves a block by `branch`, or by ending. Then comes `switch_paths`.
  void branch(Destination to, Mask lanes);
  void switch_paths();
  /// Lets other waves run, since this one may be spinning on memory.
  void yield() { progress_ = Progress::waiting; }

  // `s_barrier` alone orders no memory: it carries what was released before it to what is acquired after it.
  void release();
  void wait_at_barrier();
  void acquire() { clock_.join(acquirable_); }

  SharedMemory::Access access(Use use) {
    return {group.shared, use, agent_, clock_.seen(agent_), clock_, current_->line};
  }
  /// Checks bounds, and races if the address turns out to be in LDS.
  std::byte* locate(Space space, Bits address, std::size_t bytes, int lane, SharedMemory::Access& access,
                    const std::byte* stored = nullptr);

  const Code& code;
  Workgroup& group;

 private:
  struct Path {
    Destination to;
    Mask lanes;
  };

  std::string position() const;

  int index_;
  Agent agent_;
  Clock clock_;
  Clock released_;
  Clock acquirable_;
  std::vector<Row> registers_;
  std::vector<std::byte> scratch_;
  Mask launched_;
  Mask lanes_;
  std::vector<Path> waiting_paths_;
  const Instruction* current_;
  const Instruction* next_;
  Progress progress_ = Progress::running;
  std::optional<std::uint64_t> barrier_generation_;
};

}  // namespace tilewright::simulator::amd
