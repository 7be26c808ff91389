#include "compiler/nvidia/mma_sync.h"

#include <bit>

#include "compiler/nvidia/fragments.h"
#include "compiler/nvidia/numbers.h"
#include "compiler/nvidia/ptx.h"
#include "compiler/scalar/convert.h"

namespace tilewright::compiler::nvidia {
namespace {

using gpu::Values;

/// One ldmatrix fetches this many rows of the left operand, or columns of the right.
constexpr int64_t fetched_lines = 16;

/// An f32 whose last place is 1, and stays so if up to 2^22 is added to its bits or taken from them.
constexpr float sum_bias = 0x1.8p23F;
constexpr int64_t deepest_biased_sum = (1 << 22) / (128 * 128);

Value without_bias(Code& code, Value sum) {
  const Type f32 = code.getF32Type();
  return code.binary<arith::SubFOp>(code.bitcast(sum, f32), code.real(f32, sum_bias));
}

/// The part of the result that each warp has, when `row_warps` of them share the rows.
std::array<int64_t, 2> warp_tile(const gpu::DotShape& shape, int64_t row_warps) {
  return {fetched_lines * llvm::divideCeilSigned(shape.result[0], fetched_lines * row_warps),
          fetched_lines * llvm::divideCeilSigned(shape.result[1], fetched_lines * (shape.warps / row_warps))};
}

/// The least padding, and then the squarest parts, which read the least from shared memory.
int64_t choose_row_warps(const gpu::DotShape& shape) {
  if (shape.chained && shape.result[0] >= fetched_lines * shape.warps) return shape.warps;
  const auto cost = [&](int64_t row_warps) {
    const auto [rows, columns] = warp_tile(shape, row_warps);
    return std::pair(rows * columns, rows + columns);
  };
  int64_t best = shape.warps;
  for (int64_t row_warps = best / 2; row_warps >= 1; row_warps /= 2) {
    if (cost(row_warps) < cost(best)) best = row_warps;
  }
  return best;
}

/// Fetches the fragments of one operand, each once.
class Fragments {
 public:
  Fragments(gpu::Threads& threads, gpu::MmaOp mma, int side, bool widen, bool converts)
      : threads_(threads),
        operand_(mma.getOperand(side)),
        element_(gpu::array_of(operand_).getElementType()),
        side_(side),
        depth_axis_(mma.getDepthAxes()[side]),
        widen_(widen),
        converts_(converts) {
    if (tile::is_tile(operand_)) return;
    // Lane l gives the address of row l mod 8, as the buffer has rows, of matrix l / 8.
    const auto type = cast<gpu::BufferType>(operand_.getType());
    const int line_axis = 1 - depth_axis_;
    transposed_ = type.getMinor() == line_axis;
    gpu::Digits lanes = {
        {8, 1 - type.getMinor(), 1}, {2, line_axis, 8}, {2, depth_axis_, 16 / tile::element_bytes(element_)}};
    if (side == 1) std::swap(lanes[1], lanes[2]);
    gpu::Digits warps = gpu::layout_of(mma.getType()).warps();
    for (gpu::Digit& digit : warps) digit.axis = digit.axis == side ? line_axis : gpu::Digit::no_axis;
    lanes_.emplace(threads, gpu::with_layout(type.getArray(), gpu::Layout({}, lanes, warps)));
    shared_.emplace(threads.code, *lanes_, type, threads.scalar(operand_));
  }

  Type element() const { return widen_ ? threads_.code.getF16Type() : element_; }

  /// The words for the 16 rows, or the 8 columns, from `line` on. Widened, a step has two halves.
  Values at(int64_t line, int64_t step, int half) {
    Values& words = fetched_[{line / fetched_lines, step}];
    if (words.empty()) words = fetch(line / fetched_lines * fetched_lines, step);
    const int64_t first = side_ == 0 ? 0 : line % fetched_lines / 4;
    if (!widen_) return Values(ArrayRef(words).slice(first, side_ == 0 ? 4 : 2));
    // A word's four elements become two words. Both operands are dealt out alike, so the sum is the same.
    if (side_ == 1) return Values(ArrayRef(words).slice(2 * (first + half), 2));
    const ArrayRef<Value> rows = ArrayRef(words).slice(4 * half, 4);
    return {rows[0], rows[2], rows[1], rows[3]};
  }

 private:
  Values fetch(int64_t line, int64_t step) {
    if (!shared_) return left_fragment(threads_, operand_, line, step);
    Code& code = threads_.code;
    gpu::Position position(2, line);
    position[depth_axis_] = step * depth_bytes / tile::element_bytes(element_);
    const gpu::SharedAddress address = shared_->at(position);
    Values words =
        Ptx{.text = llvm::formatv("ldmatrix.sync.aligned.m8n8.x4{0}.shared.b16 {{$0, $1, $2, $3}, [$4+{1}];",
                                  transposed_ ? ".trans" : "", address.offset),
            .inputs = {address.base},
            .results = SmallVector<Type>(4, code.getI32Type())}
            .emit(code);
    if (!widen_) return words;
    Values halves;
    for (const Value word : words) {
      for (const int pair : {0, 1}) {
        halves.push_back(converts_
                             ? fp8_pair_as_halves(code, code.resize(code.shr(word, 16 * pair), 16), element_)
                             : widen_fp8_pair(code, code.shl(word, 8 * pair), element_));
      }
    }
    return halves;
  }

