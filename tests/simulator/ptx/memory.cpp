// Loads, stores, atomics and fences.
#include <cmath>
#include <cstring>

#include "tests/simulator/ptx/decoder.h"

namespace tilewright::simulator::ptx {
namespace {

Bits read(const std::byte* data, int bytes) {
  Bits value = 0;
  if (bytes == 4) {
    std::memcpy(&value, data, 4);
  } else {
    for (int i = 0; i < bytes; ++i) value |= static_cast<Bits>(data[i]) << (8 * i);
  }
  return value;
}

void take_cache_hints(Decoder& decoder) {
  decoder.take("nc");
  decoder.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  while (!decoder.take_prefixed("L1::").empty() || !decoder.take_prefixed("L2::").empty()) {
  }
}

std::size_t take_vector_length(Decoder& decoder) {
  return std::size_t{1} << (decoder.take_any({"v2", "v4", "v8"}) + 1);
}

/// What a load and a store have in common.
struct Transfer {
  Transfer(Decoder& decoder, int data_operand)
      : synchronises(decoder.take_ordering()),
        address(decoder.address(1 - data_operand, decoder.take_space())),
        registers(decoder.list(data_operand, take_vector_length(decoder))),
        type(decoder.take_type()),
        element_bytes(type.bits * type.count / 8),
        bytes(element_bytes * registers.size()) {
    take_cache_hints(decoder);
    if (bytes > 16) decoder.require_target(100);
    if (bytes > 32) decoder.reject("the vector is too long");
  }

