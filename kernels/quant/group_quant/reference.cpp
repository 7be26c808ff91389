#include "kernels/quant/group_quant/reference.h"

#include <algorithm>
#include <cmath>

namespace tilewright::kernels {
namespace {

/// Four last places of an f32, which lets a division be approximate.
constexpr double division_error = 0x1p-21;

/// The kernel is specified in f32, and which way a quotient is converted can hang on that rounding.
double to_f32(double value) { return static_cast<float>(value); }

double group_scale(std::span<const double> group, DType quantised) {
  double largest = to_f32(1e-10);
  for (const double value : group) largest = std::max(largest, std::abs(value));
  if (quantised == i8) return to_f32(largest / 127);
  if (quantised == e4m3fnuz) return to_f32(largest / 224);
  return to_f32(largest / (quantised == e4m3fn ? 448 : 57344));
}

Reference::Element quotient(double value) { return {value, std::abs(value) * division_error}; }

}  // namespace

Reference::Element nearest_integers(const Reference::Element& element) {
  const double low = std::nearbyint(element.value - element.tolerance);
  const double high = std::nearbyint(element.value + element.tolerance);
  return {(low + high) / 2, (high - low) / 2};
}

Reference group_quant_reference(const Operands& in, std::int64_t group_size, std::string_view output,
                                const Sample& sample, bool power_of_two) {
  const DType quantised = in.dtype("q");
  const bool is_of_scales = output == "scales";
  Reference reference{.frobenius_tolerance = division_error};
  for (const std::int64_t m : sample.rows) {
    const std::vector<double> row = in.row("x", m);
    std::int64_t group = -1;
    double scale = 0;
    for (const std::int64_t column : sample.columns) {
      if (const std::int64_t its_group = is_of_scales ? column : column / group_size; its_group != group) {
        group = its_group;
        scale = group_scale(std::span(row).subspan(group * group_size, group_size), quantised);
        if (power_of_two) scale = std::exp2(std::ceil(std::log2(scale)));
      }
      const Reference::Element element = quotient(is_of_scales ? scale : to_f32(row[column] / scale));
      reference.elements.push_back(!is_of_scales && quantised == i8 ? nearest_integers(element) : element);
    }
  }
  return reference;
}

}  // namespace tilewright::kernels