  gpu::Threads& threads_;
  Value operand_;
  Type element_;
  int side_;
  int depth_axis_;
  bool widen_;
  bool converts_;  ///< An instruction widens a pair.
  bool transposed_ = false;
  std::optional<gpu::Placement> lanes_;
  std::optional<gpu::SharedPlacement> shared_;
  std::map<std::pair<int64_t, int64_t>, Values> fetched_;
};

}  // namespace

gpu::MatrixPlan plan_mma_sync(const gpu::DotShape& shape) {
  const int64_t row_warps = choose_row_warps(shape);
  const auto [rows, columns] = warp_tile(shape, row_warps);
  const gpu::Layout layout({{2, 1, 1}, {rows / 8, 0, 8}, {columns / 8, 1, 8}}, {{4, 1, 2}, {8, 0, 1}},
                           {{row_warps, 0, rows}, {shape.warps / row_warps, 1, columns}});
  const int element = tile::element_bytes(shape.element);
  const int64_t run = element == 2 ? 64 : 0;
  return {layout,
          static_cast<int64_t>(llvm::alignTo(shape.depth, depth_bytes / element)),
          {run, run},
          left_operand_layout(shape, layout)};
}

Values emit_mma_sync(gpu::Threads& threads, gpu::MmaOp mma, const Generation& generation) {
  Code& code = threads.code;
  const gpu::DotShape shape = dot_shape_of(mma);
  const bool widen = shape.element.isFloat(8) && !generation.has_fp8_mma_sync();
  Fragments left(threads, mma, 0, widen, generation.has_fp8());
  Fragments right(threads, mma, 1, widen, generation.has_fp8());
  const Type sum_type = tile::sum_type_of(shape.element);
  const std::string instruction = llvm::formatv(
      "mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{3}.{1} {{$0, $1, $2, $3}, {{$4, $5, $6, $7}, {{$8, $9}, "
      "{{$0, $1, $2, $3};",
      depth_bytes / tile::element_bytes(left.element()), matrix_type(sum_type, false),
      matrix_type(left.element(), true), matrix_type(right.element(), true));

  const gpu::Registers registers(mma.getType());
  const auto [rows, columns] = warp_tile(shape, choose_row_warps(shape));
  const int64_t steps = llvm::divideCeilSigned(shape.depth * tile::element_bytes(shape.element), depth_bytes);
  // A product that is scaled, or whose sums are short of bits, is finished 16 rows at a time and then added.
  const bool promoted = shape.scaled || (shape.element.isFloat(8) && !widen);
  const int64_t band = promoted ? 16 : rows;
  // Before sm_86 a conversion to f32 is as slow as the product. Biased sums need only a subtraction.
  const bool biased = shape.scaled && shape.element.isInteger() && shape.depth <= deepest_biased_sum;
  const Value zero = code.integer(sum_type, biased ? std::bit_cast<int32_t>(sum_bias) : 0);
  Values sums = promoted ? Values(registers.count(), zero) : threads.held(mma.getAccumulator());
  Values totals(registers.count());
  const auto multiply = [&](int64_t row, int64_t column, int64_t step, int half) {
    Ptx ptx{.text = instruction, .inputs = left.at(row, step, half)};
    ptx.inputs.append(right.at(column, step, half));
    const auto index = [&](int64_t i) { return registers.at({row + (8 * (i / 2)), column + (i % 2)}); };
    for (int64_t i = 0; i < 4; ++i) ptx.initial.push_back(sums[index(i)]);
    for (const auto [i, sum] : llvm::enumerate(ptx.emit(code))) sums[index(static_cast<int64_t>(i))] = sum;
  };
  const int halves = widen ? 2 : 1;
  const int64_t run = shape.element.isFloat(8) && !widen ? fp8_steps : steps;
  for (int64_t first = 0; first < rows; first += band) {
    for (int64_t step = 0; step < steps; step += run) {
      for (int64_t part = step * halves; part < std::min(step + run, steps) * halves; ++part) {
        for (int64_t row = first; row < first + band; row += 16) {
          for (int64_t column = 0; column < columns; column += 8)
            multiply(row, column, part / halves, static_cast<int>(part % halves));
        }
      }
      for (int index = 0; promoted && index < registers.count(); ++index) {
        if (registers.position(index)[0] / band != first / band) continue;
        const Value sum = std::exchange(sums[index], zero);
        totals[index] =
            gpu::accumulate(threads, mma, index, biased ? without_bias(code, sum) : sum, totals[index]);
      }
    }
  }
  return promoted ? totals : sums;
}

}  // namespace tilewright::compiler::nvidia
