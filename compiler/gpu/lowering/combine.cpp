#include "compiler/gpu/lowering/lowering.h"

namespace tilewright::compiler::gpu {
namespace {

/// The elements at one position along the axis: for each of the thread's lines, one of each source.
using Slices = std::map<int64_t, Values>;

Slices slices_along(const Threads& threads, ValueRange sources, const Registers& registers, int axis) {
  Slices slices;
  for (int index = 0; index < registers.count(); ++index) {
    for (const Value source : sources)
      slices[registers.position(index)[axis]].push_back(threads.held(source)[index]);
  }
  return slices;
}

/// The inverse of `slices_along`.
void bind_slices(Threads& threads, ValueRange results, const Slices& slices, int axis) {
  const Registers registers(tile::tile_type(results[0]));
  for (const auto [which, result] : llvm::enumerate(results)) {
    std::map<int64_t, std::size_t> lines;
    Values values;
    for (int index = 0; index < registers.count(); ++index) {
      const int64_t position = registers.position(index)[axis];
      values.push_back(slices.at(position)[(lines[position]++ * results.size()) + which]);
    }
    threads.bind(result, values);
  }
}

Values choose(Code& code, Value condition, ValueRange if_true, ValueRange if_false) {
  Values chosen;
  for (const auto [a, b] : llvm::zip(if_true, if_false)) chosen.push_back(code.select(condition, a, b));
  return chosen;
}

}  // namespace

/// Applies the operation's combiner line by line.
Values Lowering::combine(Operation* op, ValueRange first, ValueRange second) {
  Block& body = tile::combiner_of(op).front();
  const std::size_t count = op->getNumResults();
  Values combined;
  for (std::size_t line = 0; line < first.size(); line += count) {
    bind_all(body.getArguments().take_front(count), first.slice(line, count));
    bind_all(body.getArguments().take_back(count), second.slice(line, count));
    for (Operation& step : body.without_terminator()) lower(&step);
    combined.append(flatten(body.getTerminator()->getOperands()));
  }
  return combined;
}

Values Lowering::shuffle(ValueRange values, Value (Instructions::*move)(Value, int), int64_t lanes) {
  Values moved;
  for (const Value value : values) {
    Values words = pack(code_, value);
    for (Value& word : words) {
      const unsigned bits = word.getType().getIntOrFloatBitWidth();
      word = code_.resize((*target_.*move)(code_.zero_extend(word, 32), static_cast<int>(lanes)), bits);
    }
    moved.append(unpack(code_, words, value.getType()));
  }
  return moved;
}

void Lowering::lower(WarpReduceOp reduce) {
  const int axis = static_cast<int>(reduce.getAxis());
  const Placement source(threads_, tile::tile_type(reduce.getSources()[0]));
  // A combiner has no identity to stand in for padding, so each part says whether it holds anything.
  struct Part {
    Values values;
    Value real;
  };
  const auto merge = [&](const Part& a, const Part& b) {
    const Values both = combine(reduce, a.values, b.values);
    return Part{choose(code_, b.real, choose(code_, a.real, both, b.values), a.values),
                code_.bit_or(a.real, b.real)};
  };

  SmallVector<Part> parts;
  Position position(source.tile().getRank());
  for (const auto& [offset, values] : slices_along(threads_, reduce.getSources(), source.registers(), axis)) {
    position[axis] = offset;
    parts.push_back({values, source.is_real(source.registers().at(position), axis)});
  }
  // Pairwise, so that the chain of dependent operations is short.
  for (std::size_t next = 0; next + 1 < parts.size(); next += 2)
    parts.push_back(merge(parts[next], parts[next + 1]));

  Part total = parts.back();
  if (reduce.getWithinLanes()) return bind_slices(threads_, reduce.getResults(), {{0, total.values}}, axis);
  Operation* step = tile::only_step_of(tile::combiner_of(reduce));
  if (step != nullptr && getConstantIntValue(total.real) &&
      llvm::all_of(source.layout().lanes(), [&](const Digit& digit) { return digit.axis == axis; })) {
    const Values reduced(
        llvm::map_range(total.values, [&](Value value) { return target_->reduce_lanes(step, value); }));
    if (reduced.front()) return bind_slices(threads_, reduce.getResults(), {{0, reduced}}, axis);
  }
  int64_t lane_step = 1;
  for (const Digit& digit : source.layout().lanes()) {
    for (int64_t distance = 1; digit.axis == axis && distance < digit.size; distance *= 2) {
      const auto from_partner = [&](ValueRange values) {
        return shuffle(values, &Instructions::shuffle_xor, distance * lane_step);
      };
      const Part partner{from_partner(total.values),
                         getConstantIntValue(total.real) ? total.real : from_partner(total.real)[0]};
      total = merge(total, partner);
    }
    lane_step *= digit.size;
  }
  bind_slices(threads_, reduce.getResults(), {{0, total.values}}, axis);
}

void Lowering::lower(SumLanesOp sum) {
  Values values = threads_.held(sum.getSource());
  for (int distance = 1; distance < lanes_; distance *= 2) {
    if ((sum.getLanes() & distance) == 0) continue;
    const Values others = shuffle(values, &Instructions::shuffle_xor, distance);
    for (const auto [value, other] : llvm::zip(values, others)) value = code_.sum(value, other);
  }
  threads_.bind(sum, values);
}

/// Each lane scans its own run, the lanes scan their totals, and each then puts those before it in front.
void Lowering::lower(tile::ScanOp scan) {
  const int axis = static_cast<int>(scan.getAxis());
  const RankedTensorType type = tile::tile_type(scan.getSources()[0]);
  Slices slices = slices_along(threads_, scan.getSources(), Registers(type), axis);
  for (int64_t position = 1; position < std::ssize(slices); ++position) {
    slices[position] = combine(scan, slices[position - 1], slices[position]);
  }

  const Digit lanes = layout_of(type).lanes().front();
  if (lanes.axis == axis) {
    const Value lane = code_.urem(threads_.partition.lane, lanes.size);
    const auto after = [&](ValueRange earlier, ValueRange values, int64_t distance) {
      return choose(code_, code_.below(lane, distance), values, combine(scan, earlier, values));
    };
    Values totals = slices.rbegin()->second;
    for (int64_t distance = 1; distance < lanes.size; distance *= 2) {
      totals = after(shuffle(totals, &Instructions::shuffle_up, distance), totals, distance);
    }
    const Values before = shuffle(totals, &Instructions::shuffle_up, 1);
    for (Values& values : llvm::make_second_range(slices)) values = after(before, values, 1);
  }
  bind_slices(threads_, scan.getResults(), slices, axis);
}

}  // namespace tilewright::compiler::gpu
