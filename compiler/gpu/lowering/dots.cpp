// Dots: on the tensor cores, at once or left in flight, or else by threads.
//
// Where two warp groups take turns, each has a barrier, at which it waits for its turn and the other arrives
// to give it.
#include "compiler/gpu/lowering/lowering.h"
#include "compiler/scalar/convert.h"

namespace tilewright::compiler::gpu {
namespace {

constexpr int group_warps = 4;
/// Those below are the kernel's, and those of its four partitions.
constexpr int first_turn_barrier = 5;

}  // namespace

void Lowering::meet_for_first_turn(Region& partition, bool takes) {
  if (!tile::has_any<MmaOp>(partition, [](MmaOp dot) { return dot.getTakesTurn(); })) return;
  code_.when(code_.equal(code_.udiv(threads_.partition.warp, group_warps), takes ? 0 : 1),
             [&] { target_->barrier(first_turn_barrier, 2 * group_warps * lanes_, takes); });
}

void Lowering::lower(MmaOp mma) {
  Turn turn{mma.getTakesTurn(), mma.getPassesTurn(), nullptr, first_turn_barrier};
  if (turn.takes || turn.passes) turn.is_first_group = code_.below(threads_.partition.warp, group_warps);
  if (mma.getAsync()) {
    threads_.bind(mma, producers_->start_product(mma, std::exchange(spent_product_, {}), turn));
  } else if (turn.is_first_group) {
    threads_.bind(mma, producers_->multiply_in_turn(mma, turn));
  } else {
    threads_.bind(mma, architecture_of(mma).plan_dot(dot_shape_of(mma)) ? target_->multiply(mma)
                                                                        : multiply_by_threads(mma));
  }
}

void Lowering::lower(AwaitOp await) {
  const Value dot = await.getDot();
  // The next dot has taken over the registers of a sum in place.
  const bool is_taken = llvm::none_of(dot.getUsers(), llvm::IsaPred<AddProductOp>) &&
                        llvm::any_of(dot.getUsers(), [&](Operation* user) {
                          return user->getBlock() == await->getBlock() && user->isBeforeInBlock(await);
                        });
  if (!isa<MmaOp, AwaitOp, ReleaseOp, AddProductOp>(await->getPrevNode())) producers_->keep_order();
  Values operand;
  if (const Value left = await.getLeft(); tile::is_tile(left)) {
    for (const auto& pair : Registers(tile::tile_type(left)).runs(1, 2))
      operand.append(pack(code_, gather(threads_.held(left), pair)));
  }
  threads_.bind(dot, producers_->wait_for_product(is_taken ? Values() : threads_.held(dot), operand,
                                                  static_cast<int>(await.getLater())));
}

void Lowering::lower(AddProductOp add) {
  auto mma = add.getDot().getDefiningOp<MmaOp>();
  const Values product = threads_.held(mma);
  const auto is_followed = [](Operation* user) {
    auto await = dyn_cast<AwaitOp>(user);
    return await && await.getLater() > 0;
  };
  spent_product_ = llvm::any_of(mma->getUsers(), is_followed) ? product : Values();
  threads_.bind(mma, producers_->add_product(mma, product));
}

/// Each thread reads the rows and the columns of its own elements.
Values Lowering::multiply_by_threads(MmaOp mma) {
  const Placement result(threads_, mma.getType());
  const Type sum_type = mma.getType().getElementType();
  const auto step = [&](Value k, ValueRange sums) {
    std::map<std::pair<int, int64_t>, Value> known;
    const auto operand = [&](int side, int index) {
      const int64_t offset = result.registers().position(index)[side];
      Value& value = known[{side, offset}];
      if (value) return value;
      const RankedTensorType array = cast<BufferType>(mma.getOperand(side).getType()).getArray();
      const int bytes = tile::element_bytes(array);
      const int64_t across = array.getDimSize(1 - mma.getDepthAxes()[side]);
      const Value first = code_.mul(code_.add(code_.mul(k, across), result.origin(side)), bytes);
      const SharedAddress address{code_.add(threads_.scalar(mma.getOperand(side)), first), offset * bytes};
      const Value element = code_.load(held_type(array.getElementType()), address.pointer(code_), bytes);
      return value = convert(code_, element, array.getElementType(), sum_type);
    };
    Values next;
    for (int index = 0; index < std::ssize(sums); ++index) {
      const Value left = operand(0, index);
      next.push_back(code_.multiply_add(left, operand(1, index), sums[index]));
    }
    return next;
  };
  const Values zeros(result.registers().count(), code_.integer(sum_type, 0));
  Values values =
      code_.loop(code_.i32(0), code_.i32(static_cast<int64_t>(mma.getDepth())), code_.i32(1), zeros, step);
  for (const auto [index, value] : llvm::enumerate(values))
    value = accumulate(threads_, mma, static_cast<int>(index), value);
  return values;
}

Value accumulate(Threads& threads, MmaOp mma, int index, Value product, Value so_far) {
  const Value accumulator = so_far ? so_far : threads.held(mma.getAccumulator())[index];
  if (mma.getScale()) {
    return threads.code.multiply_add(convert(threads.code, product, product.getType(), accumulator.getType()),
                                     threads.held(mma.getScale())[index], accumulator);
  }
  return tile::is_zero(accumulator) ? product : threads.code.sum(accumulator, product);
}

}  // namespace tilewright::compiler::gpu
