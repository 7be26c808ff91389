#include "compiler/amd/mfma.h"

#include "compiler/amd/numbers.h"
#include "compiler/gpu/lowering/placement.h"
#include "compiler/scalar/convert.h"

namespace tilewright::compiler::amd {
namespace {

using gpu::Values;

/// A lane holds this many neighbours in a row of the result.
constexpr int64_t result_run = 4;
constexpr int64_t widest_read_bytes = 16;

/// How the waves share a result. Those that are left over repeat the others' work.
struct Tiling {
  int64_t side;
  std::array<int64_t, 2> waves;
  std::array<int64_t, 2> part;  ///< Of one wave.

  int64_t groups() const { return wave_size / side; }
};

/// Whole rows for a chain of dots, then the least padding, then the squarest parts, which read the least.
Tiling choose_tiling(const Generation& generation, const gpu::DotShape& shape) {
  SmallVector<int64_t> sides = {32, 16};
  // Read 32 lines at a time, no swizzle of 128-byte rows avoids conflicts among gfx950's 64 banks.
  if (generation.cdna() == 4) sides = {16};
  if (shape.hints.matrix_instr_nonkdim != 0) sides = {shape.hints.matrix_instr_nonkdim};
  SmallVector<Tiling> tilings;
  for (const int64_t side : sides) {
    const auto most_waves = [&](int axis) {
      return static_cast<int64_t>(llvm::PowerOf2Ceil(llvm::divideCeil(shape.result[axis], side)));
    };
    const auto part = [&](int axis, int64_t waves) {
      return side * llvm::divideCeilSigned(shape.result[axis], side * waves);
    };
    for (int64_t down = std::min<int64_t>(shape.warps, most_waves(0)); down >= 1; down /= 2) {
      const int64_t across = std::min(shape.warps / down, most_waves(1));
      tilings.push_back({side, {down, across}, {part(0, down), part(1, across)}});
    }
  }
  return *std::ranges::min_element(tilings, {}, [&](const Tiling& tiling) {
    const auto [rows, columns] = tiling.part;
    return std::tuple(shape.chained && tiling.waves[0] != shape.warps, rows * columns, rows + columns);
  });
}

/// FP8 that the matrix cores do not take is widened after it is read, so it takes no more LDS.
bool is_widened(const Generation& generation, Type element) {
  return element.isFloat(8) && !generation.has_fp8(element);
}

/// The type in which the matrix cores are given one operand.
Type multiplied_type(const Generation& generation, Type element, Type other) {
  if (!is_widened(generation, element)) return element;
  // The least e5m2 are subnormal as f16, and gfx90a's matrix cores flush those.
  if (generation.cdna() == 2 && (tile::is_e5m2(element) || tile::is_e5m2(other)))
    return BFloat16Type::get(element.getContext());
  return Float16Type::get(element.getContext());
}

/// How many elements of each operand a lane gives to the instructions for this type, fewest first.
SmallVector<int64_t> lane_depths(const Generation& generation, const gpu::DotShape& shape) {
  const int cdna = generation.cdna();
  const Type element = multiplied_type(generation, shape.element, shape.element);
  if (element.isF32()) return {shape.tf32 && cdna == 3 ? 2 : 1};
  const int64_t usual = tile::element_bytes(element) == 2 || cdna == 2 ? 4 : 8;
  if (cdna < 4) return {usual};
  return {usual, element.isFloat(8) ? 32 : 2 * usual};
}

struct Mfma {
  Mfma(const Generation& generation, const gpu::DotShape& shape) : tiling(choose_tiling(generation, shape)) {
    const SmallVector<int64_t> choices = lane_depths(generation, shape);
    depth = static_cast<int64_t>(llvm::alignTo(shape.depth, choices.front() * tiling.groups()));
    lane_depth = depth % (choices.back() * tiling.groups()) == 0 ? choices.back() : choices.front();
    const int64_t bytes = tile::element_bytes(shape.element);
    const int64_t read_bytes = shape.hints.kpack == 1
                                   ? std::clamp<int64_t>(lane_depth * bytes, 8, widest_read_bytes)
                                   : widest_read_bytes;
    run = std::gcd(read_bytes / bytes, depth / tiling.groups());
  }

  int64_t steps() const { return depth / (lane_depth * tiling.groups()); }

