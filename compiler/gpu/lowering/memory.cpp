#include "compiler/gpu/lowering/lowering.h"

namespace tilewright::compiler::gpu {
namespace {

/// How many elements of a tile one access of a buffer can move.
int64_t shared_run(const Placement& placement, BufferType type, std::optional<ArrayRef<int64_t>> corner) {
  const int minor = type.getMinor();
  const int64_t run = std::min(placement.layout().thread_run(minor),
                               int64_t{type.getChunk()} / tile::element_bytes(placement.tile()));
  return std::gcd(std::gcd(run, corner ? (*corner)[minor] : 0),
                  std::gcd(placement.tile().getDimSize(minor), type.getArray().getDimSize(minor)));
}

int64_t widest_run(AccessAttr access, const Placement& placement) {
  return std::min<int64_t>(access.getVector(), placement.layout().thread_run(access.getMinor()));
}

Position from_corner(Position position, std::optional<ArrayRef<int64_t>> corner) {
  for (const auto [along, start] : llvm::zip(position, corner.value_or(ArrayRef<int64_t>()))) along += start;
  return position;
}

}  // namespace

bool is_read_by_hardware(AllocOp alloc) {
  const auto reads = [](Operation* user) { return isa<MmaOp, CopyOutOp>(user); };
  return llvm::any_of(alloc->getUsers(), [&](Operation* user) {
    return reads(user) || (isa<SlotOp>(user) && llvm::any_of(user->getUsers(), reads));
  });
}

/// Where an edge or a mask could cut a run, or it may not be one, a thread for which that is so takes
/// narrower ones.
Values Lowering::by_widest_runs(const tile::Elements& elements, AccessAttr kind, const Placement& placement,
                                TypeRange results, function_ref<Values(GlobalPlacement&, int64_t)> access) {
  const int minor = kind.getMinor();
  const int64_t wide = widest_run(kind, placement);
  GlobalPlacement memory(threads_, &placement, elements);
  if (wide <= kind.getWhole()) return access(memory, wide);
  GlobalPlacement tested = memory;
  const Value clear =
      kind.getChecked() ? tested.has_wide_runs(minor, wide) : tested.has_whole_runs(minor, wide);
  return code_.branch(
      clear, results, [&] { return access(memory, wide); },
      [&] {
        if (kind.getChecked())
          tested.follow_runs(minor, wide, [&](Value offset) { return target_->hide(offset); });
        return access(tested, kind.getWhole());
      });
}

NearAccesses* Lowering::near_accesses_for(const GlobalPlacement& memory) {
  return memory.is_near() ? target_->near_accesses() : nullptr;
}

void Lowering::lower(tile::LoadOp load) {
  const Type element = getElementTypeOrSelf(load.getType());
  const Value fill = load.getFill() ? threads_.scalar(load.getFill()) : code_.integer(held_type(element), 0);
  const auto fetch = [&](GlobalPlacement& memory, int index, std::size_t length) {
    if (NearAccesses* near = near_accesses_for(memory)) {
      const NearAddress address = memory.near_address(index);
      const Value inside = memory.is_inside(index);
      return unpack(code_, near->load_near(address, inside, pack(code_, Values(length, fill))), element);
    }
    const Value pointer = memory.pointer(index);
    const Value inside = memory.is_inside(index);
    return unpack(code_, target_->load_global(pointer, inside, pack(code_, Values(length, fill))), element);
  };
  if (!tile::is_tile(load)) {
    GlobalPlacement memory(threads_, nullptr, load.elements());
    threads_.bind(load, fetch(memory, 0, 1));
    return;
  }
  const Placement placement(threads_, tile::tile_type(load));
  const AccessAttr access = access_of(load);
  const Registers& registers = placement.registers();
  const auto wide_runs = registers.runs(access.getMinor(), widest_run(access, placement));
  // Packets leave the branch whole, since unpacking them there would wait for the load.
  const auto packets_of = [&](const Values& values) {
    Values words;
    for (const auto& run : wide_runs) words.append(pack(code_, gather(values, run)));
    return words;
  };
  const auto by_runs = [&](GlobalPlacement& memory, int64_t length) {
    Values values(registers.count());
    for (const auto& run : registers.runs(access.getMinor(), length))
      scatter(fetch(memory, run.front(), run.size()), run, values);
    return values;
  };
  if (widest_run(access, placement) <= access.getWhole()) {
    GlobalPlacement memory(threads_, &placement, load.elements());
    return threads_.bind(load, by_runs(memory, widest_run(access, placement)));
  }
  Values values(registers.count(), fill);
  const Values blank = packets_of(values);
  const Values words = by_widest_runs(
      load.elements(), access, placement, ValueRange(blank).getTypes(),
      [&](GlobalPlacement& memory, int64_t length) { return packets_of(by_runs(memory, length)); });
  const std::size_t each = words.size() / wide_runs.size();
  for (const auto [index, run] : llvm::enumerate(wide_runs))
    scatter(unpack(code_, ValueRange(words).slice(index * each, each), element), run, values);
  threads_.bind(load, values);
}

void Lowering::lower(tile::StoreOp store) {
  const Values values = threads_.held(store.getValue());
  const auto put = [&](GlobalPlacement& memory, ArrayRef<int> run, Value is_writer) {
    NearAccesses* near = near_accesses_for(memory);
    const Value pointer = near != nullptr ? Value() : memory.pointer(run.front());
    const Value condition = code_.bit_and(memory.is_inside(run.front()), is_writer);
    const Values packet = pack(code_, gather(values, run));
    if (near != nullptr) {
      near->store_near(memory.near_address(run.front()), condition, packet);
    } else {
      target_->store_global(pointer, condition, packet);
    }
  };
  if (!tile::is_tile(store.getValue())) {
    GlobalPlacement memory(threads_, nullptr, store.elements());
    put(memory, {0}, code_.equal(code_.bit_or(threads_.partition.lane, threads_.partition.warp), 0));
    return;
  }
  const Placement placement(threads_, tile::tile_type(store.getValue()));
  by_widest_runs(store.elements(), access_of(store), placement, {},
                 [&](GlobalPlacement& memory, int64_t length) {
                   for (const auto& run : placement.registers().runs(access_of(store).getMinor(), length)) {
                     put(memory, run, placement.is_first_copy());
                   }
                   return Values();
                 });
}

void Lowering::lower(tile::AtomicOp atomic) {
  const AtomicSupport support = target_->atomic_support();
  const Placement placement(threads_, atomic.getType());
  GlobalPlacement memory(threads_, &placement, atomic.elements());
  fence_for(code_, support, atomic, /*before=*/true);
  Values olds;
  for (int index = 0; index < placement.registers().count(); ++index) {
    const Value pointer = memory.pointer(index);
    const Value value = threads_.held(atomic.getValue())[index];
    const Value expected = atomic.getExpected() ? threads_.held(atomic.getExpected())[index] : Value();
    olds.append(code_.branch(
        code_.bit_and(memory.is_inside(index), placement.is_first_copy()), value.getType(),
        [&] { return Values{update_atomically(code_, support, atomic, pointer, value, expected)}; },
        [&] { return Values{code_.integer(value.getType(), 0)}; }));
  }
  fence_for(code_, support, atomic, /*before=*/false);
  threads_.bind(atomic, olds);
}

void Lowering::lower(ReadOp read) {
  const RankedTensorType tile = read.getType();
  BufferType type = read.getBuffer().getType();
  if (!llvm::all_of_zip(tile.getShape(), type.getArray().getShape(), std::less_equal<>())) {
    type = BufferType::plain(tile, static_cast<int>(tile.getRank()) - 1);
  }
  const Value buffer = threads_.scalar(read.getBuffer());
  const Placement placement(threads_, tile);
  SharedPlacement shared(code_, placement, type, buffer);
  Values values(placement.registers().count());
  for (const auto& run :
       placement.registers().runs(type.getMinor(), shared_run(placement, type, read.getCorner()))) {
    SharedAddress address =
        shared.at(from_corner(placement.registers().position(run.front()), read.getCorner()));
    // Padding may lie past the buffer. Any value will do for it, so it reads the buffer's first.
    address.base =
        code_.select(placement.is_real(run.front()), address.base, code_.sub(buffer, address.offset));
    const Values packet =
        load_packet(code_, address.pointer(code_), std::ssize(run) * tile::element_bytes(tile));
    scatter(unpack(code_, packet, tile.getElementType()), run, values);
  }
  threads_.bind(read, values);
}

void Lowering::lower(WriteOp write) {
  const BufferType type = write.getBuffer().getType();
  const Value buffer = threads_.scalar(write.getBuffer());
  const Values values = threads_.held(write.getSource());
  if (write.getCorner() || !target_->write_matrices(values, write.getSource().getType(), type, buffer)) {
    const Placement placement(threads_, write.getSource().getType());
    SharedPlacement shared(code_, placement, type, buffer);
    code_.when(placement.is_first_copy(), [&] {
      for (const auto& run :
           placement.registers().runs(type.getMinor(), shared_run(placement, type, write.getCorner()))) {
        const Value pointer =
            shared.at(from_corner(placement.registers().position(run.front()), write.getCorner()))
                .pointer(code_);
        code_.when(placement.is_real(run.front()),
                   [&] { store_packet(code_, pointer, pack(code_, gather(values, run))); });
      }
    });
  }
  if (is_read_by_hardware(allocation_of(write.getBuffer()))) target_->publish_shared_memory();
}

void Lowering::copy_by_threads(CopyInOp copy) {
  const AccessAttr access = copy.getAccess();
  const int element = tile::element_bytes(copy.getTile());
  const int bytes = access.getVector() * element;
  const bool has_short_lines =
      cast<RankedTensorType>(copy.getTile()).getDimSize(access.getMinor()) == access.getVector();
  const Placement placement(threads_, cast<RankedTensorType>(copy.getTile()));
  const auto copy_runs = [&](GlobalPlacement& memory, int64_t length) {
    SharedPlacement shared(code_, placement, copy.getBuffer().getType(), threads_.scalar(copy.getBuffer()));
    for (const auto& run : placement.registers().runs(access.getMinor(), access.getVector())) {
      const int first = run.front();
      Value valid = memory.is_inside(first);
      if (access.getWhole() < access.getVector() && !access.getChecked()) {
        const Value room = code_.clamp(memory.room_after(first, access.getMinor()), 0, access.getVector());
        valid = code_.select(valid, code_.mul(code_.resize(room, 32), element), 0);
      }
      const Value from = memory.pointer(first);
      const SharedAddress to = shared.at(placement.registers().position(first));
      code_.when(placement.is_real(first), [&] {
        if (length == access.getVector()) return producers_->copy_in(to, from, bytes, valid, has_short_lines);
        // The run failed its check, so the thread moves its elements one by one.
        const Type type = getElementTypeOrSelf(copy.getTile());
        const Values zero = pack(code_, code_.integer(held_type(type), 0));
        Values elements;
        for (const int index : run)
          elements.append(unpack(
              code_, target_->load_global(memory.pointer(index), memory.is_inside(index), zero), type));
        store_packet(code_, to.pointer(code_), pack(code_, elements));
      });
    }
    return Values();
  };
  code_.when(placement.is_first_copy(), [&] {
    if (access.getChecked()) {
      by_widest_runs(copy.elements(), access, placement, {}, copy_runs);
    } else {
      GlobalPlacement memory(threads_, &placement, copy.elements());
      copy_runs(memory, access.getVector());
    }
  });
}

}  // namespace tilewright::compiler::gpu
