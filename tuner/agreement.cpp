#include "tuner/agreement.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <span>

#include "tuner/parallel.h"

namespace tilewright::tuner {
namespace {

/// Fewer elements say too little about their scale.
constexpr std::int64_t shortest_line = 8;
/// Magnitudes with a gap of this ratio between them may be of different populations.
constexpr double least_gap = 16;
/// The part of the tolerance that an updated element gets for its own rounding, whatever the update's size.
constexpr double share_for_rounding = 1e-3;

/// Ascending, finite and not zero.
using Magnitudes = std::span<const double>;

std::vector<double> ascending(std::vector<double> sizes) {
  std::erase_if(sizes, [](double size) { return !std::isfinite(size) || size == 0; });
  std::ranges::sort(sizes);
  return sizes;
}

void multiply(float& scale, double factor) {
  scale = static_cast<float>(std::min<double>(scale * factor, std::numeric_limits<float>::max()));
}

/// Masks are nearly one value and well above the rest, or a few values and far above it. Sums that could
/// cancel are neither.
Magnitudes without_masks(Magnitudes sizes) {
  auto count_within = [&](double ratio) -> std::size_t {
    return sizes.end() - std::ranges::lower_bound(sizes, sizes.back() / ratio);
  };
  while (!sizes.empty()) {
    if (const std::size_t same = count_within(1.01); same > 1 && same == count_within(least_gap)) {
      sizes = sizes.first(sizes.size() - same);
    } else if (const std::size_t alike = count_within(4);
               alike > 1 && alike < sizes.size() && alike == count_within(4 * least_gap * least_gap)) {
      sizes = sizes.first(sizes.size() - alike);
    } else {
      break;
    }
  }
  return sizes;
}

/// Sums are spread evenly round zero, so n of them lie below a gap of ratio r with a chance of r^-n. A gap
/// whose chance is under 1e-14, or 1e-7 if they were then squared, ends the population.
Magnitudes lowest_population(Magnitudes sizes) {
  for (std::size_t count = 1; count < sizes.size(); ++count) {
    const double ratio = sizes[count] / sizes[count - 1];
    if (ratio >= least_gap && static_cast<double>(count) * std::log10(ratio) > 14) return sizes.first(count);
  }
  return sizes;
}

/// The root mean square, with a margin for a small sample. It is cut down if the smallest `share` of them
/// are far smaller than sums of that size would be.
double level_of(Magnitudes sizes, double share) {
  const auto count = static_cast<double>(sizes.size());
  double squares = 0;
  for (const double size : sizes) squares += size * size;
  const std::size_t low =
      std::min(sizes.size(), std::max<std::size_t>(16, static_cast<std::size_t>(count * share)));
  return std::min({std::sqrt(squares / count) * (1 + 4 / std::sqrt(count)), sizes.back(),
                   8 * sizes[low - 1] * count / static_cast<double>(low)});
}

struct Axis {
  std::int64_t extent;
  std::int64_t stride;
};

/// The longest first. If none is long enough, all the elements are one line.
std::vector<Axis> long_axes(const Shape& shape) {
  std::vector<Axis> axes;
  std::int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; stride *= shape[axis--]) {
    if (shape[axis] >= shortest_line) axes.push_back({shape[axis], stride});
  }
  std::ranges::sort(axes, {}, [](Axis axis) { return std::pair(-axis.extent, axis.stride); });
  if (axes.empty()) axes.push_back({shape.size(), 1});
  return axes;
}

using ValueAt = std::function<double(std::int64_t)>;

/// What one line says of its scale.
struct Evidence {
  double level = 1;
  std::int64_t elements = 0;
};

/// Multiplies the scales of one line by its level. With no other axis to tell which elements are the small
/// ones, their magnitudes must, and each population gets its own level.
Evidence scale_line(const ValueAt& value, std::span<float> scales, std::int64_t first, Axis axis,
                    bool is_only_axis) {
  std::vector<double> line(axis.extent);
  for (std::int64_t step = 0; step < axis.extent; ++step)
    line[step] = std::abs(value(first + step * axis.stride));
  const std::vector<double> plain = ascending(line);
  const Magnitudes unmasked = without_masks(plain);
  if (unmasked.empty()) return {};
  for (std::int64_t step = 0; step < axis.extent; ++step)
    line[step] = line[step] <= unmasked.back() ? line[step] / scales[first + step * axis.stride] : 0;
  const std::vector<double> relative = ascending(line);
  if (relative.empty()) return {};

  std::vector<std::pair<double, double>> levels;  // Each population's greatest member, and its level.
  for (Magnitudes rest = relative; !rest.empty();) {
    const Magnitudes population = is_only_axis ? lowest_population(rest) : rest;
    levels.emplace_back(population.back(), level_of(population, is_only_axis ? 0.25 : 0.5));
    rest = rest.subspan(population.size());
  }
  for (std::int64_t step = 0; step < axis.extent; ++step) {
    const auto own =
        std::find_if(levels.begin(), levels.end() - 1, [&](auto each) { return line[step] <= each.first; });
    multiply(scales[first + step * axis.stride], own->second);
  }
  return {levels.front().second, std::ssize(relative)};
}

/// A product with a factor for each axis, so that it follows rows, columns or heads of very different size.
std::vector<float> scales_of(const Shape& shape, const ValueAt& value) {
  std::vector<float> scales(shape.size(), 1);
  const std::vector<Axis> axes = long_axes(shape);
  bool is_known = false;
  for (const Axis& axis : axes) {
    auto first_of = [&](std::int64_t line) {
      return line / axis.stride * axis.stride * axis.extent + line % axis.stride;
    };
    std::vector<Evidence> lines(shape.size() / axis.extent);
    parallel_for(lines.size(), [&](std::size_t line) {
      lines[line] =
          scale_line(value, scales, first_of(static_cast<std::int64_t>(line)), axis, axes.size() == 1);
    });

    std::vector<double> known;
    for (const Evidence& line : lines) {
      if (line.elements > 0) known.push_back(line.level);
    }
    if (known.empty()) continue;
    is_known = true;
    const auto median = known.begin() + (std::ssize(known) - 1) / 2;
    std::ranges::nth_element(known, median);
    // A line is taken to be like the others, unless it is smaller than chance would make any of them.
    const double chance_digits = 4 + std::log10(static_cast<double>(lines.size()));
    for (std::int64_t line = 0; line < std::ssize(lines); ++line) {
      const auto [level, elements] = lines[line];
      const double shortfall = *median / level;
      const bool may_be_chance =
          shortfall > 1 && static_cast<double>(elements) * std::log10(shortfall) < chance_digits;
      for (std::int64_t step = 0; (elements == 0 || may_be_chance) && step < axis.extent; ++step)
        multiply(scales[first_of(line) + step * axis.stride], shortfall);
    }
  }
  if (!is_known) std::ranges::fill(scales, 0);
  return scales;
}

/// The least error in a sum can tip its rounding, and in FP8 that step is over any useful tolerance.
bool are_neighbours(DType dtype, double one, double other) {
  std::uint64_t bits = 0;
  store_element(dtype, &bits, (one + other) / 2);
  const double between = load_element(dtype, &bits);
  return between == one || between == other;
}

}  // namespace

