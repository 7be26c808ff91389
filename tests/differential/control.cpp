// Loops and branches.
#include "tests/differential/generator.h"

namespace tilewright::testing::differential {
namespace {

/// More would make arrays large and runs slow.
constexpr std::int64_t max_instances = 64;
constexpr int carried_limit = 64;

}  // namespace

Tile Generator::any_condition() {
  if (choose_.percent(20)) return value({}, boolean, 1).tile;
  const Tile turn = instances_.back().number + number(choose_.below(3));
  return turn % choose_.between(2, 3) == 1;
}

void Generator::loop(std::int64_t length, int step, const std::function<void(const Tile&)>& body) {
  const int trips = std::max(static_cast<int>((length + step - 1) / step), 1);
  const Instance outer = instances_.back();
  const auto enter = [&](const Tile& position) {
    instances_.push_back({outer.number * trips + position / step, outer.count * trips});
  };
  // Some instances make fewer trips than others, or none.
  Tile stop = number(length);
  if (choose_.percent(30)) stop = stop - outer.number % choose_.between(2, 4) * step * choose_.between(1, 2);
  const Tile start = number(choose_.percent(15) ? step : 0);

  if (choose_.percent(15)) {
    Tile position = start;
    while_loop([&] { return position < stop; },
               [&] {
                 const Scope scope(*this);
                 enter(position);
                 body(position);
                 position += step;
               });
    return;
  }
  if (choose_.percent(12)) {
    // The position is carried, and need not be as aligned as the loop's own index.
    Tile position = start;
    for ([[maybe_unused]] const Index& trip : range(0, (stop - start + step - 1) / step * 16, 16)) {
      const Scope scope(*this);
      enter(position);
      body(position);
      position += step;
    }
    return;
  }
  const Tile stride = number(step);
  for (const Index& position : range(start, stop, stride).unroll(choose_.among({1, 1, 1, 1, 1, 2, 3}))) {
    const Scope scope(*this);
    enter(position);
    if (choose_.percent(12)) continue_if(any_condition());
    if (choose_.percent(8)) {
      when(any_condition(), [&] { body(position); });
    } else {
      body(position);
    }
  }
}

Value Generator::looped(const Shape& shape, DType dtype, int depth) {
  const auto settled = [&](const Value& from) { return within(converted(from, dtype), carried_limit).tile; };
  Tile carried = settled(value(shape, dtype, depth - 1));
  if (instances_.back().count > max_instances) return {carried, carried_limit};
  Tile previous = carried;
  const int axis = shape.rank() == 0 ? 0 : choose_.below(shape.rank());
  const std::int64_t step = shape.rank() == 0 ? 1 : shape[axis];
  const std::int64_t length = choose_.between(0, 5 * step);
  const Feed next = shape.rank() > 0 && choose_.percent(60) ? feed(shape, dtype, axis, length) : nullptr;
  loop(length, step, [&](const Tile& position) {
    values_.push_back({carried, carried_limit});
    if (next) values_.push_back(next(position));
    const Value term = next && choose_.percent(60) ? values_.back() : value(shape, dtype, depth);
    const Tile before = carried;
    carried = settled(combined({choose_.percent(15) ? previous : carried, carried_limit}, term));
    previous = before;
    if (has_room(4) && choose_.percent(20)) store({carried, carried_limit});
  });
  return {carried, carried_limit};
}

Value Generator::branched(const Shape& shape, DType dtype, int depth) {
  const Value first = value(shape, dtype, depth - 1);
  Value result = first;
  const std::function<void()> side = [&] {
    const Scope scope(*this);
    const Value other = value(shape, dtype, depth);
    result.tile = other.tile;
    result.bound = std::max(result.bound, other.bound);
    if (has_room(4) && choose_.percent(20)) store(first);
  };
  const Tile condition = any_condition();
  when(condition, side, choose_.percent(50) ? side : nullptr);
  return result;
}

}  // namespace tilewright::testing::differential
