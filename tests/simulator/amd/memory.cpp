// Addresses, loads, stores, atomics and fences.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "tests/simulator/amd/banks.h"
#include "tests/simulator/amd/decoder.h"
#include "tests/simulator/fault.h"

namespace tilewright::simulator::amd {
namespace {

constexpr int max_access_bytes = 256;
using Bytes = std::array<std::byte, max_access_bytes + sizeof(Bits)>;

/// What a load, a store or an atomic moves for each lane.
struct Transfer {
  Type type;
  Space space;
  int alignment;

  /// LLVM chooses instructions by the alignment that the IR promises, so that is what must hold.
  std::byte* locate(Wave& wave, Bits address, int lane, SharedMemory::Access& access,
                    const std::byte* stored = nullptr) const {
    if ((address & (alignment - 1)) != 0)
      fault("misaligned address: {:#x} is not a multiple of {}", address, alignment);
    return wave.locate(space, address, type.bytes(), lane, access, stored);
  }

  /// `bytes` must be readable for 8 bytes from each element.
  void unpack(Wave& wave, int lane, const Bytes& bytes) const {
    for (int index = 0; index < type.count; ++index) {
      Bits element = 0;
      std::memcpy(&element, &bytes[index * type.element_bytes()], sizeof(element));
      wave.out(index)[lane] = element & low_bits(type.bits);
    }
  }

  /// From the operands that start at `first`.
  void pack(const Wave& wave, int first, int lane, Bytes& bytes) const {
    for (int index = 0; index < type.count; ++index)
      std::memcpy(&bytes[index * type.element_bytes()], &wave.in(first + index)[lane], sizeof(Bits));
  }

