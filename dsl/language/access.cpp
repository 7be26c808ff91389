#include "dsl/language/access.h"

#include <array>

#include "dsl/debug/checks.h"
#include "dsl/language/values.h"

namespace tilewright::detail {

void Access::check_type(ValueId value, std::string_view operation) const {
  const DType given = type_of(value).dtype;
  if (given == dtype()) return;
  fail(where, "{}: the tile is {} and the view is {}; convert it with `.to(view.dtype())`{}", operation,
       name_of(given), name_of(dtype()), promotion_hint(dtype(), given));
}

Access Access::confined(std::string_view operation) const {
  Access access = *this;
  if (Tracer::current().debugging()) confine_access(access, operation);
  return access;
}

std::vector<ValueId> Access::operands() const {
  std::vector<ValueId> all = {view.value};
  all.insert(all.end(), coordinates.begin(), coordinates.end());
  if (mask) all.push_back(*mask);
  return all;
}

ValueId Access::load(std::optional<ValueId> fill) const {
  const Access safe = confined("load");
  std::vector<ValueId> all = safe.operands();
  if (fill) all.push_back(*fill);
  Tracer::current().note_access(view, &Usage::loaded);
  return Tracer::current().emit(
      "tile.load", all, {dtype(), shape}, where,
      fmt::format("operandSegmentSizes = array<i32: 1, {}, {:d}, {:d}>", safe.coordinates.size(),
                  safe.mask.has_value(), fill.has_value()));
}

void Access::store(ValueId value) const {
  Tracer& tracer = Tracer::current();
  value = tracer.demoted(value, dtype());
  check_type(value, "store");
  const Access safe = confined("store");
  std::vector<ValueId> all = safe.operands();
  all.insert(all.begin(), value);
  tracer.note_access(view, &Usage::stored);
  tracer.emit_all("tile.store", all, {}, where,
                  fmt::format("operandSegmentSizes = array<i32: 1, 1, {}, {:d}>", safe.coordinates.size(),
                              safe.mask.has_value()));
}

ValueId Access::atomic(Atomic operation, ValueId value, Ordering ordering,
                       std::optional<ValueId> expected) const {
  constexpr std::array operations = {"add", "min", "max", "exchange", "bit_and", "bit_or", "bit_xor"};
  constexpr std::array orderings = {"relaxed", "acquire", "release", "acquire_release"};
  Tracer& tracer = Tracer::current();
  value = tracer.demoted(value, dtype());
  check_type(value, "atomic");
  if (expected) check_type(*expected, "atomic");
  const bool floating = is_floating(dtype());
  if (size_in_bytes(dtype()) < (operation == Atomic::add && floating ? 2 : 4) ||
      (floating && operation > Atomic::exchange)) {
    fail(where,
         "atomic: cannot {} {}; it takes integers of 32 and 64 bits, and f32 but for the bit operations, and "
         "adds f16 and bf16",
         operations.at(static_cast<int>(operation)), name_of(dtype()));
  }
  if (shape.rank() == 0) {
    // The operation takes only tiles, so that one thread makes it and the others are told the result.
    const auto as_tile = [&](ValueId scalar) { return reshape(scalar, {1}, where); };
    Access single = *this;
    single.shape = {1};
    if (view.extents.empty())
      single.coordinates = {as_tile(coordinates.empty() ? tracer.integer(0, i32, where) : coordinates[0])};
    if (mask) single.mask = as_tile(*mask);
    if (expected) expected = as_tile(*expected);
    return reshape(single.atomic(operation, as_tile(value), ordering, expected), {}, where);
  }
  const Access safe = confined("atomic");
  std::vector<ValueId> all = safe.operands();
  all.insert(all.begin(), value);
  if (expected) all.push_back(*expected);
  tracer.note_access(view, &Usage::updated);
  return tracer.emit(
      "tile.atomic", all, {dtype(), shape}, where,
      fmt::format(
          "kind = #tile.atomic<{}{}>, ordering = #tile.ordering<{}>, "
          "operandSegmentSizes = array<i32: 1, 1, {}, {:d}, {:d}>",
          is_unsigned(dtype()) && (operation == Atomic::min || operation == Atomic::max) ? "unsigned_" : "",
          operations.at(static_cast<int>(operation)), orderings.at(static_cast<int>(ordering)),
          safe.coordinates.size(), safe.mask.has_value(), expected.has_value()));
}

}  // namespace tilewright::detail