bool Expectation::agrees(std::int64_t index, double got) {
  if (!is_floating(wanted_.dtype)) return wanted_.dtype == boolean && got == wanted_[index];
  const double wanted = wanted_[index];
  if (got == wanted || (std::isnan(got) && std::isnan(wanted))) return true;
  if (!std::isfinite(got) || !std::isfinite(wanted) || tolerance_ == 0) return false;
  if (are_neighbours(wanted_.dtype, got, wanted)) return true;

  const double error = std::abs(got - wanted);
  auto scale = [&] {
    auto if_written = [&](std::int64_t i) { return is_unwritten(i) ? 0 : wanted_[i]; };
    if (scales_.empty()) scales_ = scales_of(wanted_.shape, if_written);
    return scales_[index];
  };
  if (error > tolerance_ * std::abs(wanted) && error > tolerance_ * (std::abs(wanted) + scale()))
    return false;
  // In a narrower type, a few roundings of the element already come to the tolerance.
  if (before_ == nullptr || wanted_.dtype != f32) return true;

  auto change = [&](std::int64_t i) { return wanted_[i] - (*before_)[i]; };
  if (!std::isfinite(change(index)) || error <= tolerance_ * std::abs(change(index))) return true;
  if (scales_of_changes_.empty()) scales_of_changes_ = scales_of(wanted_.shape, change);
  return error <= tolerance_ * (std::abs(change(index)) + scales_of_changes_[index] +
                                share_for_rounding * (std::abs(wanted) + scale()));
}

std::optional<std::int64_t> Expectation::first_difference(const Elements& actual) {
  if (actual.bytes == wanted_.bytes) return std::nullopt;
  const std::size_t size = size_in_bytes(wanted_.dtype);
  for (std::int64_t i = 0, count = wanted_.shape.size(); i < count; ++i) {
    if (std::memcmp(&actual.bytes[i * size], &wanted_.bytes[i * size], size) != 0 && !agrees(i, actual[i]))
      return i;
  }
  return std::nullopt;
}

}  // namespace tilewright::tuner
