#include "tilewright/debug.h"

#include "dsl/language/values.h"
#include "tilewright/operations.h"

namespace tilewright {
using namespace detail;

void detail::print_values(const Label& label, const std::vector<Operand>& values) {
  std::vector<Tile> tiles;
  tiles.reserve(values.size());
  for (const Operand& value : values)
    tiles.push_back(tile_of(value_as(value, Tracer::current().dtype_of(value))));
  log_print({LogSite::Kind::print, label.where, label.text}, tiles);
}

void assert_that(const Operand& condition, std::string_view message) {
  Tracer& tracer = Tracer::current();
  const Where where = condition.where();
  if (const DType dtype = tracer.dtype_of(condition); dtype != boolean) {
    fail(where, "assert_that: takes bool, not {}; compare first", name_of(dtype));
  }
  if (!tracer.debugging()) return;
  const Tile failed = !condition;
  log_failure({LogSite::Kind::assertion, where, std::string(message)}, failed, failed);
}

}  // namespace tilewright
