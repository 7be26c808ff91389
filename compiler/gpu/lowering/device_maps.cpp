// Tensor maps that the device makes. TMA reads a map from global memory, so the kernel has a pool of them,
// and a block locks one entry for as long as it runs. A launch thus needs no scratch, on any stream or in any
// graph.
#include "compiler/gpu/lowering/lowering.h"

namespace tilewright::compiler::gpu {
namespace {

constexpr unsigned global_address_space = 1;
constexpr int64_t map_bytes = 128;
/// The pool has an entry for every block that so many multiprocessors can hold, so none waits for one.
constexpr int64_t most_processors = 256;

Value zeroed_global(Code& code, LLVM::LLVMFuncOp function, StringRef suffix, int64_t bytes) {
  OpBuilder outside(function);
  const auto type = LLVM::LLVMArrayType::get(code.getI8Type(), bytes);
  auto global =
      LLVM::GlobalOp::create(outside, code.getLoc(), type, /*isConstant=*/false, LLVM::Linkage::Internal,
                             (function.getName() + suffix).str(), LLVM::ZeroAttr::get(code.getContext()),
                             map_bytes, global_address_space);
  return LLVM::AddressOfOp::create(code, global);
}

Value exchange(Code& code, Value lock, int value, LLVM::AtomicOrdering ordering, StringRef scope) {
  return LLVM::AtomicRMWOp::create(code, LLVM::AtomicBinOp::xchg, lock, code.i32(value), ordering, scope);
}

}  // namespace

void Lowering::take_device_maps(Region& partition) {
  int64_t maps = 0;
  partition.walk([&](DescribeOp describe) { maps = std::max<int64_t>(maps, describe.getIndex() + 1); });
  if (maps == 0) return;
  const int64_t resident = (architecture_of(kernel_).shared_bytes() / threads_.launch.shared_bytes) + 1;
  const int64_t entries = most_processors * resident;
  const Value locks = zeroed_global(code_, threads_.function, "_locks", 4 * entries);
  const Value pool = zeroed_global(code_, threads_.function, "_maps", entries * maps * map_bytes);

  const Value before_first = code_.sub(code_.mul(producers_->processor_id(), resident), 1);
  const Value entry = code_.while_loop(code_.truth(true), before_first, [&](ValueRange tried) {
    const Value next = code_.urem(code_.add(tried[0], 1), entries);
    const auto lock = [&] {
      return Values{exchange(code_, code_.offset(locks, code_.getI32Type(), next), 1,
                             LLVM::AtomicOrdering::acquire, target_->atomic_support().scope)};
    };
    const Value was_taken = code_.branch(code_.equal(threads_.partition.lane, 0), code_.getI32Type(), lock,
                                         [&] { return Values{code_.i32(0)}; })[0];
    return Values{next, code_.equal(target_->make_uniform(was_taken), 1)};
  })[0];
  device_maps_lock_ = code_.offset(locks, code_.getI32Type(), entry);
  // A global address is also its own generic one.
  device_maps_ = LLVM::PtrToIntOp::create(
      code_, code_.getI64Type(), code_.offset(pool, code_.getI8Type(), code_.mul(entry, maps * map_bytes)));
}

void Lowering::give_back_device_maps() {
  if (!std::exchange(device_maps_, nullptr)) return;
  producers_->drain_tensor_maps();
  code_.when(code_.equal(threads_.partition.lane, 0), [&] {
    exchange(code_, device_maps_lock_, 0, LLVM::AtomicOrdering::release, target_->atomic_support().scope);
  });
}

Value Lowering::is_empty(tile::ViewOp view) {
  Value empty = code_.truth(false);
  for (const Value extent : view.getExtents())
    empty = code_.bit_or(empty, code_.equal(threads_.scalar(extent), 0));
  return empty;
}

void Lowering::lower(DescribeOp describe) {
  auto view = describe.getView().getDefiningOp<tile::ViewOp>();
  const auto type = cast<BufferType>(describe.getBuffer());
  const int64_t rows = cast<RankedTensorType>(describe.getTile()).getDimSize(1 - type.getMinor());
  const bool is_multicast = cast<CopyInOp>(*describe->user_begin()).getMulticast();
  DeviceMap map{.base = LLVM::PtrToIntOp::create(code_, code_.getI64Type(), threads_.scalar(view.getBase())),
                .box = tma_box(view, type, is_multicast ? rows / threads_.launch.cluster : rows),
                .element_bytes = tile::element_bytes(type.getArray()),
                .swizzle_bytes = type.getSwizzle()};
  const Value empty = is_empty(view);
  for (const int axis : tma_axes(view, type)) {
    if (!map.extents.empty())
      map.byte_strides.push_back(
          code_.mul(code_.resize(threads_.scalar(view.getStrides()[axis]), 64), map.element_bytes));
    map.extents.push_back(code_.select(empty, code_.i32(1), threads_.scalar(view.getExtents()[axis])));
  }
  const Value address = code_.add(device_maps_, describe.getIndex() * map_bytes);
  producers_->write_tensor_map(map, threads_.scalar(describe.getDraft()), address);
  threads_.bind(describe, {address});
}

}  // namespace tilewright::compiler::gpu
