// Asynchronous copies. Each is checked when it is issued, and moves its data when it is waited for.
#include <cstring>

#include "tests/simulator/fault.h"
#include "tests/simulator/ptx/cluster.h"
#include "tests/simulator/ptx/decoder.h"
#include "tests/simulator/ptx/tensor_map.h"

namespace tilewright::simulator::ptx {
namespace {

/// `to` gets `valid` bytes, then zeros up to `bytes`.
struct Piece {
  std::byte* to;
  const std::byte* from;
  std::size_t valid;
  std::size_t bytes;

  void move() const {
    if (valid > 0) std::memcpy(to, from, valid);
    std::memset(to + valid, 0, bytes - valid);
  }
};

Action decode_groups(Decoder& decoder, AsyncQueue Warp::* queue) {
  if (decoder.take("commit_group")) return [=](Warp& warp, Mask lanes) { (warp.*queue).commit(lanes); };
  if (!decoder.take("wait_group")) return {};
  decoder.take("read");
  return [=, newest = static_cast<int>(decoder.number(0))](Warp& warp, Mask lanes) {
    (warp.*queue).wait(lanes, newest, warp.clock);
    warp.note_event();
  };
}

Action decode_thread_copy(Decoder& decoder) {
  const bool bypasses_cache = decoder.take_one({"ca", "cg"}) == 1;
  decoder.take_one({"shared", "shared::cta"});
  decoder.take_one({"global"});
  const bool has_policy = decoder.take("L2::cache_hint");
  decoder.take_prefixed("L2::");
  const std::size_t bytes = decoder.number(2);
  if (bytes != 16 && (bypasses_cache || (bytes != 4 && bytes != 8)))
    decoder.reject("it cannot copy that size");
  const bool has_size = decoder.operand_count() > (has_policy ? 4U : 3U);
  // In place of the size, a predicate may say to ignore the source.
  const bool may_ignore = has_size && decoder.operand(3).name.starts_with("%p");
  return [bytes, may_ignore, to = decoder.address(0, Space::shared), from = decoder.address(1, Space::global),
          size = has_size ? decoder.reg(3) : decoder.constant(bytes)](Warp& warp, Mask lanes) {
    SharedMemory::Access access = warp.access(Use::write, warp.copies.agent(), warp.copies.next_epoch());
    std::array<Piece, warp_size> pieces{};
    for_each_lane(lanes, [&](int lane) {
      std::size_t valid = static_cast<std::uint32_t>(warp[size][lane]);
      if (may_ignore) valid = (valid & 1) != 0 ? 0 : bytes;
      if (valid > bytes) fault("the source size is {}, but the copy has only {} bytes", valid, bytes);
      const Bits source = from.of(warp, lane);
      if (valid > 0) check_alignment(source, bytes);
      pieces[lane] = {warp.locate(Space::shared, to.of(warp, lane), bytes, lane, access),
                      valid > 0 ? warp.block.launch.memory.at(source, valid) : nullptr, valid, bytes};
    });
    warp.copies.issue(lanes,
                      [pieces](Mask due) { for_each_lane(due, [&](int lane) { pieces[lane].move(); }); });
  };
}

Action decode_arrival_after_copies(Decoder& decoder) {
  decoder.take_one({"arrive"});
  decoder.take_one({"b64"});
  const int count = decoder.take("noinc") ? 1 : 0;
  return [count, address = decoder.address(0, decoder.take_space())](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      Mbarrier& barrier = warp.block.mbarrier(warp, address.of(warp, lane));
      barrier.add_landing(0, [&warp, lane, last = warp.copies.next_epoch() - 1](Clock& clock) {
        warp.copies.complete(Mask{1} << lane, last, clock);
      });
      // It tells of the copies, and not of the thread's other stores.
      barrier.arrive(count, {});
    });
    warp.note_event();
  };
}

/// The operands that say which box of a tensor goes with which place in shared memory.
struct BoxOperands {
  BoxOperands(Decoder& decoder, std::size_t rank, int tensor_operand)
      : shared(decoder.address(1 - tensor_operand, Space::shared)),
        descriptor(decoder.address(tensor_operand, Space::generic)),
        coordinates(decoder.list(decoder.operand(tensor_operand).items.back())) {
    if (coordinates.size() != rank) decoder.reject("wrong number of coordinates");
  }

