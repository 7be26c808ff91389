#include "compiler/scalar/atomic.h"

#include "compiler/scalar/convert.h"

namespace tilewright::compiler {
namespace {

constexpr auto relaxed = LLVM::AtomicOrdering::monotonic;

LLVM::AtomicBinOp operation_for(tile::Atomic kind, bool floating) {
  using LLVM::AtomicBinOp;
  if (kind == tile::Atomic::add) return floating ? AtomicBinOp::fadd : AtomicBinOp::add;
  if (kind == tile::Atomic::min) return floating ? AtomicBinOp::fmin : AtomicBinOp::min;
  if (kind == tile::Atomic::max) return floating ? AtomicBinOp::fmax : AtomicBinOp::max;
  constexpr std::array from_exchange = {AtomicBinOp::xchg, AtomicBinOp::_and, AtomicBinOp::_or,
                                        AtomicBinOp::_xor, AtomicBinOp::umin, AtomicBinOp::umax};
  return from_exchange[static_cast<int>(kind) - static_cast<int>(tile::Atomic::exchange)];
}

}  // namespace

Value update_atomically(Code& code, const AtomicSupport& support, tile::AtomicOp op, Value pointer,
                        Value value, Value expected) {
  const Type element = op.getType().getElementType();
  const Type bits = code.getIntegerType(element.getIntOrFloatBitWidth());
  const auto swap = [&](Value from, Value to) -> Value {
    const Value outcome = LLVM::AtomicCmpXchgOp::create(
        code, pointer, code.bitcast(from, bits), code.bitcast(to, bits), relaxed, relaxed, support.scope);
    return LLVM::ExtractValueOp::create(code, outcome, 0);
  };
  if (expected) return code.bitcast(swap(expected, value), value.getType());

  if (bits.isInteger(16) && !support.adds_halves) {
    const Type f32 = code.getF32Type();
    return code.while_loop(code.truth(true), code.integer(bits, 0), [&](ValueRange guess) {
      const Value total = code.sum(convert(code, guess[0], element, f32), convert(code, value, element, f32));
      const Value found = swap(guess[0], convert(code, total, f32, element));
      return Code::Values{found, code.compare(arith::CmpIPredicate::ne, found, guess[0])};
    })[0];
  }
  const Value operand = code.bitcast(value, op.getKind() == tile::Atomic::exchange ? bits : element);
  const Value old = LLVM::AtomicRMWOp::create(code, operation_for(op.getKind(), element.isFloat()), pointer,
                                              operand, relaxed, support.scope);
  return code.bitcast(old, value.getType());
}

void fence_for(Code& code, const AtomicSupport& support, tile::AtomicOp op, bool before) {
  const tile::Ordering one_way = before ? tile::Ordering::release : tile::Ordering::acquire;
  if (op.getOrdering() == one_way || op.getOrdering() == tile::Ordering::acquire_release) {
    LLVM::FenceOp::create(code, LLVM::AtomicOrdering::acq_rel, support.scope);
  }
}

}  // namespace tilewright::compiler
