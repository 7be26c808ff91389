#include "tuner/autotuner/agreement.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <span>

#include "kernels/common/dot_product.h"
#include "tuner/workers/parallel.h"

namespace tilewright::tuner {
namespace {

/// Fewer elements say too little about their scale.
constexpr std::int64_t shortest_line = 8;
/// Magnitudes with a gap of this ratio between them may be of different populations.
constexpr double least_gap = 16;
/// What an element may be off by for its own rounding, however little was added to it.
constexpr double ulps_allowed = 4;
constexpr double ulps_allowed_with_atomics = 12;
/// Sums are made in f32, whose errors build up over the terms.
constexpr double f32_noise = 16 * std::numeric_limits<float>::epsilon();
/// A larger tolerance widens those too.
constexpr double usual_tolerance = 1e-2;
/// The part of the tolerance that a common offset keeps, since all variation about it may be rounding.
constexpr double share_for_offset = 1.0 / 32;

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
  const double between = kernels::rounded(dtype, (one + other) / 2);
  return between == one || between == other;
}

/// The gap below a finite size, or above zero.
double ulp_of(DType dtype, double size) {
  std::uint64_t bits = 0;
  store_element(dtype, &bits, size);
  const std::uint64_t next = bits == 0 ? 1 : bits - 1;
  return std::abs(load_element(dtype, &bits) - load_element(dtype, &next));
}

/// Of the finite values in a sample. NaN if they are too few to say.
double median_of(std::int64_t count, const ValueAt& value) {
  std::vector<double> sample;
  for (std::int64_t i = 0; i < count; i += (count / 1024) | 1) {
    if (const double each = value(i); std::isfinite(each)) sample.push_back(each);
  }
  if (std::ssize(sample) < shortest_line) return std::nan("");
  const auto middle = sample.begin() + std::ssize(sample) / 2;
  std::ranges::nth_element(sample, middle);
  return *middle;
}

}  // namespace

Expectation::Expectation(Elements wanted, std::vector<bool> unwritten, const Elements* before,
                         double tolerance, Arithmetic arithmetic)
    : wanted_(std::move(wanted)),
      unwritten_(std::move(unwritten)),
      before_(before),
      tolerance_(tolerance),
      arithmetic_(arithmetic) {
  if (!is_floating(wanted_.dtype) || tolerance == 0) return;
  if (arithmetic.is_atomic) {
    tolerance_ = std::max(tolerance, ulps_allowed_with_atomics * ulp_of(wanted_.dtype, 1));
    return;
  }
  const std::int64_t count = wanted_.shape.size();
  auto if_written = [&](std::int64_t i) { return is_unwritten(i) ? std::nan("") : wanted_[i]; };
  const double middle = median_of(count, if_written);
  const double deviation = median_of(count, [&](std::int64_t i) { return std::abs(if_written(i) - middle); });
  if (8 * deviation < std::abs(middle)) offset_ = middle;
}

double Expectation::scale_at(std::int64_t index) {
  if (scales_.empty())
    scales_ = scales_of(wanted_.shape, [&](std::int64_t i) { return is_unwritten(i) ? 0 : wanted_[i]; });
  return scales_[index];
}

double Expectation::noise_at(std::int64_t index) {
  return f32_noise * std::max(std::abs(wanted_[index]), scale_at(index));
}

Expectation::Verdict Expectation::judge_integer(std::int64_t index, double got) const {
  if (wanted_.dtype == boolean && got == wanted_[index]) return Verdict::agrees;
  const bool may_be_tipped =
      (wanted_.dtype == i8 || wanted_.dtype == u8) && arithmetic_.quantises && tolerance_ > 0;
  return may_be_tipped && std::abs(got - wanted_[index]) == 1 ? Verdict::doubtful : Verdict::differs;
}

