// What a random program needs from the host: its arrays, scalars and launch options.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tilewright/tilewright.h"

namespace tilewright::testing::differential {

constexpr int max_arrays = 18;
constexpr int max_scalars = 3;

struct Array {
  DType dtype = i32;
  Shape extents;
  Shape strides;
  std::int64_t misalignment = 0;  ///< In elements.
  int limit = 0;                  ///< It is filled with whole numbers from -limit to limit,
  std::vector<int> values;        ///< or it starts with these,
  std::optional<int> address_of;  ///< or it holds the address of another array.
  bool constant_last_extent = false;
  bool any_layout = false;
};

struct Plan {
  LaunchOptions options;
  std::vector<Array> arrays;
  std::array<std::int32_t, max_scalars> scalars{};
};

/// Traces the seed's program, and returns what it asked for. A kernel's arguments must be known before it is
/// traced, so this is called twice: first with no `views`, only to learn the plan.
Plan trace_program(std::uint64_t seed, std::span<const View> views, std::span<const Tile> scalars);

}  // namespace tilewright::testing::differential
