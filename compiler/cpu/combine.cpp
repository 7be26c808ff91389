#include "compiler/cpu/lowering.h"
#include "compiler/scalar/convert.h"

namespace tilewright::compiler::cpu {

using Values = Code::Values;

Values Lowering::combine(Operation* op, ValueRange first, ValueRange second) {
  Block& body = tile::combiner_of(op).front();
  IRMapping values;
  values.map(body.getArguments(), llvm::concat<Value>(first, second));
  const auto lowered = [&](ValueRange sources) {
    return Values(llvm::map_range(sources, [&](Value source) { return values.lookup(source); }));
  };
  for (Operation& step : body.without_terminator()) {
    const Type type = Code::like(first.front(), held_type(step.getResult(0).getType()));
    values.map(step.getResult(0), compute(&step, lowered(step.getOperands()), type));
  }
  return lowered(body.getTerminator()->getOperands());
}

void Lowering::lower_reduce(tile::ReduceOp reduce) {
  const ValueRange sources = reduce.getSources();
  const unsigned axis = reduce.getAxis();
  const int64_t extent = tile::shape_of(sources[0])[axis];
  const bool along_vectors = axis + 1 == tile::shape_of(sources[0]).size();
  const int64_t step = along_vectors ? lanes_ : 1;
  // There is no identity to stand in for a row's padding, so its lanes are passed over.
  const auto combine_below = [&](ValueRange totals, ValueRange next, Value first_lane, int64_t limit) {
    Values combined = combine(reduce, totals, next);
    const Value real = code_.below(positions_from(first_lane), limit);
    for (const auto [value, total] : llvm::zip(combined, totals)) value = code_.select(real, value, total);
    return combined;
  };

  allocate_results(reduce);
  for_each(tile::shape_of(reduce->getResult(0)), lanes_, [&](const Index& index) {
    const auto vectors_at = [&](Value position) {
      Index from = index;
      from[axis] = position;
      return Values(llvm::map_range(sources, [&](Value source) { return vector_at(source, from); }));
    };
    Values totals = code_.loop(code_.i32(step), code_.i32(extent), code_.i32(step), vectors_at(code_.i32(0)),
                               [&](Value position, ValueRange so_far) {
                                 const Values next = vectors_at(position);
                                 return extent % step == 0 ? combine(reduce, so_far, next)
                                                           : combine_below(so_far, next, position, extent);
                               });
    for (int64_t distance = step / 2; distance > 0; distance /= 2) {
      const auto lanes =
          llvm::map_to_vector(llvm::seq<int64_t>(lanes_), [&](int64_t lane) { return lane ^ distance; });
      Values partners;
      for (const Value total : totals)
        partners.push_back(vector::ShuffleOp::create(code_, total, total, lanes));
      totals = combine_below(totals, partners, code_.i32(distance), extent);
    }
    for (const auto [total, result] : llvm::zip(totals, reduce.getResults()))
      store_element(total, buffers_.at(result), index);
  });
}

void Lowering::lower_scan(tile::ScanOp scan) {
  const auto sources =
      llvm::map_to_vector(scan.getSources(), [&](Value source) { return buffer_of(source); });
  const unsigned axis = scan.getAxis();
  SmallVector<int64_t> lines(sources[0].type.getShape());
  const int64_t extent = std::exchange(lines[axis], 1);

  allocate_results(scan);
  for_each(lines, 1, [&](const Index& line) {
    const auto step = [&](Value position, ValueRange earlier) {
      Index index = line;
      index[axis] = position;
      Values values;
      for (const Buffer& source : sources) {
        values.push_back(from_stored(code_, load_element(source, index), source.type.getElementType()));
      }
      if (!earlier.empty()) values = combine(scan, earlier, values);
      for (const auto [value, result] : llvm::zip(values, scan.getResults()))
        store_element(value, buffers_.at(result), index);
      return values;
    };
    code_.loop(code_.i32(1), code_.i32(extent), code_.i32(1), step(code_.i32(0), {}), step);
  });
}

}  // namespace tilewright::compiler::cpu