  Tiling tiling;
  int64_t depth;       ///< In whole instructions.
  int64_t lane_depth;  ///< The elements that a lane gives to one instruction.
  /// The groups take turns along the depth in runs of this many. Any order gives the same sum, so long as
  /// both operands have it.
  int64_t run;
};

/// The layout of a result, or of a left operand, of which each wave has `columns`.
gpu::Layout rows_in_lanes(const Tiling& tiling, int64_t columns, int64_t warps) {
  const int64_t turn = result_run * tiling.groups();
  return {{{result_run, 1, 1}, {columns / turn, 1, turn}, {tiling.part[0] / tiling.side, 0, tiling.side}},
          {{tiling.side, 0, 1}, {tiling.groups(), 1, result_run}},
          {{tiling.waves[0], 0, tiling.part[0]},
           {tiling.waves[1], 1, columns},
           {warps / (tiling.waves[0] * tiling.waves[1])}}};
}

/// Reads the elements of one operand, each once.
class Fragments {
 public:
  Fragments(const Generation& generation, gpu::Threads& threads, gpu::MmaOp mma, int side, const Mfma& mfma)
      : generation_(generation),
        threads_(threads),
        mfma_(mfma),
        operand_(mma.getOperand(side)),
        multiplied_(
            multiplied_type(generation, element(), gpu::array_of(mma.getOperand(1 - side)).getElementType())),
        depth_axis_(mma.getDepthAxes()[side]) {
    if (tile::is_tile(operand_)) {
      registers_.emplace(tile::tile_type(operand_));
      return;
    }
    const auto type = cast<gpu::BufferType>(operand_.getType());
    const int line_axis = 1 - depth_axis_;
    const gpu::Digits lanes = {{mfma.tiling.side, line_axis, 1},
                               {mfma.tiling.groups(), depth_axis_, mfma.run}};
    gpu::Digits warps = gpu::layout_of(mma.getType()).warps();
    for (gpu::Digit& digit : warps) digit.axis = digit.axis == side ? line_axis : gpu::Digit::no_axis;
    lanes_.emplace(threads, gpu::with_layout(type.getArray(), gpu::Layout({}, lanes, warps)));
    shared_.emplace(threads.code, *lanes_, type, threads.scalar(operand_));
    if (type.getMinor() == depth_axis_)
      read_ = std::min<int64_t>(mfma.run, type.getChunk() / tile::element_bytes(element()));
  }

  Type multiplied() const { return multiplied_; }

  /// The words that a lane gives to one instruction, for the lines from `line` on.
  Values at(int64_t line, int64_t step) {
    Values& words = words_[{line, step}];
    if (!words.empty()) return words;
    Values elements;
    for (int64_t i = step * mfma_.lane_depth; i < (step + 1) * mfma_.lane_depth; ++i)
      elements.push_back(
          element_at(line, (i / mfma_.run * mfma_.run * mfma_.tiling.groups()) + (i % mfma_.run)));
    return words = gpu::pack(threads_.code, widened(elements));
  }

 private:
  Type element() const { return gpu::array_of(operand_).getElementType(); }

  Values widened(const Values& elements) const {
    Code& code = threads_.code;
    if (multiplied_ == element()) return elements;
    Values wide = convert_natively(generation_, code, elements, element(), multiplied_).value_or(Values());
    for (const Value value : llvm::drop_begin(elements, wide.size()))
      wide.push_back(convert(code, value, element(), multiplied_));
    // A word's even bytes are widened together, and its odd ones. Both operands are left in that order.
    for (std::size_t i = 0; i < wide.size(); i += 4) std::swap(wide[i + 1], wide[i + 2]);
    return wide;
  }

  Value element_at(int64_t line, int64_t depth) {
    gpu::Position position(2, line);
    position[depth_axis_] = depth / read_ * read_;
    if (registers_) return threads_.held(operand_)[registers_->at(position)];
    Code& code = threads_.code;
    Values& run = runs_[position];
    if (run.empty() && shared_) {
      const Value pointer = shared_->at(position).pointer(code);
      run = gpu::unpack(code, gpu::load_packet(code, pointer, read_ * tile::element_bytes(element())),
                        element());
    }
    return run[depth % read_];
  }

  const Generation& generation_;
  gpu::Threads& threads_;
  const Mfma& mfma_;
  Value operand_;
  Type multiplied_;
  int depth_axis_;
  int64_t read_ = 1;  ///< The elements that one read takes.
  std::optional<gpu::Registers> registers_;
  std::optional<gpu::Placement> lanes_;
  std::optional<gpu::SharedPlacement> shared_;
  std::map<gpu::Position, Values> runs_;
  std::map<std::pair<int64_t, int64_t>, Values> words_;
};

/// LLVM's name for an instruction, and the types in which it takes its operands.
class Intrinsic {
 public:
  Intrinsic(Code& code, const Mfma& mfma, Type first, Type second, bool tf32) : code_(code) {
    const int64_t count = mfma.lane_depth;
    const auto vector = [&](Type element) { return VectorType::get({count}, element); };
    const auto fp8_name = [](Type type) { return tile::is_e5m2(type) ? ".bf8" : ".fp8"; };
    std::string kind = first.isInteger() ? "i32" : "f32";
    std::string suffix;
    tail_.assign(3, code.i32(0));
    if (first.isF32()) {
      suffix = count == 1 ? "f32" : ".xf32";
      operand_ = count == 1 ? first : vector(first);
      drops_low_bits_ = tf32 && count == 1;
    } else if (first.isF16()) {
      suffix = count == 4 ? "f16" : ".f16";
      operand_ = vector(first);
    } else if (first.isBF16()) {
      suffix = count == 4 ? "bf16.1k" : ".bf16";
      operand_ = vector(count == 4 ? code.getI16Type() : first);
    } else if (count == 32) {
      // With scales that are the constant 0, LLVM selects the form that has none.
      kind = "scale.f32";
      suffix = ".f8f6f4";
      tail_ = {code.i32(tile::is_e5m2(first) ? 1 : 0), code.i32(tile::is_e5m2(second) ? 1 : 0)};
      tail_.append(4, code.i32(0));
    } else {
      suffix = first.isInteger() ? std::string(count == 4 ? "i8" : ".i8")
                                 : std::string(fp8_name(first)) + fp8_name(second);
      if (count == 8) operand_ = code.getI64Type();
    }
    name_ = llvm::formatv("llvm.amdgcn.mfma.{0}.{1}x{1}x{2}{3}", kind, mfma.tiling.side,
                          count * mfma.tiling.groups(), suffix);
  }

