#include "dsl/trace/message.h"
#include "tilewright/standard.h"

namespace tilewright {
namespace {

Tile as_f32(const Tile& x, std::string_view function, Where where) {
  if (!is_floating(x.dtype()))
    detail::fail(where, "{}: takes floats, not {}; convert the tile with `to`", function, name_of(x.dtype()));
  return x.to(f32, where);
}

}  // namespace

Tile cdiv(const Operand& a, const Operand& b) { return a / b + (a % b > 0); }

Tile sigmoid(const Tile& x, Where where) {
  return fast_divide(1, 1 + exp(-as_f32(x, "sigmoid", where))).to(x.dtype(), where);
}

Tile softmax(const Tile& x, int axis, Where where) {
  const Tile values = as_f32(x, "softmax", where);
  const Tile weights = exp(values - max(values, axis, keep_axis, where));
  return (weights * (1 / sum(weights, axis, keep_axis, where))).to(x.dtype(), where);
}

}  // namespace tilewright
