#include "dsl/debug/log_format.h"
#include "dsl/language/values.h"
#include "tilewright/control.h"
#include "tilewright/operations.h"

namespace tilewright::detail {
namespace {

Pointers log_start(Where where) {
  Tracer& tracer = Tracer::current();
  const View log = tracer.add_view(i64, {.base = tracer.log_argument()}, where);
  return Tracer::pointers(log, tile_of(tracer.integer(0, i32, where)));
}

/// Each element's place in row-major order.
Tile positions_in(const Shape& shape) {
  Tile positions = full({}, 0, i32);
  int stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    positions += arange(shape[axis]).reshape(along_axis(shape.rank() - axis, 0, shape[axis])) * stride;
    stride *= static_cast<int>(shape[axis]);
  }
  return positions;
}

Tile least_element(const Tile& tile) {
  Tile least = tile;
  for (int axis = tile.shape().rank() - 1; axis >= 0; --axis) least = min(least, axis);
  return least;
}

Tile as_words(const Tile& tile) {
  return (is_floating(tile.dtype()) ? tile.to(f32).bitcast(i32) : tile).to(i64);
}

void write_header(const Pointers& record, int site, const Operand& mask) {
  (record + log_word::site).store(site, mask);
  for (int axis = 0; axis < 3; ++axis)
    (record + (log_word::program + axis)).store(program_id(axis).to(i64), mask);
}

}  // namespace

void log_print(LogSite site, const std::vector<Tile>& values) {
  const Pointers log = log_start(site.where);
  std::int64_t words = log_word::record_header;
  for (const Tile& value : values) {
    site.types.push_back({value.dtype(), value.shape()});
    words += value.shape().size();
  }
  const int number = Tracer::current().add_log_site(std::move(site));

  const Tile start = (log + log_word::reserved).atomic(Atomic::add, words);
  const auto write = [&] {
    const Pointers record = log + (start.to(i32) + log_word::first_print);
    write_header(record, number, true);
    std::int64_t next = log_word::record_header;
    for (const Tile& value : values) {
      (record + (positions_in(value.shape()) + next)).store(as_words(value));
      next += value.shape().size();
    }
    (log + log_word::written).atomic(Atomic::add, words);
  };
  when(start + words <= log_print_words, write, [&] { (log + log_word::dropped).atomic(Atomic::add, 1); });
}

void log_failure(LogSite site, const Tile& bad, const Tile& values, const Operand& limit) {
  const Pointers log = log_start(site.where);
  const Shape shape = bad.shape();
  site.types = {{values.dtype(), shape}};
  const int number = Tracer::current().add_log_site(std::move(site));

  const Tile positions = positions_in(shape);
  const Tile element = least_element(select(bad, positions, static_cast<int>(shape.size())));
  when(element < shape.size(), [&] {
    const Tile is_first = (log + log_word::failures).atomic(Atomic::add, 1) == 0;
    write_header(log, number, is_first);
    (log + log_word::element).store(element.to(i64), is_first);
    (log + log_word::value).store(as_words(values), is_first && positions == element);
    (log + log_word::limit).store(full({}, limit, i64), is_first);
  });
}

}  // namespace tilewright::detail