  Value operator()(const Values& first, const Values& second, Value sums) const {
    Values operands = {operand(first), operand(second), sums};
    operands.append(tail_);
    return code_.intrinsic(name_, sums.getType(), operands);
  }

 private:
  Value operand(const Values& words) const {
    Value joined = gpu::join_words(code_, words);
    if (drops_low_bits_) joined = code_.bit_and(joined, -0x2000);
    return operand_ ? LLVM::BitcastOp::create(code_, operand_, joined) : joined;
  }

  Code& code_;
  std::string name_;
  Type operand_;  ///< Null for plain words.
  Values tail_;
  bool drops_low_bits_ = false;
};

}  // namespace

std::optional<gpu::MatrixPlan> Generation::plan_dot(const gpu::DotShape& shape) const {
  const Mfma mfma(*this, shape);
  const Tiling& tiling = mfma.tiling;
  const int64_t bytes = tile::element_bytes(shape.element);
  gpu::MatrixPlan plan{.result = rows_in_lanes(tiling, tiling.part[1], shape.warps),
                       .depth = mfma.depth,
                       .transposed_run = {128 / bytes, 128 / bytes},
                       .chunk = mfma.run * bytes < widest_read_bytes ? 8 : 16,
                       // Two groups then read at once, from rows up to 8 apart, whose swizzles must differ.
                       .transposed_chunk = tiling.side == 16 ? 8 : 16};
  if (cdna_ > 2 && is_widened(*this, shape.element)) {
    plan.remark =
        "this dot's operands are widened to f16: the matrix cores of gfx942 take only the fnuz types of FP8, "
        "and those of gfx950 only the others";
  }
  if (tiling.waves[1] == 1 && mfma.depth == shape.depth && shape.depth % (result_run * tiling.groups()) == 0)
    plan.left = rows_in_lanes(tiling, shape.depth, shape.warps);
  return plan;
}

Values emit_mfma(const Generation& generation, gpu::Threads& threads, gpu::MmaOp mma) {
  Code& code = threads.code;
  Mfma mfma(generation, dot_shape_of(mma));
  if (tile::is_tile(mma.getLeft())) mfma.run = result_run;
  const Tiling& tiling = mfma.tiling;
  Fragments left(generation, threads, mma, 0, mfma);
  Fragments right(generation, threads, mma, 1, mfma);
  const Intrinsic multiply(code, mfma, right.multiplied(), left.multiplied(), mma.getTf32());

  struct Square {
    int64_t row;
    int64_t column;
    SmallVector<int> registers = {};
    Value sums = {};
  };
  const gpu::Registers registers(mma.getType());
  const auto part_of = [&](Value tile, const Square& square) {
    return gpu::join_words(code, gpu::gather(threads.held(tile), square.registers));
  };
  SmallVector<Square> squares;
  for (int64_t row = 0; row < tiling.part[0]; row += tiling.side) {
    for (int64_t column = 0; column < tiling.part[1]; column += tiling.side) {
      Square& square = squares.emplace_back(Square{row, column});
      for (int64_t i = 0; i < tiling.side / tiling.groups(); ++i)
        square.registers.push_back(
            registers.at({row, column + (i / result_run * result_run * tiling.groups()) + (i % result_run)}));
      square.sums = part_of(mma.getAccumulator(), square);
    }
  }
  const auto add_step = [&](const Square& square, int64_t step, Value sums) {
    const Values from_left = left.at(square.row, step);
    return multiply(right.at(square.column, step), from_left, sums);
  };
  if (mma.getScale()) {
    const Type sum_type = tile::sum_type_of(dot_shape_of(mma).element);
    // Each square is finished and scaled before the next, so that few products are live at once.
    for (Square& square : squares) {
      Value product = code.integer(Code::like(square.sums, sum_type), 0);
      for (int64_t step = 0; step < mfma.steps(); ++step) product = add_step(square, step, product);
      product = convert(code, product, sum_type, code.getF32Type());
      square.sums = code.multiply_add(product, part_of(mma.getScale(), square), square.sums);
    }
  } else {
    for (int64_t step = 0; step < mfma.steps(); ++step) {
      for (Square& square : squares) square.sums = add_step(square, step, square.sums);
    }
  }
  Values result(registers.count());
  for (const Square& square : squares)
    gpu::scatter(gpu::split_words(code, square.sums), square.registers, result);
  return result;
}

}  // namespace tilewright::compiler::amd
