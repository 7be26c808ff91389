#include "tests/simulator/shared_memory.h"

#include "tests/simulator/fault.h"
#include "tests/simulator/global_memory.h"

namespace tilewright::simulator {
namespace {

bool writes(Use use) { return use == Use::write || use == Use::atomic || use == Use::unit_write; }

}  // namespace

SharedMemory::SharedMemory(std::uint32_t first, std::size_t bytes, const SharedMemory* peer)
    : first_(first),
      bytes_(bytes, poison),
      histories_(bytes),
      agent_names_(peer != nullptr ? peer->agent_names_ : std::make_shared<std::vector<std::string>>()) {}

Agent SharedMemory::add_agent(std::string name) {
  agent_names_->push_back(std::move(name));
  return static_cast<Agent>(agent_names_->size() - 1);
}

std::byte* SharedMemory::at(std::uint32_t address, std::size_t bytes) {
  if (address < first_ || address - first_ + bytes > bytes_.size()) {
    fault("out of bounds: {} bytes of shared memory at offset {}, of {}", bytes,
          std::int64_t{address} - first_, bytes_.size());
  }
  return bytes_.data() + (address - first_);
}

std::uint32_t SharedMemory::intern(const Record& record) {
  const std::uint32_t hash =
      (record.epoch * 40503U) + (record.next * 97U) + (record.line * 31U) + record.agent;
  std::uint32_t& recent = recent_records_[hash % recent_records_.size()];
  if (records_[recent] != record) {
    recent = records_.size();
    records_.push_back(record);
  }
  return recent;
}

std::byte* SharedMemory::Access::touch(std::uint32_t address, std::size_t bytes, const std::byte* stored) {
  std::byte* data = memory_.at(address, bytes);
  std::uint64_t* history = &memory_.histories_[address - memory_.first_];
  for (std::size_t i = 0; i < bytes; ++i) {
    if (history[i] == before_) {
      history[i] = after_;
    } else {
      history[i] = updated(history[i], address + i, stored != nullptr && stored[i] == data[i]);
    }
  }
  return data;
}

std::uint64_t SharedMemory::Access::updated(std::uint64_t history, std::uint32_t address, bool same_value) {
  const auto write_index = static_cast<std::uint32_t>(history >> 32);
  const auto reads = static_cast<std::uint32_t>(history);
  const Record write = memory_.records_[write_index];
  const bool ordered = write.epoch <= clock_.seen(write.agent) ||
                       (write.agent == agent_ && write.epoch == epoch_) ||
                       (write.use == Use::atomic && (use_ == Use::atomic || use_ == Use::poll));
  if (!ordered && !same_value) report(write_index, address, "no barrier or wait");
  if (use_ == Use::unit_read && write.use != Use::unit_write && write.epoch > clock_.published(write.agent)) {
    report(write_index, address, "no proxy fence");
  }

  std::uint64_t result = history;
  if (writes(use_)) {
    for (std::uint32_t index = reads; index != 0; index = memory_.records_[index].next) {
      const Record& read = memory_.records_[index];
      if (read.epoch > clock_.seen(read.agent)) report(index, address, "no barrier or wait");
      if (use_ == Use::unit_write && read.use == Use::read && read.epoch > clock_.published(read.agent)) {
        report(index, address, "no proxy fence");
      }
    }
    result = std::uint64_t{memory_.intern({epoch_, 0, line_, agent_, use_})} << 32;
  } else if (use_ != Use::poll) {
    result = history - reads + with_this_read(reads);
  }
  if (ordered) {
    before_ = history;
    after_ = result;
  }
  return result;
}

std::uint32_t SharedMemory::Access::with_this_read(std::uint32_t reads) {
  bool has_superseded = false;
  for (std::uint32_t index = reads; index != 0; index = memory_.records_[index].next) {
    const Record& read = memory_.records_[index];
    if (read.agent != agent_) continue;
    if (read.epoch == epoch_) return reads;
    has_superseded = true;
  }
  std::uint32_t others = reads;
  if (has_superseded) {
    others = 0;
    for (std::uint32_t index = reads; index != 0; index = memory_.records_[index].next) {
      Record read = memory_.records_[index];
      if (read.agent == agent_) continue;
      read.next = others;
      others = memory_.intern(read);
    }
  }
  return memory_.intern({epoch_, others, line_, agent_, use_});
}

void SharedMemory::Access::report(std::uint32_t earlier, std::uint32_t address, const char* lacking) const {
  const Record& record = memory_.records_[earlier];
  fault("race on shared memory at offset {}: {} lies between the {} by {} at line {} and this {} by {}",
        address - memory_.first_, lacking, writes(record.use) ? "write" : "read",
        memory_.agent_names_->at(record.agent), record.line, writes(use_) ? "write" : "read",
        memory_.agent_names_->at(agent_));
}

}  // namespace tilewright::simulator