  bool synchronises;
  Address address;
  std::vector<Register> registers;
  Type type;
  int element_bytes;
  std::size_t bytes;
};

Action decode_load(Decoder& decoder) {
  return [load = Transfer(decoder, 0)](Warp& warp, Mask lanes) {
    SharedMemory::Access access = warp.access(load.synchronises ? Use::poll : Use::read);
    const Bits sign = load.type.sign();
    for_each_lane(lanes, [&](int lane) {
      const std::byte* data =
          warp.locate(load.address.space, load.address.of(warp, lane), load.bytes, lane, access);
      for (const Register reg : load.registers) {
        warp[reg][lane] = (read(data, load.element_bytes) ^ sign) - sign;
        data += load.element_bytes;
      }
    });
    if (load.synchronises) warp.yield();
  };
}

Action decode_store(Decoder& decoder) {
  return [store = Transfer(decoder, 1)](Warp& warp, Mask lanes) {
    SharedMemory::Access access = warp.access(store.synchronises ? Use::atomic : Use::write);
    for_each_lane(lanes, [&](int lane) {
      std::array<std::byte, 32 + sizeof(Bits)> packet;
      for (std::size_t i = 0; i < store.registers.size(); ++i) {
        std::memcpy(&packet[i * store.element_bytes], &warp[store.registers[i]][lane], sizeof(Bits));
      }
      const Bits address = store.address.of(warp, lane);
      std::memcpy(warp.locate(store.address.space, address, store.bytes, lane, access, packet.data()),
                  packet.data(), store.bytes);
    });
    warp.note_event();
  };
}

enum class Update : std::uint8_t {
  add,
  min,
  max,
  bit_and,
  bit_or,
  bit_xor,
  exchange,
  compare,
  increment,
  decrement
};

Bits updated_floats(Update update, const Type& type, bool flushes, Bits old, Bits operand) {
  const auto flushed = [&](double value) {
    return flushes && std::abs(value) < type.format->smallest_normal() ? std::copysign(0.0, value) : value;
  };
  Bits result = 0;
  for (int shift = 0; shift < type.bits * type.count; shift += type.bits) {
    const double a = flushed(type.to_real(old >> shift));
    const double b = flushed(type.to_real(operand >> shift));
    const double extreme = update == Update::min ? std::fmin(a, b) : std::fmax(a, b);
    result |= type.from_real(flushed(update == Update::add ? a + b : extreme)) << shift;
  }
  return result;
}

Bits updated_integer(Update update, const Type& type, Bits old, Bits operand, Bits replacement) {
  switch (update) {
    case Update::add:
      return old + operand;
    case Update::min:
      return type.key(operand) < type.key(old) ? operand : old;
    case Update::max:
      return type.key(operand) > type.key(old) ? operand : old;
    case Update::bit_and:
      return old & operand;
    case Update::bit_or:
      return old | operand;
    case Update::bit_xor:
      return old ^ operand;
    case Update::exchange:
      return operand;
    case Update::compare:
      return type.key(old) == type.key(operand) ? replacement : old;
    case Update::increment:
      return type.key(old) >= type.key(operand) ? 0 : old + 1;
    case Update::decrement:
      break;
  }
  return old == 0 || type.key(old) > type.key(operand) ? operand : old - 1;
}

Action decode_atomic(Decoder& decoder) {
  decoder.take_ordering();
  decoder.take("noftz");
  take_cache_hints(decoder);
  const auto update = static_cast<Update>(
      decoder.take_one({"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"}));
  const std::size_t length = take_vector_length(decoder);
  const Type type = decoder.take_type();
  if (length > 1 || type.format == &bf16_format) decoder.require_target(90);
  if (type.is_float && update != Update::add && (length == 1 || type.bits != 16 || update > Update::max)) {
    decoder.reject("there is no such atomic on this type");
  }
  const bool returns = decoder.name() == "atom";
  const int first = returns ? 1 : 0;
  const Address address = decoder.address(first, decoder.take_space());
  const std::vector<Register> results =
      returns ? decoder.list(0, length) : std::vector(length, decoder.sink());
  const std::vector<Register> operands = decoder.list(first + 1, length);
  const Register replacement = update == Update::compare ? decoder.reg(3) : operands[0];
  const bool flushes = type.format == &f32_format && address.space != Space::shared;
  const int bytes = type.bits * type.count / 8;
  return [=](Warp& warp, Mask lanes) {
    SharedMemory::Access access = warp.access(Use::atomic);
    bool changed = false;
    for_each_lane(lanes, [&](int lane) {
      std::byte* data = warp.locate(address.space, address.of(warp, lane), bytes * length, lane, access);
      for (std::size_t i = 0; i < length; ++i, data += bytes) {
        const Bits old = read(data, bytes);
        const Bits operand = warp[operands[i]][lane];
        const Bits value = type.is_float
                               ? updated_floats(update, type, flushes, old, operand)
                               : updated_integer(update, type, old, operand, warp[replacement][lane]);
        std::memcpy(data, &value, bytes);
        changed |= read(data, bytes) != old;
        warp[results[i]][lane] = old;
      }
    });
    if (changed) warp.note_event();
    if (returns) warp.yield();
  };
}

Action decode_fence(Decoder& decoder) {
  const bool is_narrow = decoder.take("cta");
  decoder.take_ordering();
  decoder.take("gl");
  if (decoder.take("mbarrier_init")) decoder.require_target(90);
  if (!decoder.take("proxy")) {
    if (is_narrow) return no_effect();
    return [](Warp& warp, Mask) {
      warp.fenced = warp.clock;
      warp.start_epoch();
    };
  }
  decoder.require_target(90);
  if (decoder.take_one({"async", "tensormap::generic"}) == 1) return no_effect();
  if (decoder.take_space() == Space::global) return no_effect();
  return [](Warp& warp, Mask) {
    warp.clock.publish();
    warp.start_epoch();
  };
}

}  // namespace

Action decode_memory(Decoder& decoder) {
  const std::string_view name = decoder.name();
  if (name == "ld" || name == "ldu") return decode_load(decoder);
  if (name == "st") return decode_store(decoder);
  if (name == "atom" || name == "red") return decode_atomic(decoder);
  if (name == "fence" || name == "membar") return decode_fence(decoder);
  if (name != "prefetch") return {};
  decoder.take_space();
  decoder.take_one({"tensormap", "L1", "L2", "L2::evict_last", "L2::evict_normal"});
  return no_effect();
}

}  // namespace tilewright::simulator::ptx
