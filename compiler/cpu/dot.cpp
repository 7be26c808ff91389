// A dot widens its operands once, then sums blocks of the result in registers.
#include "compiler/cpu/lowering.h"
#include "compiler/scalar/convert.h"

namespace tilewright::compiler::cpu {
namespace {

// Twelve sums, two vectors of the right operand and one broadcast fill AVX2's sixteen registers.
constexpr int64_t block_rows = 6;
constexpr int64_t block_vectors = 2;

}  // namespace

void Lowering::lower_dot(tile::DotOp dot) {
  const Type total = dot.getType().getElementType();
  const Type element = tile::sum_type_of(getElementTypeOrSelf(dot.getLeft()));
  const int64_t rows = dot.getType().getDimSize(0);
  const int64_t columns = padded(dot.getType().getDimSize(1));
  const int64_t depth = tile::shape_of(dot.getLeft())[1];
  const int64_t panel = block_vectors * lanes_;
  const auto widened = [&](Value operand, const Index& index) {
    const Value wide = convert(code_, vector_at(operand, index), getElementTypeOrSelf(operand), element);
    return dot.getTf32()
               ? code_.bitcast(code_.bit_and(code_.bitcast(wide, code_.getI32Type()), -0x2000), element)
               : wide;
  };

  const Buffer left = allocate(RankedTensorType::get({rows, depth}, element));
  for_each({rows, depth}, lanes_,
           [&](const Index& index) { store_element(widened(dot.getLeft(), index), left, index); });
  // The right operand is kept in panels of one block's width, so that a block reads it in sequence.
  const Buffer right =
      allocate(RankedTensorType::get({llvm::divideCeilSigned(columns, panel), depth, panel}, element));
  for_each({depth, columns}, lanes_, [&](const Index& index) {
    store_element(widened(dot.getRight(), index), right,
                  {code_.udiv(index[1], panel), index[0], code_.urem(index[1], panel)});
  });

  const Buffer result = allocate(dot.getType());
  const auto sum_block = [&](Value row, int64_t height, Value column, int64_t vectors) {
    const Value panel_index = code_.udiv(column, panel);
    const auto step = [&](Value k, ValueRange sums) {
      Code::Values from_right;
      for (int64_t j = 0; j < vectors; ++j) {
        from_right.push_back(
            code_.load(vector_of(element), address_of(right, {panel_index, k, code_.i32(j * lanes_)}), 1));
      }
      Code::Values next;
      for (int64_t i = 0; i < height; ++i) {
        const Value from_left = splat(load_element(left, {code_.add(row, i), k}));
        for (const Value b : from_right) next.push_back(code_.multiply_add(from_left, b, sums[next.size()]));
      }
      return next;
    };
    const Code::Values zeros(height * vectors, code_.integer(vector_of(element), 0));
    const Code::Values sums = code_.loop(code_.i32(0), code_.i32(depth), code_.i32(1), zeros, step);
    for (int64_t i = 0; i < height * vectors; ++i) {
      store_element(convert(code_, sums[i], element, total), result,
                    {code_.add(row, i / vectors), code_.add(column, i % vectors * lanes_)});
    }
  };
  const auto sum_panel = [&](Value column, int64_t vectors) {
    const int64_t left_over = rows % block_rows;
    code_.repeat(rows - left_over, block_rows,
                 [&](Value row) { sum_block(row, block_rows, column, vectors); });
    if (left_over > 0) sum_block(code_.i32(rows - left_over), left_over, column, vectors);
  };
  const int64_t left_over = columns % panel;
  code_.repeat(columns - left_over, panel, [&](Value column) { sum_panel(column, block_vectors); });
  if (left_over > 0) sum_panel(code_.i32(columns - left_over), left_over / lanes_);

  buffers_[dot] = result;
  for_each(dot.getType().getShape(), lanes_, [&](const Index& index) {
    const Value product = vector_at(dot, index);
    const Value accumulator = vector_at(dot.getAccumulator(), index);
    store_element(dot.getScale() ? code_.multiply_add(product, vector_at(dot.getScale(), index), accumulator)
                                 : code_.sum(accumulator, product),
                  result, index);
  });
}

}  // namespace tilewright::compiler::cpu
