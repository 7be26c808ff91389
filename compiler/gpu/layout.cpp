#include "compiler/gpu/layout.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>
#include <tuple>

namespace tilewright::compiler::gpu {
namespace {

using std::int64_t;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
int64_t power_of_two_in(int64_t number) { return number & -number; }

/// Drops digits of size 1, and joins neighbours that count on from one another.
Digits merged(const Digits& digits) {
  Digits result;
  for (Digit digit : digits) {
    if (digit.size == 1) continue;
    if (digit.axis == Digit::no_axis) digit.stride = 0;
    if (!result.empty() && result.back().axis == digit.axis &&
        result.back().stride * result.back().size == digit.stride) {
      result.back().size *= digit.size;
    } else {
      result.push_back(digit);
    }
  }
  return result;
}

/// Deals `count` threads out over the axes in `order`, each of which already has `covered` elements.
Digits deal(int64_t count, const std::vector<int>& order, Extents shape, Position& covered) {
  Digits digits;
  // First without padding, where that leaves a run worth coalescing; then with it.
  for (const bool may_pad : {false, true}) {
    for (const int axis : order) {
      const int64_t left = divide_up(shape[axis], covered[axis]);
      const auto rounded = static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(left)));
      const bool pad = may_pad || (covered[axis] * power_of_two_in(left) < 16 && axis == order.front());
      const int64_t size = std::min(count, pad ? rounded : power_of_two_in(left));
      digits.push_back({size, axis, covered[axis]});
      covered[axis] *= size;
      count /= size;
    }
  }
  digits.push_back({count});
  return digits;
}

/// How many elements one step along the axis passes, in row-major order.
int64_t step_of(Extents shape, int axis) {
  return std::accumulate(shape.begin() + axis + 1, shape.end(), int64_t{1}, std::multiplies<>());
}

}  // namespace

int64_t count_of(const Digits& digits) {
  int64_t count = 1;
  for (const Digit& digit : digits) count *= digit.size;
  return count;
}

Position position_of(const Digits& digits, int64_t number, int rank) {
  Position position(rank);
  for (const Digit& digit : digits) {
    if (digit.axis != Digit::no_axis) position[digit.axis] += number % digit.size * digit.stride;
    number /= digit.size;
  }
  return position;
}

std::optional<int> kept_axis(Extents from, int axis, Extents to) {
  for (int kept = 0; from[axis] > 1 && kept < std::ssize(to); ++kept) {
    if (to[kept] == from[axis] && step_of(to, kept) == step_of(from, axis)) return kept;
  }
  return std::nullopt;
}

Layout::Layout(Digits registers, const Digits& lanes, const Digits& warps)
    : lanes_(merged(lanes)), warps_(merged(warps)) {
  std::erase_if(registers, [](const Digit& digit) { return digit.axis == Digit::no_axis; });
  std::ranges::sort(registers, {}, [](const Digit& digit) { return std::tuple(-digit.axis, digit.stride); });
  registers_ = merged(registers);
}

Layout Layout::blocked(Extents shape, int minor, int64_t vector, int lanes, int warps) {
  const int rank = static_cast<int>(shape.size());
  std::vector<int> order = {minor};
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (axis != minor) order.push_back(axis);
  }
  Position covered(rank, 1);
  covered[minor] = vector;
  const Digits lane_digits = deal(lanes, order, shape, covered);
  // Warps take other axes first, so that a row is reduced within one warp.
  std::ranges::rotate(order, order.begin() + 1);
  const Digits warp_digits = deal(warps, order, shape, covered);
  Digits registers = {{vector, minor, 1}};
  for (const int axis : order)
    registers.push_back({divide_up(shape[axis], covered[axis]), axis, covered[axis]});
  return {registers, lane_digits, warp_digits};
}

template <typename Change>
Layout Layout::map(Change change) const {
  const auto changed = [&](const Digits& digits) {
    Digits result;
    for (const Digit& digit : digits) {
      const Digits parts = digit.axis == Digit::no_axis ? Digits{digit} : change(digit);
      result.insert(result.end(), parts.begin(), parts.end());
    }
    return result;
  };
  return {changed(registers_), changed(lanes_), changed(warps_)};
}

