#include "compiler/nvidia/wgmma.h"

#include "compiler/nvidia/fragments.h"
#include "compiler/nvidia/ptx.h"

namespace tilewright::compiler::nvidia {
namespace {

using gpu::Values;

constexpr int64_t fenced_steps = 4;

/// One operand as the instruction sees it: lines (its rows, or its columns) by depth.
class Operand {
 public:
  /// `first_line` is where this warp group's share starts.
  Operand(gpu::Threads& threads, gpu::MmaOp mma, int side, Value first_line)
      : threads_(threads),
        code_(threads.code),
        operand_(mma.getOperand(side)),
        type_(dyn_cast<gpu::BufferType>(operand_.getType())),
        transposed_(type_ && type_.getMinor() != mma.getDepthAxes()[side]) {
    if (!type_) return;
    const Value address = code_.bit_and(threads.scalar(operand_), 0x3FFFF);
    start_ = code_.shr(code_.add(address, code_.mul(first_line, line_bytes())), 4);
  }

  Type element() const { return gpu::array_of(operand_).getElementType(); }
  bool in_registers() const { return !type_; }
  bool transposed() const { return transposed_; }

  /// Adds to `ptx` what one instruction needs of this operand, and returns how the instruction names it.
  /// A descriptor is made in the register `name`, within the statement: LLVM would hoist each out of the
  /// loop.
  std::string add_to(Ptx& ptx, StringRef name, int64_t line, int64_t step) const {
    const Values inputs = in_registers() ? left_fragment(threads_, operand_, line, step) : Values{start_};
    const std::string names = operand_list(ptx.results.size() + ptx.inputs.size(), inputs.size());
    ptx.inputs.append(inputs);
    if (in_registers()) return "{" + names + "}";
    const auto [low, high] = descriptor(line, step);
    ptx.text += llvm::formatv("add.u32 low, {0}, {1}; mov.b64 {2}, {{low, {3}};\n\t", names, low, name, high);
    return name.str();
  }

 private:
  /// Bits 0-13 hold the address, 16-29 the distance between panels, 32-45 that between groups of 8 rows,
  /// all in units of 16 bytes; bits 62-63 hold the swizzle. These are its halves, less the start.
  std::pair<int64_t, int64_t> descriptor(int64_t line, int64_t step) const {
    const int64_t width = type_.getSwizzle();
    const int64_t byte = step * depth_bytes;
    const int64_t along_depth = transposed_ ? byte / tile::element_bytes(element()) * width
                                            : (byte / width * type_.panel_bytes()) + (byte % width);
    const int64_t low =
        (((line * line_bytes()) + along_depth) >> 4) + (transposed_ ? type_.panel_bytes() >> 4 << 16 : 0);
    const int64_t mode = 8 - llvm::Log2_64(width);
    return {low, (mode << 30) | (8 * width >> 4)};
  }

  /// A transposed operand is only ever entered at the start of a panel, so this average is exact.
  int64_t line_bytes() const {
    return transposed_ ? type_.panel_bytes() * tile::element_bytes(element()) / type_.getSwizzle()
                       : type_.getSwizzle();
  }

  gpu::Threads& threads_;
  Code& code_;
  Value operand_;
  gpu::BufferType type_;  ///< Null if the operand is in registers.
  bool transposed_;
  Value start_;
};

class Emitter {
 public:
  Emitter(gpu::Threads& threads, gpu::MmaOp mma, const WgmmaPlan& plan)
      : threads_(threads),
        code_(threads.code),
        mma_(mma),
        plan_(plan),
        passes_(plan.row_passes * plan.column_passes),
        registers_(mma.getType()),
        group_(code_.udiv(threads.partition.warp, 4)),
        rows_(threads, mma, plan.row_axis, code_.mul(code_.urem(group_, plan.row_groups), 64)),
        columns_(threads, mma, 1 - plan.row_axis,
                 code_.mul(code_.urem(code_.udiv(group_, plan.row_groups), plan.column_groups),
                           plan.column_passes * plan.columns)) {}

