// Sums across the blocks of a cluster. Each warp sends its registers straight to the same warp of the block
// that owns it. That one has a "full" mbarrier, and the senders a "free" one, on which it arrives only when
// it comes round again: so no arrival is ever sent to a block that may have ended.
#include "compiler/gpu/analysis/shared_memory.h"
#include "compiler/gpu/lowering/lowering.h"

namespace tilewright::compiler::gpu {

Value Lowering::is_owner() {
  const int owners = owner_count(kernel_);
  if (owners == 0) return code_.truth(true);
  return code_.select(is_shared(),
                      code_.equal(code_.urem(threads_.partition.warp, owners), producers_->block_rank()),
                      code_.truth(true));
}

Value Lowering::is_shared() {
  return shares_ ? code_.equal(code_.load(code_.getI32Type(), shares_, 4), 1) : code_.truth(true);
}

void Lowering::start_sums() {
  if (tile::has_any<ShareOp>(kernel_)) code_.store(code_.i32(1), shares_ = variable(), 4);
  kernel_.walk([&](SumPartsOp sum) {
    // The copies of an unrolled sum are the same sum, in later rounds.
    Value& round = rounds_[sum.getOffset().value_or(0)];
    if (round) return;
    round = variable();
    code_.store(code_.i32(0), round, 4);
    code_.when(code_.equal(threads_.partition.warp, 0), [&] {
      producers_->initialise_mbarriers(shared_address(sum.getOffset()), 2 * threads_.partition.warps, 1);
      producers_->publish_mbarriers();
    });
  });
}

void Lowering::lower(SumPartsOp sum) {
  Values own = threads_.held(sum.getSource());
  threads_.bind(sum, code_.branch(
                         is_shared(), ValueRange(own).getTypes(), [&] { return exchange_parts(sum); },
                         [&] { return own; }));
}

Values Lowering::exchange_parts(SumPartsOp sum) {
  const Partition& partition = threads_.partition;
  const ReceiveBuffer buffer(sum);
  const int parts = cluster_size(kernel_);
  const int owners = owner_count(kernel_);
  const Value counter = rounds_.at(sum.getOffset().value_or(0));
  const Value round = code_.load(code_.getI32Type(), counter, 4);
  code_.store(code_.add(round, 1), counter, 4);
  // A ring is free for the parts only once all the block's warps have read it.
  const bool is_in_ring = sum.getSpentOffset().has_value();
  if (is_in_ring) target_->barrier(partition.index + 1, partition.warps * lanes_, /*wait=*/true);
  const Value was_in_use = is_in_ring ? code_.truth(true) : code_.below(code_.i32(0), round);
  const Value free_parity = is_in_ring ? code_.i32(0) : code_.bit_and(code_.sub(round, 1), 1);

  const Value rank = producers_->block_rank();
  const Value base = shared_address(sum.getOffset());
  const Value full = code_.add(base, code_.mul(partition.warp, mbarrier_bytes));
  const Value free = code_.add(full, partition.warps * mbarrier_bytes);
  const Value data = code_.add(
      code_.add(is_in_ring ? shared_address(sum.getSpentOffset()) : code_.add(base, buffer.mbarriers),
                code_.mul(partition.lane, ReceiveBuffer::packet)),
      code_.mul(code_.udiv(partition.warp, owners), (parts - 1) * buffer.part));
  Values own = threads_.held(sum.getSource());
  const Type element = own.front().getType();
  constexpr std::size_t words = ReceiveBuffer::packet / 4;
  const auto place_of = [&](std::size_t index) { return static_cast<int64_t>(index) * 4 * lanes_; };

  const auto send = [&] {
    code_.when(was_in_use, [&] { producers_->wait_for_mbarrier(free, free_parity); });
    const Value owner = code_.urem(partition.warp, owners);
    const Value part = code_.sub(rank, code_.zero_extend(code_.below(owner, rank), 32));
    const Value to = producers_->in_block(code_.add(data, code_.mul(part, buffer.part)), owner);
    const Value mbarrier = producers_->in_block(full, owner);
    for (std::size_t first = 0; first < own.size(); first += words) {
      Values packet(ArrayRef(own).drop_front(first).take_front(words));
      packet.resize(words, own.back());
      producers_->send({to, place_of(first)}, pack(code_, packet), mbarrier);
    }
    return own;
  };

  // The owner's part takes its turn among the others, so that the order is the same in every block.
  const auto receive = [&] {
    producers_->arrive(full, code_.i32((parts - 1) * buffer.part));
    code_.when(was_in_use, [&] {
      target_->warp_barrier();
      const Value is_sender =
          code_.bit_xor(code_.equal(partition.lane, rank), code_.below(partition.lane, parts));
      producers_->arrive_in_blocks(free, is_sender);
    });
    producers_->wait_for_mbarrier(full, code_.bit_and(round, 1));
    Values total(own.size(), element.isFloat() ? code_.real(element, -0.0) : code_.i32(0));
    // A packet at a time, so that a thread never holds two whole tiles.
    for (std::size_t first = 0; first < own.size(); first += words) {
      const auto sums = MutableArrayRef(total).drop_front(first).take_front(words);
      for (int part = 0; part < parts; ++part) {
        // Two parts give the same bits in either order.
        const Value is_own_turn = parts == 2 ? code_.truth(part == 0) : code_.equal(rank, part);
        for (const auto [running, value] : llvm::zip(sums, llvm::drop_begin(own, first)))
          running = code_.select(is_own_turn, code_.sum(running, value), running);
        if (part + 1 == parts) break;
        const SharedAddress from{data, (part * buffer.part) + place_of(first)};
        const Values values =
            unpack(code_, load_packet(code_, from.pointer(code_), ReceiveBuffer::packet), element);
        for (const auto [running, value] : llvm::zip(sums, values)) running = code_.sum(running, value);
      }
    }
    return total;
  };
  return code_.branch(is_owner(), ValueRange(own).getTypes(), receive, send);
}

}  // namespace tilewright::compiler::gpu