Digits Layout::all_digits() const {
  Digits digits = registers_;
  digits.insert(digits.end(), lanes_.begin(), lanes_.end());
  digits.insert(digits.end(), warps_.begin(), warps_.end());
  return digits;
}

int64_t Layout::covered(int axis) const {
  int64_t last = 0;
  for (const Digit& digit : all_digits()) {
    if (digit.axis == axis) last += (digit.size - 1) * digit.stride;
  }
  return last + 1;
}

bool Layout::is_padded(Extents shape) const {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (covered(axis) != shape[axis]) return true;
  }
  return false;
}

int64_t Layout::thread_run(int axis) const {
  const auto run =
      std::ranges::find_if(registers_, [&](const Digit& d) { return d.axis == axis && d.stride == 1; });
  return run == registers_.end() ? 1 : power_of_two_in(run->size);
}

int64_t Layout::warp_run(int axis) const {
  int64_t run = thread_run(axis);
  for (const Digit& digit : lanes_) {
    if (digit.axis == axis && digit.stride == run) run *= digit.size;
  }
  return run;
}

Layout Layout::without(int axis) const {
  return map([&](const Digit& digit) { return Digits{digit.axis == axis ? Digit{digit.size} : digit}; });
}

Layout Layout::with_axes_swapped(int first, int second) const {
  return map([&](Digit digit) {
    if (digit.axis == first || digit.axis == second) digit.axis = first + second - digit.axis;
    return Digits{digit};
  });
}

std::optional<Layout> Layout::regrouped(int axis) const {
  Digits registers = registers_, lanes = lanes_;
  const auto pair = std::ranges::find(registers, Digit{2, axis, 1});
  if (lanes.empty() || lanes.front() != Digit{4, axis, 2} || pair == registers.end() ||
      pair + 1 == registers.end())
    return std::nullopt;
  Digit& groups = pair[1];
  if (groups.axis != axis || groups.stride != 8 || groups.size % 4 != 0) return std::nullopt;
  pair->size = 8;
  groups = {groups.size / 4, axis, 32};
  lanes.front().stride = 8;
  return Layout(registers, lanes, warps_);
}

bool Layout::is_replicated() const {
  return std::ranges::any_of(all_digits(), [](const Digit& digit) { return digit.axis == Digit::no_axis; });
}

std::optional<Layout> Layout::sliced(int axis, int64_t begin, int64_t extent) const {
  // Only the most significant digit on the axis can be cut short, and only if it counts registers.
  Digits registers = registers_;
  const auto top = std::ranges::find_if(registers, [&](const Digit& digit) {
    return digit.axis == axis && digit.size * digit.stride == covered(axis);
  });
  if (top == registers.end()) return begin == 0 ? std::optional(*this) : std::nullopt;
  if (begin % top->stride != 0) return std::nullopt;
  top->size = divide_up(extent, top->stride);
  return Layout(registers, lanes_, warps_);
}

std::optional<Layout> Layout::reshaped(Extents from, Extents to) const {
  bool possible = true;
  const Layout result = map([&](Digit digit) {
    // An axis that is kept whole may be padded. Any other must be covered exactly.
    if (const std::optional<int> kept = kept_axis(from, digit.axis, to))
      return Digits{{digit.size, *kept, digit.stride}};
    possible = possible && covered(digit.axis) == from[digit.axis];
    Digits parts;
    int64_t step = digit.stride * step_of(from, digit.axis);
    for (int axis = static_cast<int>(to.size()) - 1; possible && axis >= 0 && digit.size > 1; --axis) {
      const int64_t next_axis_step = step_of(to, axis) * to[axis];
      if (step >= next_axis_step) continue;
      const int64_t size = std::min(digit.size, next_axis_step / step);
      possible =
          step % step_of(to, axis) == 0 && next_axis_step % (step * size) == 0 && digit.size % size == 0;
      parts.push_back({size, axis, step / step_of(to, axis)});
      step *= size;
      digit.size /= size;
    }
    return parts;
  });
  return possible ? std::optional(result) : std::nullopt;
}

}  // namespace tilewright::compiler::gpu
