#include "dsl/debug/checks.h"

#include "dsl/language/values.h"
#include "tilewright/operations.h"

namespace tilewright::detail {
namespace {

/// Counted from the start of the array's memory, and no longer from its base.
Tile from_origin(const ViewInfo& array, const Tile& offsets) {
  return array.origin == no_value ? offsets.to(i64) : offsets + tile_of(array.origin);
}

/// The offsets from its base of a view's lowest and highest elements, unless it has none.
struct Reach {
  Tile lowest = full({}, 0, i64);
  Tile highest = full({}, 0, i64);
  Tile is_empty = full({}, false, boolean);

  explicit Reach(const ViewInfo& view) {
    for (std::size_t axis = 0; axis < view.extents.size(); ++axis) {
      const Tile last = tile_of(view.extents[axis]).to(i64) - 1;
      const Tile distance = last * tile_of(view.strides[axis]);
      lowest += minimum(distance, 0);
      highest += maximum(distance, 0);
      is_empty = is_empty || last < 0;
    }
  }
};

/// Which of the offsets that are `used` lie outside the array's memory. The first is reported.
Tile find_strays(const ViewInfo& array, DType dtype, const Tile& offsets, const Tile& used,
                 std::string_view operation, Where where) {
  if (array.parameter < 0) {
    const Tile marked = used && offsets < null_mark + (mark_spacing / 2);
    log_failure({LogSite::Kind::address_access, where, std::string(operation)}, marked, offsets,
                size_in_bytes(dtype));
    return marked;
  }
  const Reach reach(Tracer::current().argument(array.parameter));
  const Tile size = select(reach.is_empty, 0, reach.highest + 1);
  const Tile outside = used && (offsets < 0 || offsets >= size);
  log_failure({LogSite::Kind::argument_access, where, std::string(operation), {}, array.parameter}, outside,
              offsets, size);
  return outside;
}

}  // namespace

void confine_access(Access& access, std::string_view operation) {
  Tracer& tracer = Tracer::current();
  const ViewInfo& array = access.view;
  const bool is_log = array.parameter < 0 && array.origin == no_value;
  const bool is_whole_argument = access.coordinates.empty() && array.origin == no_value;
  if (!array.extents.empty() || is_log || is_whole_argument) return;

  tracer.set_line(access.where);
  if (access.coordinates.empty()) access.coordinates = {tracer.integer(0, i32, access.where)};
  const Tile used = access.mask ? tile_of(*access.mask) : full({}, true, boolean);
  const Tile strays =
      find_strays(array, type_of(array.value).dtype, from_origin(array, tile_of(access.coordinates[0])), used,
                  operation, access.where);
  access.mask = broadcast(value_of(used && !strays, access.where), access.shape, access.where);
}

void confine_view(ViewInfo& view, const ViewInfo& array, const Tile& offset, DType dtype, Where where) {
  Tracer::current().set_line(where);
  const Tile origin = from_origin(array, offset);
  view.origin = value_of(origin, where);
  if (view.extents.empty()) return;  // Its accesses are checked as a pointer's are.

  const Reach reach(view);
  const Tile lowest = origin + reach.lowest;
  const Tile farthest = select(lowest < 0, lowest, origin + reach.highest);
  const Tile strays = find_strays(array, dtype, farthest, !reach.is_empty, "view", where);
  view.extents[0] = value_of(select(strays, 0, tile_of(view.extents[0])), where);
}

Tile mark_bad_addresses(const Tile& addresses, const Operand& offsets, DType dtype) {
  return select(addresses == 0, null_mark,
                select(addresses % size_in_bytes(dtype) != 0, misaligned_mark, offsets));
}

void check_multiple(const Tile& integers, std::int64_t factor, Where where) {
  Tracer::current().set_line(where);
  log_failure({LogSite::Kind::multiple, where}, integers % factor != 0, integers, factor);
}

}  // namespace tilewright::detail