Expectation::Verdict Expectation::judge_float(std::int64_t index, double got, double shift) {
  const double wanted = wanted_[index];
  if (got == wanted || (std::isnan(got) && std::isnan(wanted))) return Verdict::agrees;
  if (!std::isfinite(got) || !std::isfinite(wanted) || tolerance_ == 0) return Verdict::differs;

  const double error = std::abs(got - wanted);
  // Scales take long to find, so they are asked for only where it matters.
  auto is_within = [&](double amount, double size, auto scale) {
    return amount <= tolerance_ * std::abs(size) || amount <= tolerance_ * (std::abs(size) + scale());
  };
  if (!are_neighbours(wanted_.dtype, got, wanted) &&
      !is_within(error, wanted, [&] { return scale_at(index); }))
    return Verdict::differs;

  const double widening = std::max(1.0, tolerance_ / usual_tolerance);
  const double ulp = ulp_of(wanted_.dtype, std::max(std::abs(wanted), std::abs(got)));
  if (offset_) {
    const double own_error = std::min(error, std::abs(got - wanted - shift));
    const double rounding =
        std::max(widening * ulps_allowed * ulp, tolerance_ * share_for_offset * std::abs(*offset_));
    auto variation = [&](std::int64_t i) { return is_unwritten(i) ? 0 : wanted_[i] - *offset_; };
    if (!is_within(own_error - rounding, variation(index), [&] {
          if (scales_of_variations_.empty()) scales_of_variations_ = scales_of(wanted_.shape, variation);
          return scales_of_variations_[index];
        })) {
      return Verdict::differs;
    }
  }

  if (before_ == nullptr) return Verdict::agrees;
  auto change = [&](std::int64_t i) { return wanted_[i] - (*before_)[i]; };
  auto scale = [&] {
    if (scales_of_changes_.empty()) scales_of_changes_ = scales_of(wanted_.shape, change);
    return scales_of_changes_[index];
  };
  if (!std::isfinite(change(index)) || is_within(error, change(index), scale) ||
      is_within(error - widening * noise_at(index), change(index), scale)) {
    return Verdict::agrees;
  }
  const double ulps =
      std::max(widening * ulps_allowed, arithmetic_.is_atomic ? ulps_allowed_with_atomics : 0);
  return is_within(error - ulps * std::max(ulp, noise_at(index)), change(index), scale) ? Verdict::doubtful
                                                                                        : Verdict::differs;
}

/// Or has much too much of it. Rounding errors take either side, and so cancel in this projection.
bool Expectation::lacks_much_of_change(const Elements& actual) const {
  double along = 0;
  double squares = 0;
  for (std::int64_t i = 0, count = wanted_.shape.size(); i < count; ++i) {
    const double change = wanted_[i] - (*before_)[i];
    if (!std::isfinite(change)) continue;
    along += (actual[i] - wanted_[i]) * change;
    squares += change * change;
  }
  return std::abs(along) >= std::max(0.25, tolerance_) * squares;
}

std::optional<std::int64_t> Expectation::first_difference(const Elements& actual) {
  if (actual.bytes == wanted_.bytes) return std::nullopt;
  const std::size_t size = size_in_bytes(wanted_.dtype);
  const std::int64_t count = wanted_.shape.size();
  const bool is_float = is_floating(wanted_.dtype);
  const double shift = offset_ ? median_of(count, [&](std::int64_t i) { return actual[i] - wanted_[i]; }) : 0;
  std::optional<std::int64_t> first_doubtful;
  std::int64_t doubtful = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    if (std::memcmp(&actual.bytes[i * size], &wanted_.bytes[i * size], size) == 0) continue;
    const Verdict verdict = is_float ? judge_float(i, actual[i], shift) : judge_integer(i, actual[i]);
    if (verdict == Verdict::differs) return i;
    if (verdict == Verdict::doubtful && doubtful++ == 0) first_doubtful = i;
  }
  const bool is_rounding =
      is_float ? doubtful <= std::max<std::int64_t>(4, count / 8) || !lacks_much_of_change(actual)
               : doubtful <= (count + 768) / 1024;
  return is_rounding ? std::nullopt : first_doubtful;
}

}  // namespace tilewright::tuner