  /// The address is the first operand.
  void count_conflicts(Wave& wave, bool writes) const {
    BankConflicts* counts = wave.group.launch.bank_conflicts;
    if (counts == nullptr || space != Space::shared) return;
    Row addresses = wave.in(0);
    for (int left = type.bytes(); left > 0;) {
      const int bytes = std::min({static_cast<int>(std::bit_floor<unsigned>(left)), alignment, 16});
      const int lost = lost_cycles(wave.code.generation, writes, bytes, addresses, wave.lanes());
      ++counts->accesses;
      (writes ? counts->write_cycles : counts->read_cycles) += lost;
      if (lost > 0) counts->by_instruction[wave.text()] += lost;
      for (Bits& address : addresses) address += bytes;
      left -= bytes;
    }
  }
};

Transfer transfer_of(Decoder& decoder, const Type& type, Space space, int alignment) {
  if (type.bytes() > max_access_bytes || (type.bits % 8 != 0 && type.count > 1))
    decoder.line().refuse("this type cannot be in memory");
  return {type, space, alignment};
}

Registers joined(std::initializer_list<const Value*> values) {
  Registers all;
  for (const Value* value : values) all.insert(all.end(), value->registers.begin(), value->registers.end());
  return all;
}

Registers load(Decoder& decoder) {
  Line& line = decoder.line();
  const Type type = line.type();
  const Value pointer = decoder.operand();
  const Transfer transfer = transfer_of(decoder, type, pointer.type.space, line.alignment());
  const bool polls = line.has("atomic") || line.has("volatile");
  return decoder.emit(pointer.registers, type.count,
                      [=, use = line.has("atomic") ? Use::poll : Use::read](Wave& wave) {
                        SharedMemory::Access access = wave.access(use);
                        Bytes bytes{};
                        for_each_lane(wave.lanes(), [&](int lane) {
                          std::memcpy(bytes.data(), transfer.locate(wave, wave.in(0)[lane], lane, access),
                                      transfer.type.bytes());
                          transfer.unpack(wave, lane, bytes);
                        });
                        transfer.count_conflicts(wave, false);
                        if (polls) wave.yield();
                      });
}

Registers store(Decoder& decoder) {
  const Value value = decoder.operand(), pointer = decoder.operand();
  const Transfer transfer = transfer_of(decoder, value.type, pointer.type.space, decoder.line().alignment());
  const Use use = decoder.line().has("atomic") ? Use::atomic : Use::write;
  return decoder.emit(joined({&pointer, &value}), 0, [=](Wave& wave) {
    SharedMemory::Access access = wave.access(use);
    Bytes bytes;
    for_each_lane(wave.lanes(), [&](int lane) {
      transfer.pack(wave, 1, lane, bytes);
      std::memcpy(transfer.locate(wave, wave.in(0)[lane], lane, access, bytes.data()), bytes.data(),
                  transfer.type.bytes());
    });
    transfer.count_conflicts(wave, true);
    ++wave.group.launch.events;
  });
}

using Update = Bits (*)(const Type& type, Bits old, Bits operand);

Update update_named(Line& line) {
  static const std::map<std::string_view, Update> updates = {
      {"xchg", [](const Type&, Bits, Bits b) { return b; }},
      {"add", [](const Type&, Bits a, Bits b) { return a + b; }},
      {"sub", [](const Type&, Bits a, Bits b) { return a - b; }},
      {"and", [](const Type&, Bits a, Bits b) { return a & b; }},
      {"or", [](const Type&, Bits a, Bits b) { return a | b; }},
      {"xor", [](const Type&, Bits a, Bits b) { return a ^ b; }},
      {"umin", [](const Type&, Bits a, Bits b) { return std::min(a, b); }},
      {"umax", [](const Type&, Bits a, Bits b) { return std::max(a, b); }},
      {"min", [](const Type& t, Bits a,
                 Bits b) { return sign_extended(a, t.bits) < sign_extended(b, t.bits) ? a : b; }},
      {"max", [](const Type& t, Bits a,
                 Bits b) { return sign_extended(a, t.bits) > sign_extended(b, t.bits) ? a : b; }},
      {"fadd", [](const Type& t, Bits a, Bits b) { return t.encode(t.decode(a) + t.decode(b)); }},
      {"fsub", [](const Type& t, Bits a, Bits b) { return t.encode(t.decode(a) - t.decode(b)); }},
      {"fmin", [](const Type& t, Bits a, Bits b) { return t.encode(std::fmin(t.decode(a), t.decode(b))); }},
      {"fmax", [](const Type& t, Bits a, Bits b) { return t.encode(std::fmax(t.decode(a), t.decode(b))); }},
  };
  line.accept("volatile");
  const auto found = updates.find(line.take());
  if (found == updates.end()) line.refuse("the atomic operation is not known");
  return found->second;
}

/// Without `update` it is a `cmpxchg`, whose second result says whether it stored.
Registers atomic(Decoder& decoder, Update update) {
  const Value pointer = decoder.operand(), value = decoder.operand();
  const Value replacement = update == nullptr ? decoder.operand() : Value{};
  const Transfer transfer = transfer_of(decoder, value.type, pointer.type.space, value.type.bytes());
  const int results = update == nullptr ? 2 : value.type.count;
  return decoder.emit(joined({&pointer, &value, &replacement}), results, [=](Wave& wave) {
    SharedMemory::Access access = wave.access(Use::atomic);
    const Type& type = transfer.type;
    for_each_lane(wave.lanes(), [&](int lane) {
      std::byte* place = transfer.locate(wave, wave.in(0)[lane], lane, access);
      for (int index = 0; index < type.count; ++index, place += type.element_bytes()) {
        Bits old = 0;
        std::memcpy(&old, place, type.element_bytes());
        const Bits operand = wave.in(1 + index)[lane];
        Bits updated = old;
        if (update != nullptr) {
          updated = update(type, old, operand);
        } else {
          wave.out(1)[lane] = old == operand ? 1 : 0;
          if (old == operand) updated = wave.in(2)[lane];
        }
        std::memcpy(place, &updated, type.element_bytes());
        wave.out(index)[lane] = old;
        if (updated != old) ++wave.group.launch.events;
      }
    });
    wave.yield();
  });
}

Registers fence(Decoder& decoder) {
  const Line& line = decoder.line();
  for (const char* narrow : {R"("wavefront")", R"("wavefront-one-as")", R"("singlethread")"}) {
    if (line.has(narrow)) return {};
  }
  return decoder.emit({}, 0, [acquires = !line.has("release"), releases = !line.has("acquire")](Wave& wave) {
    if (acquires) wave.acquire();
    if (releases) wave.release();
  });
}

Registers element_address(Decoder& decoder) {
  Line& line = decoder.line();
  const Type element = line.type();
  Value address = decoder.operand();
  // A second index goes into an array of scalars.
  for (Bits step = element.bytes(), depth = 0; line.at_scalar_type() || line.peek() == "<"; ++depth) {
    if (depth == 2) line.refuse("there may be at most two indices");
    const Value index = decoder.operand();
    address.registers = decoder.map(
        [step, bits = index.type.bits, mask = low_bits(address.type.bits)](Bits base, Bits offset) {
          return (base + (sign_extended(offset, bits) * step)) & mask;
        },
        address, index);
    step = element.element_bytes();
  }
  return address.registers;
}

/// A raw buffer's resource is kept as its address and its size.
Registers make_resource(Decoder& decoder, const Call& call) {
  if (decoder.immediate(call[1]) != 0) decoder.line().refuse("a buffer must have no stride");
  constexpr Bits data_format = Bits{0xf} << 15;
  constexpr Bits adds_thread_id = Bits{1} << 23;
  const Bits flags = decoder.immediate(call[3]);
  if ((flags & data_format) == 0 || (flags & adds_thread_id) != 0)
    decoder.line().refuse("a buffer must have a data format, and must not add the thread's id");
  return {decoder.map([](Bits address) { return address & low_bits(48); }, call[0])[0],
          decoder.map([](Bits size) { return size & low_bits(32); }, call[2])[0]};
}

/// Each word is checked by itself. Beyond the buffer's size, loads give zero and stores are dropped.
Registers access_buffer(Decoder& decoder, const Call& call, bool writes) {
  const Value data = writes ? call[0] : Value{call.result};
  const Transfer transfer = transfer_of(decoder, data.type, Space::global, 1);
  const int first = writes ? 1 : 0;
  const Registers in = joined({&call[first], &call[first + 1], &call[first + 2], &data});
  return decoder.emit(in, writes ? 0 : data.type.count, [=](Wave& wave) {
    const int total = transfer.type.bytes();
    const int word = std::min(total, 4);
    Bytes bytes{};
    for_each_lane(wave.lanes(), [&](int lane) {
      const Bits size = wave.in(1)[lane], scalar_offset = wave.in(3)[lane];
      if (writes) transfer.pack(wave, 4, lane, bytes);
      for (int at = 0; at < total; at += word) {
        const Bits offset = wave.in(2)[lane] + at;
        if (offset >= size) {
          std::memset(&bytes[at], 0, word);
          continue;
        }
        // AMD's manuals differ on both cases, so a kernel must depend on neither.
        if (offset + scalar_offset + word > size)
          fault(
              "a word at offset {} + {} is partly in a buffer of {} bytes, or out of it only by the scalar "
              "offset",
              offset, scalar_offset, size);
        const Bits address = wave.in(0)[lane] + offset + scalar_offset;
        if (address % word != 0) fault("misaligned address: {:#x} is not a multiple of {}", address, word);
        std::byte* place = wave.group.launch.memory.at(address, word);
        std::memcpy(writes ? place : &bytes[at], writes ? &bytes[at] : place, word);
      }
      if (!writes) transfer.unpack(wave, lane, bytes);
    });
    if (writes) ++wave.group.launch.events;
  });
}

/// LLVM makes these of neighbouring stores.
Registers fill_or_copy(Decoder& decoder, const Call& call) {
  return decoder.emit(
      joined({&call[0], &call[1], &call[2]}), 0,
      [fills = call.is("memset"), to = call[0].type.space, from = call[1].type.space](Wave& wave) {
        SharedMemory::Access reading = wave.access(Use::read), writing = wave.access(Use::write);
        for_each_lane(wave.lanes(), [&](int lane) {
          std::vector<std::byte> bytes(wave.in(2)[lane], static_cast<std::byte>(wave.in(1)[lane]));
          if (bytes.empty()) return;
          if (!fills)
            std::copy_n(wave.locate(from, wave.in(1)[lane], bytes.size(), lane, reading), bytes.size(),
                        bytes.data());
          std::ranges::copy(bytes,
                            wave.locate(to, wave.in(0)[lane], bytes.size(), lane, writing, bytes.data()));
        });
        ++wave.group.launch.events;
      });
}

}  // namespace

std::optional<Registers> memory_instruction(Decoder& decoder, std::string_view opcode) {
  if (opcode == "getelementptr") return element_address(decoder);
  if (opcode == "load") return load(decoder);
  if (opcode == "store") return store(decoder);
  if (opcode == "atomicrmw") return atomic(decoder, update_named(decoder.line()));
  if (opcode == "cmpxchg") return atomic(decoder, nullptr);
  if (opcode == "fence") return fence(decoder);
  if (opcode == "addrspacecast") {
    const Value from = decoder.operand();
    return decoder.map([window = window_of(from.type.space), mask = low_bits(decoder.line().type().bits)](
                           Bits address) { return (address | window) & mask; },
                       from);
  }
  if (opcode != "alloca") return std::nullopt;
  const std::size_t offset = decoder.code.private_bytes;
  decoder.code.private_bytes += (decoder.line().type().bytes() + 15) / 16 * 16;
  if (decoder.line().at_scalar_type()) decoder.line().refuse("an alloca must be of one value");
  return decoder.constant(offset).registers;
}

std::optional<Registers> memory_intrinsic(Decoder& decoder, const Call& call) {
  if (call.is("amdgcn.make.buffer.rsrc")) return make_resource(decoder, call);
  if (call.is("amdgcn.raw.ptr.buffer.load") && call.result.count > 0)
    return access_buffer(decoder, call, false);
  if (call.is("amdgcn.raw.ptr.buffer.store")) return access_buffer(decoder, call, true);
  if (call.is("memset") || call.is("memcpy") || call.is("memmove")) return fill_or_copy(decoder, call);
  return std::nullopt;
}

}  // namespace tilewright::simulator::amd
