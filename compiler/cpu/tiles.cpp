#include "compiler/cpu/lowering.h"
#include "compiler/scalar/convert.h"

namespace tilewright::compiler::cpu {

Lowering::Buffer Lowering::allocate(RankedTensorType type) {
  constexpr int64_t cache_line_bytes = 64;
  const Value address = code_.offset(scratch_, code_.getI8Type(), code_.i32(scratch_bytes_));
  scratch_bytes_ += llvm::alignTo(bytes_of(type), cache_line_bytes);
  return {address, type};
}

int64_t Lowering::bytes_of(RankedTensorType type) const {
  const int64_t row = type.getShape().back();
  return type.getNumElements() / row * padded(row) * tile::element_bytes(type);
}

Value Lowering::splat(Value scalar) {
  return vector::BroadcastOp::create(code_, vector_of(scalar.getType()), scalar);
}

Value Lowering::positions_from(Value first) {
  const auto lanes = llvm::to_vector(llvm::seq<std::int32_t>(lanes_));
  return code_.add(splat(first), arith::ConstantOp::create(code_, code_.getI32VectorAttr(lanes)).getResult());
}

Value Lowering::address_of(const Buffer& buffer, ArrayRef<Value> index) {
  Value offset = code_.i32(0);
  for (const auto [axis, extent] : llvm::enumerate(buffer.type.getShape())) {
    offset = code_.add(code_.mul(offset, axis + 1 == index.size() ? padded(extent) : extent), index[axis]);
  }
  return code_.offset(buffer.address, stored_type(buffer.type.getElementType()), offset);
}

Value Lowering::load_element(const Buffer& buffer, ArrayRef<Value> index) {
  return code_.load(stored_type(buffer.type.getElementType()), address_of(buffer, index), 1);
}

void Lowering::store_element(Value element, const Buffer& buffer, ArrayRef<Value> index) {
  code_.store(to_stored(code_, element), address_of(buffer, index), 1);
}

void Lowering::for_each(ArrayRef<int64_t> shape, int64_t step, function_ref<void(const Index&)> body,
                        Index outer) {
  if (shape.empty()) {
    body(outer);
    return;
  }
  code_.repeat(shape.front(), shape.size() == 1 ? step : 1, [&](Value position) {
    outer.push_back(position);
    for_each(shape.drop_front(), step, body, outer);
  });
}

Value Lowering::compute(Operation* op, ValueRange operands, Type result) {
  if (auto cast = dyn_cast<tile::CastOp>(op)) {
    return convert(code_, operands[0], getElementTypeOrSelf(cast.getSource()),
                   getElementTypeOrSelf(cast.getType()));
  }

  return code_.apply(op, operands, result);
}

Value Lowering::vector_at(Value tile, const Index& index) {
  const Type element = getElementTypeOrSelf(tile);
  if (const auto stored = buffers_.find(tile); stored != buffers_.end()) {
    const Value address = address_of(stored->second, index);
    return from_stored(code_, code_.load(vector_of(stored_type(element)), address, 1), element);
  }
  Operation* op = tile.getDefiningOp();
  if (auto filled = dyn_cast<tile::SplatOp>(op)) return splat(scalars_.at(filled.getSource()));
  if (isa<tile::IotaOp>(op)) return positions_from(index[0]);
  if (auto broadcast = dyn_cast<tile::BroadcastOp>(op)) {
    const ArrayRef<int64_t> from = tile::shape_of(broadcast.getSource());
    Index source = index;
    for (const auto [axis, extent] : llvm::enumerate(from)) {
      if (extent == 1) source[axis] = code_.i32(0);
    }
    const Value row = vector_at(broadcast.getSource(), source);
    return from.back() == 1 ? splat(vector::ExtractOp::create(code_, row, 0)) : row;
  }
  const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return tile::is_tile(operand) ? vector_at(operand, index) : scalars_.at(operand);
  });
  return compute(op, operands, vector_of(held_type(element)));
}

void Lowering::write_tile(Value tile, const Buffer& buffer) {
  for_each(buffer.type.getShape(), lanes_,
           [&](const Index& index) { store_element(vector_at(tile, index), buffer, index); });
}

Lowering::Buffer Lowering::buffer_of(Value tile) {
  if (const auto stored = buffers_.find(tile); stored != buffers_.end()) return stored->second;
  const Buffer buffer = allocate(tile::tile_type(tile));
  write_tile(tile, buffer);
  return buffer;
}

void Lowering::lower_rearrangement(Operation* op) {
  const Buffer source = buffer_of(op->getOperand(0));
  const Buffer result = allocate(tile::tile_type(op->getResult(0)));
  for_each(result.type.getShape(), 1, [&](const Index& index) {
    Index from = index;
    if (auto transpose = dyn_cast<tile::TransposeOp>(op)) {
      std::swap(from[transpose.getAxes()[0]], from[transpose.getAxes()[1]]);
    } else if (auto slice = dyn_cast<tile::SliceOp>(op)) {
      from[slice.getAxis()] = code_.add(from[slice.getAxis()], static_cast<int64_t>(slice.getBegin()));
    } else {
      Value linear = code_.i32(0);
      for (const auto [position, extent] : llvm::zip(index, result.type.getShape())) {
        linear = code_.add(code_.mul(linear, extent), position);
      }
      from.resize(source.type.getRank());
      for (int64_t axis = source.type.getRank() - 1; axis >= 0; --axis) {
        from[axis] = code_.urem(linear, source.type.getDimSize(axis));
        linear = code_.udiv(linear, source.type.getDimSize(axis));
      }
    }
    store_element(load_element(source, from), result, index);
  });
  buffers_[op->getResult(0)] = result;
}

void Lowering::lower_concatenate(tile::ConcatenateOp concatenate) {
  const Buffer result = allocate(concatenate.getType());
  const unsigned axis = concatenate.getAxis();
  int64_t begin = 0;
  for (const Value part : concatenate.getParts()) {
    const Buffer source = buffer_of(part);
    for_each(source.type.getShape(), 1, [&](const Index& index) {
      Index to = index;
      to[axis] = code_.add(to[axis], begin);
      store_element(load_element(source, index), result, to);
    });
    begin += source.type.getDimSize(axis);
  }
  buffers_[concatenate] = result;
}

}  // namespace tilewright::compiler::cpu
