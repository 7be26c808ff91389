// Loads and stores move a row at a time: with one copy if it is contiguous and inside the view, else by
// element.
#include "compiler/cpu/lowering.h"
#include "compiler/scalar/atomic.h"
#include "compiler/scalar/convert.h"

namespace tilewright::compiler::cpu {

struct Lowering::Access {
  Access(Lowering& lowering, const tile::Elements& elements)
      : lowering(lowering),
        code(lowering.code_),
        elements(elements),
        view(elements.view.getDefiningOp<tile::ViewOp>()),
        coordinates(elements.coordinates),
        element(stored_type(view.getType().getElementType())) {
    if (const auto type = dyn_cast<RankedTensorType>(elements.type)) shape = type.getShape();
    for (const Value coordinate : coordinates) positions.push_back(buffer_if_tile(coordinate));
    if (elements.mask) mask = buffer_if_tile(elements.mask);
  }

  struct Place {
    Value address;
    Value inside;
  };

  /// Where an element of the tile lies. With `row_only`, its position within its row is not checked.
  Place locate(const Index& index, bool row_only = false) {
    if (elements.by_offsets()) return locate_by_offset(index);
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

  Place locate_by_offset(const Index& index) {
    const auto element_of = [&](Value value, const Buffer& buffer) {
      if (!tile::is_tile(value)) return lowering.scalars_.at(value);
      return from_stored(code, lowering.load_element(buffer, index), getElementTypeOrSelf(value));
    };
    return {
        code.offset(lowering.scalars_.at(view.getBase()), element, element_of(coordinates[0], positions[0])),
        elements.mask ? element_of(elements.mask, mask) : code.truth(true)};
  }

  /// What `action` gives for the element's address, or `otherwise` if it is not to be touched.
  Value if_inside(const Index& index, Value otherwise, function_ref<Value(Value)> action) {
    const Place place = locate(index);
    return code.branch(
        place.inside, otherwise.getType(), [&] { return Code::Values{action(place.address)}; },
        [&] { return Code::Values{otherwise}; })[0];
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
    if (elements.by_offsets()) {
      lowering.for_each(shape, 1, single);
      return;
    }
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

  Buffer buffer_if_tile(Value value) { return tile::is_tile(value) ? lowering.buffer_of(value) : Buffer(); }
  Value wide(Value scalar) { return code.resize(lowering.scalars_.at(scalar), 64); }

  Lowering& lowering;
  Code& code;
  tile::Elements elements;
  tile::ViewOp view;
  ValueRange coordinates;
  ArrayRef<int64_t> shape;
  Type element;
  SmallVector<Buffer> positions;
  Buffer mask;
};

void Lowering::lower_load(tile::LoadOp load) {
  Access access(*this, load.elements());
  const Value fill =
      load.getFill() ? to_stored(code_, scalars_.at(load.getFill())) : code_.integer(access.element, 0);
  const auto fetch = [&](const Index& index) {
    return access.if_inside(index, fill,
                            [&](Value address) { return code_.load(access.element, address, 1); });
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
  Access access(*this, store.elements());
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

void Lowering::lower_atomic(tile::AtomicOp atomic) {
  const AtomicSupport support;
  Access access(*this, atomic.elements());
  const Buffer values = buffer_of(atomic.getValue());
  const Buffer expected = atomic.getExpected() ? buffer_of(atomic.getExpected()) : Buffer();
  const Buffer result = allocate(atomic.getType());
  fence_for(code_, support, atomic, /*before=*/true);
  for_each(access.shape, 1, [&](const Index& index) {
    const auto update = [&](Value address) {
      const Value wanted = atomic.getExpected() ? load_element(expected, index) : Value();
      return update_atomically(code_, support, atomic, address, load_element(values, index), wanted);
    };
    store_element(access.if_inside(index, code_.integer(access.element, 0), update), result, index);
  });
  fence_for(code_, support, atomic, /*before=*/false);
  buffers_[atomic] = result;
}

}  // namespace tilewright::compiler::cpu