  /// Checks the copy and cuts it up. `access` says which way it goes, and in whose shared memory.
  std::vector<Piece> pieces(Warp& warp, int lane, SharedMemory::Access access, bool loads) const {
    TensorMap map;
    const Bits address = descriptor.of(warp, lane);
    std::memcpy(&map, warp.locate(descriptor.space, address, 64, lane, access), 64);
    std::memcpy(reinterpret_cast<std::byte*>(&map) + 64,
                warp.locate(descriptor.space, address + 64, 64, lane, access), sizeof(map) - 64);
    if (map.mark != TensorMap::signature || map.rank != coordinates.size()) {
      fault("the operand is not a tensor map of rank {}", coordinates.size());
    }
    if (address >> 32 != window_of(Space::parameter) >> 32) map.check_addressing();
    Coordinates corner{};
    for (int axis = 0; axis < map.rank; ++axis) {
      corner[axis] = static_cast<std::int32_t>(warp[coordinates[axis]][lane]);
      if (!loads && corner[axis] < 0) fault("a TMA store cannot start at coordinate {}", corner[axis]);
    }
    if (std::int64_t{corner[0]} * map.element_bytes % TensorMap::chunk_bytes != 0) {
      fault("misaligned box: its rows start at element {}, which is not a multiple of 16 bytes", corner[0]);
    }
    const std::uint32_t first = shared.of(warp, lane);
    check_alignment(first, 128);

    std::vector<Piece> all;
    map.for_each_chunk(corner, first, [&](std::uint32_t near, std::uint64_t far, std::size_t valid) {
      std::byte* in_shared = access.touch(near, TensorMap::chunk_bytes);
      std::byte* in_global = valid > 0 ? warp.block.launch.memory.at(far, valid) : nullptr;
      if (loads) all.push_back({in_shared, in_global, valid, TensorMap::chunk_bytes});
      if (!loads && valid > 0) all.push_back({in_global, in_shared, valid, valid});
    });
    return all;
  }

  Address shared;
  Address descriptor;
  std::vector<Register> coordinates;
};

Action decode_tensor_copy(Decoder& decoder) {
  decoder.take_one({"tensor"});
  const std::size_t rank = decoder.take_one({"1d", "2d", "3d", "4d", "5d"}) + 1;
  decoder.take_one({"shared::cta", "shared::cluster"});
  decoder.take_one({"global"});
  decoder.take("tile");
  decoder.take("L2::cache_hint");
  if (decoder.take_one({"bulk_group", "mbarrier::complete_tx::bytes"}) == 0) {
    return [box = BoxOperands(decoder, rank, 0)](Warp& warp, Mask lanes) {
      AsyncQueue& queue = warp.bulk_stores;
      for_each_lane(lanes, [&](int lane) {
        const auto access = warp.access(Use::unit_read, queue.agent(), queue.next_epoch());
        queue.issue(Mask{1} << lane, [pieces = box.pieces(warp, lane, access, false)](Mask) {
          for (const Piece& piece : pieces) piece.move();
        });
      });
    };
  }
  const std::optional<Register> blocks =
      decoder.take("multicast::cluster") ? std::optional(decoder.reg(3)) : std::nullopt;
  return [blocks, box = BoxOperands(decoder, rank, 1), signal = decoder.address(2, Space::shared)](
             Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const auto load_into = [&](Block& block) {
        Mbarrier& barrier = block.mbarrier(warp, signal.of(warp, lane));
        const auto access =
            warp.access(Use::unit_write, barrier.agent(), barrier.phase() + 1).in(block.shared);
        std::vector<Piece> pieces = box.pieces(warp, lane, access, true);
        const std::int64_t bytes = std::ssize(pieces) * TensorMap::chunk_bytes;
        barrier.add_landing(bytes, [pieces = std::move(pieces)](Clock&) {
          for (const Piece& piece : pieces) piece.move();
        });
      };
      if (!blocks) return load_into(warp.block);
      // Each block that the mask names gets the box, and the bytes, at the same offsets.
      for_each_lane(warp[*blocks][lane] & UINT16_MAX,
                    [&](int rank) { load_into(warp.block.cluster.block(rank)); });
    });
    warp.note_event();
  };
}

}  // namespace

Action decode_copy(Decoder& decoder) {
  if (decoder.name() != "cp") return {};
  decoder.take_one({"async"});
  if (decoder.take("bulk")) {
    decoder.require_target(90);
    const Action action = decode_groups(decoder, &Warp::bulk_stores);
    return action ? action : decode_tensor_copy(decoder);
  }
  if (decoder.take("mbarrier")) return decode_arrival_after_copies(decoder);
  if (decoder.take("wait_all")) {
    return [](Warp& warp, Mask lanes) {
      warp.copies.commit(lanes);
      warp.copies.wait(lanes, 0, warp.clock);
    };
  }
  const Action action = decode_groups(decoder, &Warp::copies);
  return action ? action : decode_thread_copy(decoder);
}

}  // namespace tilewright::simulator::ptx
