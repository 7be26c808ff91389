#include "kernels/moe/reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/common/dot_product.h"
#include "kernels/moe/layer.h"

namespace tilewright::kernels {
namespace {

using enum MoeScaling::Kind;
using Row = std::vector<double>;

/// What a row stands for once it is quantised.
Row quantised(const MoeShape& shape, Row row) {
  const DType type = shape.weights;
  const double greatest = type == i8 ? 127 : type == e4m3fnuz ? 224 : type == e4m3fn ? 448 : 57344;
  const std::size_t group_size = shape.scaling.kind == block ? shape.scaling.block_k : row.size();
  for (std::size_t first = 0; first < row.size(); first += group_size) {
    const std::span<double> group = std::span(row).subspan(first, std::min(group_size, row.size() - first));
    double magnitude = rounded(f32, 1e-10);
    for (const double value : group) magnitude = std::max(magnitude, std::abs(value));
    const double scale = rounded(f32, magnitude / greatest);
    for (double& value : group) {
      if (type == i8 && shape.scaling.kind == channel) {
        value = std::round(rounded(f32, value * rounded(f32, greatest / magnitude))) * scale;
      } else if (type == i8) {
        value = std::nearbyint(rounded(f32, value / scale)) * scale;
      } else {
        value = rounded(type, rounded(f32, value / scale)) * scale;
      }
    }
  }
  return row;
}

Row weight_row(const MoeShape& shape, const Operands& in, bool is_up, std::int64_t expert, std::int64_t row) {
  const PackedOperands& names = is_up ? packed_w1 : packed_w2;
  const Name values = names.codes, scales = is_up ? Name("w1_scale") : Name("w2_scale");
  Row weights = shape.scaling.packed ? names.row(in, expert, row)
                                     : in.row(values, (expert * in[values].shape()[1]) + row);
  const auto kind = shape.scaling.packed ? channel : shape.scaling.kind;
  const int block_n = shape.scaling.block_n, block_k = shape.scaling.block_k;
  if (kind == none) return weights;
  const Row factors = kind == channel ? Row{in.at(scales, expert, row)}
                                      : in.row(scales, (expert * in[scales].shape()[1]) + (row / block_n));
  const std::size_t run = kind == channel ? weights.size() : block_k;
  for (std::size_t group = 0; group < factors.size(); ++group) {
    for (std::size_t k = group * run; k < std::min((group + 1) * run, weights.size()); ++k)
      weights[k] *= factors[group];
  }
  return weights;
}

double bias(const Operands& in, Name name, std::int64_t expert, std::int64_t row) {
  return in.find(name) ? in.at(name, expert, row) : 0;
}

Row hidden_row(const MoeShape& shape, const Operands& in, const Row& x, std::int64_t expert) {
  const auto product = [&](std::int64_t row) {
    return dot_product(x, weight_row(shape, in, true, expert, row), {}).value +
           bias(in, "w1_bias", expert, row);
  };
  const auto kind = static_cast<MoeActivation>(in.size("activation"));
  Row hidden(shape.n);
  for (std::int64_t i = 0; i < shape.n; ++i)
    hidden[i] = rounded(shape.scaling.kind == none ? shape.weights : f32,
                        exact_activation(kind, product(i), product(shape.n + i)));
  return shape.scaling.kind == none ? hidden : quantised(shape, hidden);
}

/// The relative error of the whole result. A sum that is a little off may be rounded the other way between
/// the products, and a few such whole steps outweigh all other errors.
double expected_error(const MoeShape& shape, DType output, DeviceKind device) {
  if (shape.scaling.kind != none) return shape.weights != i8 && device != DeviceKind::cpu ? 2e-2 : 1e-2;
  return std::hypot(output == bf16 ? 3e-3 : 1e-3, 4 * f32_sum_error(shape.hidden).of_norm);
}

}  // namespace

double exact_activation(MoeActivation kind, double gate, double up) {
  if (kind == MoeActivation::silu) return gate / (1 + std::exp(-gate)) * up;
  if (kind == MoeActivation::gelu) return gate * (1 + std::erf(gate / std::numbers::sqrt2)) / 2 * up;
  gate = std::min<double>(gate, swiglu_limit);
  return gate / (1 + std::exp(-swiglu_slope * gate)) *
         (std::clamp<double>(up, -swiglu_limit, swiglu_limit) + 1);
}

Reference moe_reference(const Operands& in, const MoeShape& shape, const Sample& sample) {
  const double error = expected_error(shape, in.dtype("x"), sample.device);
  const double step = shape.scaling.kind == none                           ? 0x1p-7
                      : shape.weights == e5m2 || shape.weights == e5m2fnuz ? 0.25
                                                                           : 0.125;
  Reference reference{.frobenius_tolerance = error};
  for (const std::int64_t token : sample.rows) {
    const Row x = shape.scaling.kind == none ? in.row("x", token) : quantised(shape, in.row("x", token));
    Row sums(sample.columns.size()), squares(sums), largest(sums);
    for (int slot = 0; slot < shape.top_k; ++slot) {
      const auto expert = static_cast<std::int64_t>(in.at("experts", token, slot));
      if (expert < 0 || expert >= shape.experts) continue;
      const double weight = in.at("weights", token, slot);
      const Row hidden = hidden_row(shape, in, x, expert);
      for (std::size_t i = 0; i < sums.size(); ++i) {
        const Row down = weight_row(shape, in, false, expert, sample.columns[i]);
        const double product =
            weight * (dot_product(hidden, down, {}).value + bias(in, "w2_bias", expert, sample.columns[i]));
        sums[i] += product;
        largest[i] = std::max(largest[i], std::abs(product) * 0x1p-7);
        for (std::int64_t k = 0; k < shape.n; ++k) {
          const double term = weight * hidden[k] * down[k];
          squares[i] += term * term;
          largest[i] = std::max(largest[i], std::abs(term) * step);
        }
      }
    }
    // Six deviations, and one step of the largest term.
    for (std::size_t i = 0; i < sums.size(); ++i)
      reference.elements.push_back({sums[i], (6 * error * std::sqrt(squares[i])) + largest[i]});
  }
  return reference;
}

}  // namespace tilewright::kernels
