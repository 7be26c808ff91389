// Loads and stores move a row at a time: with one copy if it is contiguous and inside the view, else by
// element.
#include "compiler/cpu/lowering.h"
#include "compiler/scalar/convert.h"

namespace tilewright::compiler::cpu {

struct Lowering::Access {
  Access(Lowering& lowering, Value view_value, ValueRange coordinates, ArrayRef<int64_t> shape)
      : lowering(lowering),
        code(lowering.code_),
        view(view_value.getDefiningOp<tile::ViewOp>()),
        coordinates(coordinates),
        shape(shape),
        element(stored_type(view.getType().getElementType())) {
    for (const Value coordinate : coordinates) {
      positions.push_back(tile::is_tile(coordinate) ? lowering.buffer_of(coordinate) : Buffer());
    }
  }

  struct Place {
    Value address;
    Value inside;
  };

  /// Where an element of the tile lies. With `row_only`, its position within its row is not checked.
  Place locate(const Index& index, bool row_only = false) {
    Value offset = code.integer(code.getI64Type(), 0);
    Value inside = code.truth(true);
    const std::size_t leading = coordinates.size() - shape.size();
    for (const auto [axis, coordinate] : llvm::enumerate(coordinates)) {
      Value position;
      if (tile::is_tile(coordinate)) {
        Index along(shape.size(), code.i32(0));
        along[axis - leading] = index[axis - leading];
        position = code.resize(lowering.load_element(positions[axis], along), 64);
      } else {
        position = wide(coordinate);
        if (axis >= leading) position = code.add(position, code.resize(index[axis - leading], 64));
      }
      if (!row_only || axis + 1 < coordinates.size()) {
        inside = code.bit_and(inside, code.below(position, wide(view.getExtents()[axis])));
      }
      offset = code.add(offset, code.mul(position, wide(view.getStrides()[axis])));
    }
    return {code.offset(lowering.scalars_.at(view.getBase()), element, offset), inside};
  }

  /// Whether the tile's rows are contiguous and do not cross the view's edge.
  Value rows_are_whole() {
    if (tile::is_tile(coordinates.back())) return code.truth(false);
    const Value first = wide(coordinates.back());
    const Value extent = wide(view.getExtents().back());
    const Value inside =
        code.bit_and(code.below(first, extent), code.below(code.add(first, shape.back() - 1), extent));
    return code.bit_and(code.equal(wide(view.getStrides().back()), 1), inside);
  }

  /// Calls `whole` for each row that can be copied, `outside` for each that is not in the view, and `single`
  /// for each element of the others.
  void for_each_row(function_ref<void(const Index&, Value, Value)> whole,
                    function_ref<void(const Index&)> outside, function_ref<void(const Index&)> single) {
    const Value copyable = rows_are_whole();
    lowering.for_each(shape.drop_back(), 1, [&](const Index& row) {
      Index first = row;
      first.push_back(code.i32(0));
      const Place place = locate(first, /*row_only=*/true);
      const auto copy = [&] {
        whole(first, place.address, code.i32(shape.back() * tile::element_bytes(element)));
      };
      const auto by_element = [&] { lowering.for_each(shape.take_back(), 1, single, row); };
      code.when(place.inside, [&] { code.when(copyable, copy, by_element); }, [&] { outside(row); });
    });
  }

  Value wide(Value scalar) { return code.resize(lowering.scalars_.at(scalar), 64); }

  Lowering& lowering;
  Code& code;
  tile::ViewOp view;
  ValueRange coordinates;
  ArrayRef<int64_t> shape;
  Type element;
  SmallVector<Buffer> positions;
};

void Lowering::lower_load(tile::LoadOp load) {
  Access access(*this, load.getView(), load.getCoordinates(), tile::shape_of(load));
  const Value fill =
      load.getFill() ? to_stored(code_, scalars_.at(load.getFill())) : code_.integer(access.element, 0);
  const auto fetch = [&](const Index& index) {
    const Access::Place place = access.locate(index);
    return code_.branch(
        place.inside, access.element,
        [&] { return Code::Values{code_.load(access.element, place.address, 1)}; },
        [&] { return Code::Values{fill}; })[0];
  };
  if (!tile::is_tile(load)) {
    const Value scalar = from_stored(code_, fetch({}), load.getType());
    scalars_[load] = scalar;
    return;
  }
  const Buffer result = allocate(tile::tile_type(load));
  access.for_each_row(
      [&](const Index& first, Value address, Value bytes) {
        LLVM::MemcpyOp::create(code_, address_of(result, first), address, bytes, /*isVolatile=*/false);
      },
      [&](const Index& row) {
        for_each(
            access.shape.take_back(), lanes_,
            [&](const Index& index) { store_element(splat(fill), result, index); }, row);
      },
      [&](const Index& index) { store_element(fetch(index), result, index); });
  buffers_[load] = result;
}

void Lowering::lower_store(tile::StoreOp store) {
  const Value value = store.getValue();
  Access access(*this, store.getView(), store.getCoordinates(), tile::shape_of(value));
  const auto put = [&](Value element, const Index& index) {
    const Access::Place place = access.locate(index);
    code_.when(place.inside, [&] { code_.store(element, place.address, 1); });
  };
  if (!tile::is_tile(value)) {
    put(to_stored(code_, scalars_.at(value)), {});
    return;
  }
  const Buffer source = buffer_of(value);
  access.for_each_row(
      [&](const Index& first, Value address, Value bytes) {
        LLVM::MemcpyOp::create(code_, address, address_of(source, first), bytes, /*isVolatile=*/false);
      },
      [](const Index&) {}, [&](const Index& index) { put(load_element(source, index), index); });
}

}  // namespace tilewright::compiler::cpu
