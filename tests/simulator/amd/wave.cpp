#include "tests/simulator/amd/wave.h"

#include <algorithm>

#include "tests/simulator/fault.h"

namespace tilewright::simulator::amd {

Workgroup::Workgroup(const Code& code, Launch& launch, const GridSize& position)
    : launch(launch),
      position(position),
      shared(0, code.static_shared_bytes + launch.info.shared_bytes),
      live_waves((launch.info.threads + wave_size - 1) / wave_size) {
  for (int index = 0; index < live_waves; ++index)
    waves_.push_back(std::make_unique<Wave>(code, *this, index));
}

std::vector<Runner*> Workgroup::runners() {
  std::vector<Runner*> all;
  all.reserve(waves_.size());
  for (const auto& wave : waves_) all.push_back(wave.get());
  return all;
}

Wave::Wave(const Code& code, Workgroup& group, int index)
    : code(code),
      group(group),
      index_(index),
      agent_(group.shared.add_agent(fmt::format("wave {}", index))),
      registers_(code.register_count + 1),
      scratch_(code.private_bytes * wave_size, poison),
      launched_(low_bits(group.launch.info.threads - (index * wave_size))),
      lanes_(launched_),
      current_(code.instructions.data()),
      next_(current_) {
  clock_.observe(agent_, 1);
}

Progress Wave::run(int instructions) {
  if (barrier_generation_ == group.barrier.generation()) return Progress::waiting;
  barrier_generation_.reset();
  try {
    for (progress_ = Progress::running; instructions > 0 && progress_ == Progress::running; --instructions) {
      current_ = next_++;
      current_->action(*this);
    }
  } catch (const Fault& error) {
    fault("{}: {}", position(), error.what());
  }
  return progress_;
}

void Wave::require_every_lane() const {
  if (lanes_ != launched_) fault("lanes {:#x} must take part, but have branched away", launched_ & ~lanes_);
}

void Wave::branch(Destination to, Mask lanes) {
  const auto met = std::ranges::find(waiting_paths_, to, &Path::to);
  if (met == waiting_paths_.end()) {
    waiting_paths_.push_back({to, lanes});
  } else {
    met->lanes |= lanes;
  }
}

void Wave::switch_paths() {
  if (waiting_paths_.empty()) {
    progress_ = Progress::finished;
    group.barrier.open_at(--group.live_waves);
    return;
  }
  // Back edges of loops that end together have one rank, and the inner loop must finish first.
  const auto first = std::ranges::min_element(
      waiting_paths_, {}, [](const Path& path) { return std::pair(path.to.rank, -path.to.block); });
  next_ = &code.instructions[code.block_starts[first->to.block]];
  lanes_ = first->lanes;
  waiting_paths_.erase(first);
}

void Wave::release() {
  released_ = clock_;
  clock_.observe(agent_, clock_.seen(agent_) + 1);
}

void Wave::wait_at_barrier() {
  require_every_lane();
  barrier_generation_ = group.barrier.generation();
  group.barrier.arrive(released_, &acquirable_);
  ++group.launch.events;
  if (!group.barrier.open_at(group.live_waves)) yield();
}

std::byte* Wave::locate(Space space, Bits address, std::size_t bytes, int lane, SharedMemory::Access& access,
                        const std::byte* stored) {
  for (const Space other : {Space::shared, Space::scratch}) {
    if (space == Space::flat && address >> 32 == window_of(other) >> 32) space = other;
  }
  const auto offset = static_cast<std::uint32_t>(address);
  if (space == Space::shared) return access.touch(offset, bytes, stored);
  if (space != Space::scratch) return group.launch.memory.at(address, bytes);
  if (offset + bytes > code.private_bytes)
    fault("out of bounds: {} bytes of scratch at offset {}, of {}", bytes, offset, code.private_bytes);
  return &scratch_[(lane * code.private_bytes) + offset];
}

std::string Wave::position() const {
  return fmt::format("block ({}, {}, {}), wave {}, at IR line {} ({})", group.position[0], group.position[1],
                     group.position[2], index_, current_->line, text());
}

std::string Wave::describe() const {
  if (barrier_generation_ != group.barrier.generation()) return position();
  return fmt::format("{} waits at the barrier, which {} waves have reached", position(),
                     group.barrier.arrived());
}

}  // namespace tilewright::simulator::amd
