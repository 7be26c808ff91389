// Each operation on layouts is checked against the positions that every thread holds, listed one by one.
#include "compiler/gpu/layout.h"

#include <algorithm>
#include <catch2/catch.hpp>
#include <map>
#include <numeric>
#include <set>

#include "tests/support/choices.h"

using namespace tilewright::compiler::gpu;
using std::int64_t;
using tilewright::testing::Choices;

namespace {

constexpr int seeds = 300;

/// For each thread, the positions in its registers.
using Holdings = std::vector<std::set<Position>>;

Holdings holdings_of(const Layout& layout, int rank) {
  Digits threads = layout.lanes();
  threads.insert(threads.end(), layout.warps().begin(), layout.warps().end());
  Holdings holdings(count_of(threads));
  for (int64_t thread = 0; thread < std::ssize(holdings); ++thread) {
    for (int64_t number = 0; number < count_of(layout.registers()); ++number) {
      Position position = position_of(layout.registers(), number, rank);
      std::ranges::transform(position, position_of(threads, thread, rank), position.begin(), std::plus());
      holdings[thread].insert(position);
    }
  }
  return holdings;
}

bool is_inside(const Position& position, const Position& shape) {
  return std::ranges::equal(position, shape,
                            [](int64_t at, int64_t extent) { return at >= 0 && at < extent; });
}

Holdings moved(const Holdings& holdings, const std::function<void(Position&)>& move) {
  Holdings result(holdings.size());
  for (std::size_t thread = 0; thread < holdings.size(); ++thread) {
    for (Position position : holdings[thread]) {
      move(position);
      result[thread].insert(position);
    }
  }
  return result;
}

Holdings without_padding(Holdings holdings, const Position& shape) {
  for (std::set<Position>& held : holdings) {
    std::erase_if(held, [&](const Position& position) { return !is_inside(position, shape); });
  }
  return holdings;
}

std::map<Position, int> holders_of(const Holdings& holdings) {
  std::map<Position, int> holders;
  for (const std::set<Position>& held : holdings) {
    for (const Position& position : held) ++holders[position];
  }
  return holders;
}

int64_t size_of(const Position& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

struct Sample {
  Position shape;
  Layout layout;

  int rank() const { return static_cast<int>(shape.size()); }
  Holdings holdings() const { return holdings_of(layout, rank()); }
};

/// Digits in any order of ownership, as matrix fragments have them. The tile may be smaller than they cover.
Sample any_sample(Choices& choose) {
  Position shape(choose.between(1, 3), 1);
  std::array<Digits, 3> owners;
  for (int digits = choose.between(1, 6); digits > 0; --digits) {
    const int owner = choose.below(3);
    const int64_t size = owner == 0 ? choose.among({1, 2, 2, 3, 4}) : choose.among({2, 2, 4});
    const int axis = choose.percent(15) ? Digit::no_axis : choose.below(std::ssize(shape));
    const int64_t stride = axis == Digit::no_axis ? 0 : std::exchange(shape[axis], shape[axis] * size);
    owners[owner].insert(owners[owner].begin() + choose.between(0, std::ssize(owners[owner])),
                         {size, axis, stride});
  }
  for (int64_t& extent : shape) extent -= choose.percent(20) ? choose.below(extent) : 0;
  return {shape, {owners[0], owners[1], owners[2]}};
}

Position any_shape_of_size(Choices& choose, int64_t size) {
  Position shape;
  for (int axes = choose.below(3); axes > 0; --axes) {
    shape.push_back(std::gcd<int64_t>(size, choose.among({1, 2, 3, 4, 6, 8, 16})));
    size /= shape.back();
  }
  shape.insert(shape.begin() + choose.between(0, std::ssize(shape)), size);
  return shape;
}

void for_each_sample(const std::function<void(const Sample&, Choices&)>& check) {
  for (int seed = 0; seed < seeds; ++seed) {
    Choices choose(seed);
    const Sample sample = any_sample(choose);
    CAPTURE(seed, sample.shape);
    check(sample, choose);
  }
}

bool holds_whole_runs(const Holdings& holdings, int axis, int64_t run) {
  // The neighbour of each element, round within its run, must be there too.
  return holdings ==
         moved(holdings, [&](Position& at) { at[axis] += at[axis] % run == run - 1 ? 1 - run : 1; });
}

}  // namespace

TEST_CASE("a blocked layout gives every element to some thread, in runs of the vector's length") {
  for (int seed = 0; seed < seeds / 2; ++seed) {
    Choices choose(seed);
    Position shape(choose.between(1, 3));
    for (int64_t& extent : shape) extent = choose.among({1, 2, 3, 7, 8, 12, 16, 33, 48, 112});
    while (size_of(shape) > 1000) *std::ranges::max_element(shape) /= 2;
    const int rank = static_cast<int>(shape.size());
    const int minor = choose.below(rank);
    const int64_t vector = std::gcd<int64_t>(shape[minor], choose.among({1, 2, 4, 8, 16}));
    const int lanes = choose.among({32, 64});
    const int warps = choose.among({1, 2, 4, 8});
    CAPTURE(seed, shape, minor, vector, lanes, warps);
    const Layout layout = Layout::blocked(shape, minor, vector, lanes, warps);
    const Holdings holdings = holdings_of(layout, rank);
    REQUIRE(count_of(layout.lanes()) == lanes);
    REQUIRE(count_of(layout.warps()) == warps);
    REQUIRE(std::ssize(holders_of(without_padding(holdings, shape))) == size_of(shape));
    REQUIRE(holds_whole_runs(holdings, minor, vector));
    if (size_of(shape) >= lanes * warps * vector) REQUIRE_FALSE(layout.is_replicated());
  }
}

TEST_CASE("a layout knows its reach, its padding, its replicas and its runs") {
  for_each_sample([](const Sample& sample, Choices&) {
    const Holdings holdings = sample.holdings();
    const std::map<Position, int> holders = holders_of(holdings);
    REQUIRE(sample.layout.is_padded(sample.shape) == (without_padding(holdings, sample.shape) != holdings));
    REQUIRE(sample.layout.is_replicated() == (holders.begin()->second > 1));
    for (int axis = 0; axis < sample.rank(); ++axis) {
      REQUIRE(sample.layout.covered(axis) == holders.rbegin()->first[axis] + 1);
      const int64_t run = sample.layout.thread_run(axis);
      REQUIRE(holds_whole_runs(holdings, axis, run));
      REQUIRE_FALSE(holds_whole_runs(holdings, axis, 2 * run));
    }
  });
}

TEST_CASE("dropping an axis of a layout, or swapping two, leaves every element with its threads") {
  for_each_sample([](const Sample& sample, Choices& choose) {
    const int a = choose.below(sample.rank());
    const int b = choose.below(sample.rank());
    REQUIRE(holdings_of(sample.layout.without(a), sample.rank()) ==
            moved(sample.holdings(), [&](Position& position) { position[a] = 0; }));
    const Layout swapped = sample.layout.with_axes_swapped(a, b);
    REQUIRE(holdings_of(swapped, sample.rank()) ==
            moved(sample.holdings(), [&](Position& position) { std::swap(position[a], position[b]); }));
    REQUIRE(swapped.with_axes_swapped(b, a) == sample.layout);
  });
}

TEST_CASE("a reshaped layout moves no element") {
  int found = 0;
  for_each_sample([&](const Sample& sample, Choices& choose) {
    const Position to = any_shape_of_size(choose, size_of(sample.shape));
    CAPTURE(to);
    const std::optional<Layout> reshaped = sample.layout.reshaped(sample.shape, to);
    if (!reshaped) return;
    ++found;
    const auto renumber = [&](Position& position) {
      int64_t number = 0;
      for (int axis = 0; axis < sample.rank(); ++axis)
        number = (number * sample.shape[axis]) + position[axis];
      position = to;
      for (std::size_t axis = to.size(); axis-- > 0; number /= to[axis]) position[axis] = number % to[axis];
    };
    REQUIRE(without_padding(holdings_of(*reshaped, static_cast<int>(to.size())), to) ==
            moved(without_padding(sample.holdings(), sample.shape), renumber));
  });
  CHECK(found > seeds / 2);
}

TEST_CASE("a sliced layout moves no element") {
  int found_past_the_start = 0;
  for_each_sample([&](const Sample& sample, Choices& choose) {
    const int axis = choose.below(sample.rank());
    const Holdings holdings = sample.holdings();
    for (int64_t begin = 0; begin < sample.shape[axis]; ++begin) {
      Position shape = sample.shape;
      shape[axis] = choose.between(1, shape[axis] - begin);
      CAPTURE(axis, begin, shape);
      const std::optional<Layout> sliced = sample.layout.sliced(axis, begin, shape[axis]);
      REQUIRE((sliced || begin > 0));
      if (!sliced) continue;
      found_past_the_start += begin > 0 ? 1 : 0;
      REQUIRE(without_padding(holdings_of(*sliced, sample.rank()), shape) ==
              without_padding(moved(holdings, [&](Position& position) { position[axis] -= begin; }), shape));
    }
  });
  CHECK(found_past_the_start > seeds / 10);
}

TEST_CASE("layouts are equal exactly when their threads hold the same elements") {
  const auto split = [](const Digits& digits) {
    Digits parts = {{1, 0, 5}};
    for (const Digit& digit : digits) {
      const int64_t low = std::gcd<int64_t>(digit.size, 2);
      parts.push_back({low, digit.axis, digit.stride});
      parts.push_back({digit.size / low, digit.axis, digit.stride * low});
    }
    return parts;
  };
  for_each_sample([&](const Sample& sample, Choices& choose) {
    const Layout& layout = sample.layout;
    Digits registers = split(layout.registers());
    std::ranges::reverse(registers);
    REQUIRE(Layout(registers, split(layout.lanes()), split(layout.warps())) == layout);

    Digits lanes = split(layout.lanes());
    std::swap(lanes[choose.below(std::ssize(lanes))], lanes.back());
    const Layout other(registers, lanes, layout.warps());
    REQUIRE((other == layout) == (holdings_of(other, sample.rank()) == sample.holdings()));
  });
}
