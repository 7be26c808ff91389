// Operations with all that the lesson's lacks, for test_operations.py.
#include "tilewright/operation.h"

namespace tw = tilewright;

static void scale(const tw::View& x, const tw::Scalar<float>& factor, const tw::View& out) {
  for (const auto& [m, n] : tw::tiles_of(out, {4, 16}))
    out.store({m, n}, (x.load({m, n}, {4, 16}).to(tw::f32) * factor).to(out.dtype()));
}

static void add_to(const tw::View& x, const tw::View& total) {
  for (const auto& [m, n] : tw::tiles_of(total, {4, 16}))
    total.store({m, n}, total.load({m, n}, {4, 16}) + x.load({m, n}, {4, 16}));
}

/// y = x * factor, through scratch, and head = the first columns of x.
static tw::Calls bind_scaled(const tw::Operands& in, const tw::Knobs& /*knobs*/) {
  static const auto kernel = tw::kernel("scale", scale);
  const tw::TensorView between(in["x"].device(), in["room"].data(), tw::f32, in["x"].shape());
  return {kernel.bind({}, in["x"], in.number("factor"), between),
          kernel.bind({}, between, in.size("negate") != 0 ? -1 : 1, in["y"]),
          kernel.bind({}, in["x"], 1, in["head"])};
}

const tw::Operation scaled({
    .name = "scaled",
    .operands = {tw::input("x", {"M", "K"}, tw::f32), tw::output("y", {"M", "K"}, {tw::f32, tw::f16}),
                 tw::output("head", {"M", "K / parts - 1"}, tw::like("y")),
                 tw::scratch("room", [](const tw::Sizes& s) { return 4 * s.size("M") * s.size("K"); })},
    .options = {{"factor", 2.0}, {"parts", 2}, {"negate", false}},
    .bind = bind_scaled,
});
TILEWRIGHT_EXPORT(scaled);

const tw::Operation accumulate({
    .name = "accumulate",
    .operands = {tw::input("x", {"M", "K"}, tw::f32), tw::in_place("total", {"M", "K"}, tw::f32)},
    .bind =
        [](const tw::Operands& in, const tw::Knobs& /*knobs*/) {
          static const auto kernel = tw::kernel("add_to", add_to);
          return kernel.bind({}, in["x"], in["total"]);
        },
});
TILEWRIGHT_EXPORT(accumulate);

/// Adds x to both totals, and gives the first times the lesser of `cap` and 2.
const tw::Operation accumulate_twice({
    .name = "accumulate_twice",
    .operands = {tw::input("x", {"M", "K"}, tw::f32), tw::in_place("first", {"M", "K"}, tw::f32),
                 tw::in_place("second", {"M", "K"}, tw::f32), tw::output("out", {"M", "K"}, tw::f32)},
    .options = {{"cap", std::numeric_limits<double>::infinity()}},
    .bind =
        [](const tw::Operands& in, const tw::Knobs& /*knobs*/) {
          static const auto adder = tw::kernel("add_to", add_to);
          static const auto scaler = tw::kernel("scale", scale);
          return tw::Calls{adder.bind({}, in["x"], in["first"]), adder.bind({}, in["x"], in["second"]),
                           scaler.bind({}, in["first"], std::min(in.number("cap"), 2.0F), in["out"])};
        },
});
TILEWRIGHT_EXPORT(accumulate_twice);

const tw::Operation maybe_accumulate({
    .name = "maybe_accumulate",
    .operands = {tw::input("x", {"M", "K"}, tw::f32),
                 tw::output("total", {"M", "K"}, tw::f32).updated_if([](const tw::Sizes& /*s*/) {
                   return true;
                 })},
    .bind = accumulate.description().bind,
});
TILEWRIGHT_EXPORT(maybe_accumulate);
