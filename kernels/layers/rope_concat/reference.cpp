#include "kernels/layers/rope_concat/reference.h"

#include <cmath>

namespace tilewright::kernels {
namespace {

/// Two products and their sum, each rounded to f32.
constexpr double arithmetic_error = 0x1p-22;

tuner::Reference::Element rotated(const RopeInputs& inputs, bool interleaved, std::int64_t token,
                                  std::int64_t head, std::int64_t i) {
  const std::int64_t width = inputs.cos_sin.operand().columns, pairs = width / 2;
  const std::int64_t start = head * width % inputs.pe.operand().columns;  // A shared part has one head.
  const std::int64_t pair = interleaved ? i / 2 : i % pairs;
  const std::int64_t partner = interleaved ? i ^ 1 : (i + pairs) % width;
  const auto position = static_cast<std::int64_t>(inputs.positions.at(0, token));
  const double own = inputs.pe.at(token, start + i) * inputs.cos_sin.at(position, pair);
  const double other = inputs.pe.at(token, start + partner) * inputs.cos_sin.at(position, pairs + pair);
  return {i < partner ? own - other : own + other, (std::abs(own) + std::abs(other)) * arithmetic_error};
}

}  // namespace

tuner::Reference rope_concat_reference(const RopeInputs& inputs, std::int64_t nope_width, bool interleaved,
                                       const tuner::Sample& sample) {
  const std::int64_t head_width = nope_width + inputs.cos_sin.operand().columns;
  tuner::Reference reference{.frobenius_tolerance = arithmetic_error};
  for (const std::int64_t token : sample.rows) {
    for (const std::int64_t column : sample.columns) {
      const std::int64_t head = column / head_width, i = column % head_width;
      reference.elements.push_back(
          i < nope_width ? tuner::Reference::Element{inputs.nope.at(token, head * nope_width + i)}
                         : rotated(inputs, interleaved, token, head, i - nope_width));
    }
  }
  return reference;
}

}  // namespace tilewright::kernels