  Values run(Values& last_product, const gpu::Turn& turn) {
    const bool in_place = !plan_.promoted && !tile::is_zero(mma_.getAccumulator());
    const bool tight = plan_.promoted && !plan_.has_room_for_two_products();
    Values result(registers_.count());
    for (int64_t first = 0; first < passes_; first += plan_.batch()) {
      const int64_t count = std::min(plan_.batch(), passes_ - first);
      const SmallVector<int> indices = registers_of(first, count);
      for (int64_t step = 0; step < plan_.steps; step += plan_.run_steps) {
        Values sums;
        if (in_place) {
          sums = gpu::gather(threads_.held(mma_.getAccumulator()), indices);
        } else if (tight) {
          sums = reusable(last_product, indices.size());
        }
        gpu::Turn part = turn;
        part.takes &= first == 0 && step == 0;
        part.passes &= first + count == passes_ && step + plan_.run_steps >= plan_.steps;
        sums = multiply(first, count, step, sums, in_place, /*waits=*/true, part);
        if (tight) last_product = sums;
        gpu::scatter(in_place ? sums : added(sums, indices, result, tight), indices, result);
      }
    }
    return result;
  }

  Values start(const Values& spent, const gpu::Turn& turn) {
    if (plan_.promoted)
      return multiply(0, passes_, 0, reusable(spent, registers_.count()), /*adds=*/false, /*waits=*/false);
    const SmallVector<int> indices = registers_of(0, passes_);
    const bool adds = !tile::is_zero(mma_.getAccumulator());
    const Values sums = adds ? gpu::gather(threads_.held(mma_.getAccumulator()), indices) : Values();
    Values result(registers_.count());
    gpu::scatter(multiply(0, passes_, 0, sums, adds, /*waits=*/false, turn), indices, result);
    return result;
  }

  Values add(const Values& product) {
    const SmallVector<int> indices = registers_of(0, passes_);
    Values result(registers_.count());
    gpu::scatter(added(product, indices, result, /*at_once=*/true), indices, result);
    return result;
  }

 private:
  /// A scaled dot of integers gives f32, but its product is i32.
  Type sum_type() const { return tile::sum_type_of(rows_.element()); }

  Values added(Values sums, ArrayRef<int> indices, const Values& so_far, bool at_once) {
    for (const auto [index, sum] : llvm::zip(indices, sums))
      sum = gpu::accumulate(threads_, mma_, index, sum, so_far[index]);
    // ptxas starts a product before the last one is summed, even if that makes it spill, unless both
    // name the same registers. LLVM gives them the same only if the sums come first, which this ensures.
    return at_once ? Ptx{.initial = sums}.emit(code_) : sums;
  }

  /// So many of an earlier product's registers, or none if they will not do.
  Values reusable(const Values& product, std::size_t registers) const {
    const bool suits = product.size() >= registers &&
                       Value(product.front()).getParentBlock() == code_.getInsertionBlock() &&
                       product.front().getType() == sum_type();
    return suits ? Values(ArrayRef(product).take_front(registers)) : Values();
  }

  int64_t first_row(int64_t pass) const { return pass / plan_.column_passes * 64 * plan_.row_groups; }
  int64_t first_column(int64_t pass) const { return pass % plan_.column_passes * plan_.columns; }

  /// The tile's registers in the order in which the instructions of these passes list them.
  SmallVector<int> registers_of(int64_t first_pass, int64_t count) const {
    SmallVector<int> indices;
    gpu::Position position(2);
    for (int64_t pass = first_pass; pass < first_pass + count; ++pass) {
      for (int64_t i = 0; i < plan_.columns / 2; ++i) {
        position[plan_.row_axis] = first_row(pass) + (8 * (i / 2 % 2));
        position[1 - plan_.row_axis] = first_column(pass) + (8 * (i / 4)) + (i % 2);
        indices.push_back(registers_.at(position));
      }
    }
    return indices;
  }

