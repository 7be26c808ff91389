#include "tests/simulator/ptx/warp.h"

#include <algorithm>
#include <cstring>

#include "tests/simulator/fault.h"
#include "tests/simulator/ptx/cluster.h"

namespace tilewright::simulator::ptx {
namespace {

/// Register files run to megabytes, and fresh pages cost more than many a short warp's whole work.
thread_local std::vector<std::vector<Row>> spare_register_files;

Agent agent_for(Block& block, std::string_view what, int warp) {
  const std::string owner = block.launch.info.cluster > 1 ? " of " + block.name() : "";
  return block.shared.add_agent(fmt::format("{}warp {}{}", what, warp, owner));
}

}  // namespace

void check_alignment(Bits address, std::size_t alignment) {
  if ((address & (alignment - 1)) == 0) return;
  fault("misaligned address: {:#x} is not a multiple of {}", address, alignment);
}

Warp::Warp(const Code& code, Block& block, int index)
    : block(block),
      copies(agent_for(block, "a cp.async of ", index)),
      bulk_stores(agent_for(block, "a TMA store of ", index)),
      products(agent_for(block, "a wgmma of ", index)),
      code_(code),
      index_(index),
      agent_(agent_for(block, "", index)),
      product_epochs_(code.register_count),
      local_(code.local_bytes * warp_size, poison),
      live_(all_lanes >> std::max(0, ((index + 1) * warp_size) - block.launch.info.threads)),
      path_{.lanes = live_},
      current_(code.instructions.data()) {
  start_epoch();
  if (!spare_register_files.empty()) {
    registers_ = std::move(spare_register_files.back());
    spare_register_files.pop_back();
  }
  registers_.resize(code.register_count + 1);
  std::memset(registers_.data(), static_cast<int>(poison), registers_.size() * sizeof(Row));
  for (const auto& [reg, value] : code.constants) registers_[reg].fill(value);
  for (const auto& [reg, value] : code.special_registers) {
    for (int lane = 0; lane < warp_size; ++lane) {
      registers_[reg][lane] = value({(index * warp_size) + lane, block.launch.info.threads, block.position,
                                     block.launch.grid, block.launch.info.cluster});
    }
  }
}

Warp::~Warp() { spare_register_files.push_back(std::move(registers_)); }

Progress Warp::run(int instructions) {
  try {
    for (; instructions > 0; --instructions) {
      if (barrier_) {
        if (block.barriers[*barrier_].generation() == barrier_generation_) return Progress::waiting;
        barrier_.reset();
      }
      step();
      if (live_ == 0) {
        block.note_exit(*this);
        return Progress::finished;
      }
      if ((path_.parked || !other_paths_.empty()) && !choose_path()) return Progress::waiting;
    }
  } catch (const Fault& error) {
    fault("{}: {}", position(), error.what());
  }
  return Progress::running;
}

void Warp::step() {
  const Instruction& instruction = code_.instructions[path_.next];
  current_ = &instruction;
  Mask lanes = path_.lanes;
  if (instruction.guard)
    lanes &= instruction.guard_negated ? ~where(*instruction.guard) : where(*instruction.guard);
  if (instruction.members && lanes != 0) {
    const Mask members = registers_[*instruction.members][__builtin_ctzll(lanes)] & live_;
    if ((members & ~path_.lanes) != 0) return yield();
    if ((members & ~lanes) != 0)
      fault("lanes {:#x} must take part, but their guard is false", members & ~lanes);
  }
  ++path_.next;
  if (lanes == 0 || (!products.empty() && defers_to_products(instruction, lanes))) return;
  instruction.action(*this, lanes);
}

bool Warp::defers_to_products(const Instruction& instruction, Mask lanes) {
  const auto in_flight = [&](Register reg) { return products.is_pending(product_epochs_[reg]); };
  if (std::ranges::none_of(instruction.registers, in_flight)) return false;
  if (!instruction.copies_register || !in_flight(instruction.registers[1])) {
    fault("race on a register: no wgmma.wait_group lies between the wgmma that writes it and this use");
  }
  // The assembler gives both names one register, so the copy completes with the product.
  const Register to = instruction.registers[0];
  const Register from = instruction.registers[1];
  product_epochs_[to] = product_epochs_[from];
  products.append_to(product_epochs_[from], [=, this] { assign(to, registers_[from], lanes); });
  return true;
}

bool Warp::choose_path() {
  if (path_.lanes != 0) {
    const auto met = std::ranges::find(other_paths_, path_.next, &Path::next);
    if (met == other_paths_.end()) {
      other_paths_.push_back(path_);
    } else {
      *met = {path_.next, path_.lanes | met->lanes};
    }
  }
  const auto first = std::ranges::min_element(other_paths_, {}, [&](const Path& path) {
    return std::pair(path.parked, code_.instructions[path.next].rank);
  });
  path_ = *first;
  other_paths_.erase(first);
  if (!path_.parked) return true;
  path_.parked = false;
  for (Path& path : other_paths_) path.parked = false;
  return false;
}

void Warp::branch(int target, Mask lanes) {
  if (lanes == path_.lanes) {
    path_.next = target;
    return;
  }
  path_.lanes &= ~lanes;
  const auto met = std::ranges::find(other_paths_, target, &Path::next);
  if (met == other_paths_.end()) {
    other_paths_.push_back({target, lanes});
  } else {
    *met = {target, lanes | met->lanes};
  }
}

void Warp::exit(Mask lanes) {
  live_ &= ~lanes;
  path_.lanes &= ~lanes;
}

void Warp::wait_at(unsigned barrier) {
  barrier_ = barrier;
  barrier_generation_ = block.barriers[barrier].generation();
}

void Warp::yield(const Mbarrier* barrier) {
  path_.parked = true;
  polled_ = barrier;
}

void Warp::try_again() {
  --path_.next;
  yield();
}

void Warp::note_event() { ++block.launch.events; }

Mask Warp::where(Register predicate) {
  Mask lanes = 0;
  for (int lane = 0; lane < warp_size; ++lane) lanes |= (registers_[predicate][lane] & 1) << lane;
  return lanes;
}

Bits Warp::uniform(Register reg, Mask lanes, Bits significant) {
  const Bits value = registers_[reg][__builtin_ctzll(lanes)] & significant;
  for_each_lane(lanes, [&](int lane) {
    if ((registers_[reg][lane] & significant) != value)
      fault("an operand differs between lanes, and must not");
  });
  return value;
}

SharedMemory::Access Warp::access(Use use, Agent agent, Epoch epoch) {
  return {block.shared, use, agent, epoch, clock, current_->line};
}

std::byte* Warp::locate(Space space, Bits address, std::size_t bytes, int lane, SharedMemory::Access& access,
                        const std::byte* stored) {
  if (space == Space::generic) {
    space = Space::global;
    for (const Space other : {Space::shared, Space::local, Space::parameter}) {
      if (address >> 32 == window_of(other) >> 32) space = other;
    }
  }
  if (space != Space::global) address = static_cast<std::uint32_t>(address);
  check_alignment(address, bytes);
  if (space == Space::global) return block.launch.memory.at(address, bytes);
  if (space == Space::shared) return access.touch(address, bytes, stored);

  if (space == Space::cluster) {
    auto local = static_cast<std::uint32_t>(address);
    Block& owner = block.cluster.resolve(*this, local);
    owner.note_visit(*this);
    return access.in(owner.shared).touch(local, bytes, stored);
  }

  const bool is_local = space == Space::local;
  const std::size_t size = is_local ? code_.local_bytes : block.launch.parameters.size();
  if (address + bytes > size) {
    fault("out of bounds: {} bytes of {} memory at offset {}, of {}", bytes, is_local ? "local" : "parameter",
          address, size);
  }
  return is_local ? &local_[(lane * size) + address] : &block.launch.parameters[address];
}

std::string Warp::position() const {
  return fmt::format("{}, warp {}, at {} (PTX line {}{}{})", block.name(), index_, current_->opcode,
                     current_->line, current_->source.empty() ? "" : ", from ", current_->source);
}

std::string Warp::describe() const {
  std::string text = position();
  if (barrier_) {
    text += fmt::format(" waits at barrier {}, which {} warps have reached", *barrier_,
                        block.barriers[*barrier_].arrived());
  } else if (polled_ != nullptr) {
    text += " waits for " + polled_->describe();
  }
  for (const Path& path : other_paths_) {
    text += fmt::format("; lanes {:#x} are at line {}", path.lanes, code_.instructions[path.next].line);
  }
  return text;
}

}  // namespace tilewright::simulator::ptx