  std::string instruction(std::size_t first_sum, const std::string& rows, const std::string& columns,
                          bool adds) const {
    const int element = tile::element_bytes(rows_.element());
    std::string text =
        llvm::formatv("wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{4} {{{5}}, {6}, {7}, {8}",
                      plan_.columns, depth_bytes / element, matrix_type(sum_type(), false),
                      matrix_type(rows_.element(), true), matrix_type(columns_.element(), true),
                      operand_list(first_sum, plan_.columns / 2), rows, columns, adds ? 1 : 0);
    if (rows_.element().isFloat()) text += ", 1, 1";
    if (element == 2 && !rows_.in_registers()) text += rows_.transposed() ? ", 1" : ", 0";
    if (element == 2) text += columns_.transposed() ? ", 1" : ", 0";
    return text + ";\n\t";
  }

  /// One statement, so that LLVM cannot touch a sum between the instructions.
  Values multiply(int64_t first_pass, int64_t count, int64_t first_step, const Values& initial, bool adds,
                  bool waits, const gpu::Turn& turn = {}) {
    const int64_t each = plan_.columns / 2;
    Ptx ptx{.text = "{ .reg .b32 low; .reg .b64 rows; .reg .b64 columns;\n\t",
            .results = SmallVector<Type>(count * each, sum_type()),
            .initial = initial};
    const auto meet = [&](StringRef how, int in_first_group) {
      ptx.text += llvm::formatv("\n\t@${0} bar.{1} {2}, 256; @!${0} bar.{1} {3}, 256;\n\t",
                                ptx.results.size() + ptx.inputs.size(), how,
                                turn.first_barrier + in_first_group, turn.first_barrier + 1 - in_first_group);
      ptx.inputs.push_back(turn.is_first_group);
    };
    if (turn.takes) meet("sync", 0);
    ptx.text += "wgmma.fence.sync.aligned;\n\t";
    for (int64_t step = first_step; step < std::min(first_step + plan_.run_steps, plan_.steps); ++step) {
      // The assembler can then work out later operands under the products that have started.
      if (rows_.in_registers() && waits && !turn.takes && step > first_step && step % fenced_steps == 0)
        ptx.text += "wgmma.fence.sync.aligned;\n\t";
      for (int64_t i = 0; i < count; ++i) {
        const std::string rows = rows_.add_to(ptx, "rows", first_row(first_pass + i), step);
        const std::string columns = columns_.add_to(ptx, "columns", first_column(first_pass + i), step);
        ptx.text += instruction(i * each, rows, columns, step > first_step || adds);
      }
    }
    ptx.text += "wgmma.commit_group.sync.aligned; }";
    if (turn.passes) meet("arrive", 1);
    if (waits) ptx.text += "\n\twgmma.wait_group.sync.aligned 0;";
    return ptx.emit(code_);
  }

  gpu::Threads& threads_;
  Code& code_;
  gpu::MmaOp mma_;
  const WgmmaPlan& plan_;
  int64_t passes_;
  gpu::Registers registers_;
  Value group_;
  Operand rows_;
  Operand columns_;
};

}  // namespace

Values emit_wgmma(gpu::Threads& threads, gpu::MmaOp mma, const WgmmaPlan& plan, Values& last_product,
                  const gpu::Turn& turn) {
  return Emitter(threads, mma, plan).run(last_product, turn);
}

Values start_wgmma(gpu::Threads& threads, gpu::MmaOp mma, const WgmmaPlan& plan, const Values& spent,
                   const gpu::Turn& turn) {
  return Emitter(threads, mma, plan).start(spent, turn);
}

Values add_wgmma(gpu::Threads& threads, gpu::MmaOp mma, const WgmmaPlan& plan, const Values& product) {
  return Emitter(threads, mma, plan).add(product);
}

}  // namespace tilewright::compiler::nvidia
