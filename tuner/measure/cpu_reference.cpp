#include "tuner/measure/cpu_reference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tilewright/error.h"
#include "tuner/measure/checker.h"

namespace tilewright::tuner {
namespace {

/// The `Autotuner`'s.
constexpr double tolerance = 1e-2;

/// A sum that nearly cancels errs by as much as the others. The median, since a mask would swamp a mean.
double usual_magnitude(const Elements& elements) {
  std::vector<double> sizes;
  for (const std::int64_t index : sample_indices(elements.shape.size(), 4096)) {
    const double size = std::abs(elements[index]);
    if (std::isfinite(size) && size > 0) sizes.push_back(size);
  }
  std::ranges::sort(sizes);
  return sizes.empty() ? 0 : sizes[sizes.size() / 2];
}

/// A narrow integer has no NaN, so there a gap is what also stays 0 in a run on `cleared` outputs.
void require_written(const Operand& operand, const Elements& elements, const Elements* cleared,
                     const Config& config) {
  const std::vector poison(size_in_bytes(operand.dtype), operand.poison());
  const double unwritten = load_element(operand.dtype, poison.data());
  for (std::int64_t row = 0; row < operand.rows; ++row) {
    for (std::int64_t column = 0; column < operand.columns; ++column) {
      const std::int64_t index = (row * operand.row_stride()) + (column * operand.column_stride());
      if (!std::isnan(elements[index]) && elements[index] != unwritten) continue;
      if (has_no_spare_value(operand.dtype) && (*cleared)[index] != 0) continue;
      throw InputError(
          fmt::format("the default config, {}, leaves {}[{}, {}] unwritten or NaN on the CPU, where it "
                      "stands in for a reference. Mend it, or give the inputs values that it can take.",
                      config.to_json(), operand.name, row, column));
    }
  }
}

/// The least error can tip a rounding, and in FP8 that step is over the tolerance.
double last_place(DType dtype) {
  if (size_in_bytes(dtype) > 1) return 0;
  if (dtype == e8m0) return 1;
  return dtype == e4m3fn || dtype == e4m3fnuz ? 0x1p-3 : 0x1p-2;
}

std::vector<Elements> outputs_of(const Workload& workload, const std::vector<Operand>& operands,
                                 const Config& config, bool clear_first) {
  const Stream stream(Device::cpu());
  std::vector<GuardedTensor> tensors;
  std::vector<TensorView> views;
  for (const Operand& operand : operands) {
    const GuardedTensor& tensor = tensors.emplace_back(stream.device(), operand, 4096);
    if (operand.is_input()) {
      tensor.upload(stream, HostMatrix(operand));
    } else {
      tensor.poison(stream);
      stream.synchronize();
      if (clear_first) std::memset(tensor.view().data(), 0, operand.bytes());
    }
    views.push_back(tensor.view());
  }
  try {
    workload.bind(config, views).launch(stream);
  } catch (const Error& error) {
    throw InputError(
        fmt::format("the default config, {}, fails on the CPU, where it stands in for a reference: {}",
                    config.to_json(), error.what()));
  }
  std::vector<Elements> outputs;
  for (const GuardedTensor& tensor : tensors) {
    const Operand& operand = tensor.operand();
    if (operand.is_output())
      outputs.push_back(
          {operand.dtype, {operand.rows, operand.columns}, tensor.read_lines(stream, 0, operand.lines())});
  }
  return outputs;
}

}  // namespace

void CpuReference::run(const Workload& workload, std::int64_t m) {
  m_ = -1;
  outputs_.clear();
  const std::vector<Operand> operands = workload.operands(m);
  const Config config = workload.default_config(Device::cpu().properties(), m, {});
  std::vector<Elements> outputs = outputs_of(workload, operands, config, false);
  std::vector<Elements> cleared;
  if (std::ranges::any_of(outputs, has_no_spare_value, &Elements::dtype))
    cleared = outputs_of(workload, operands, config, true);
  for (const Operand& operand : operands) {
    if (!operand.is_output()) continue;
    const std::size_t index = outputs_.size();
    require_written(operand, outputs[index], cleared.empty() ? nullptr : &cleared[index], config);
    const double magnitude = usual_magnitude(outputs[index]);
    outputs_.push_back({std::move(outputs[index]), magnitude, operand.row_stride(), operand.column_stride()});
  }
  m_ = m;
}

Reference CpuReference::compute(const Workload& workload, std::int64_t m, int output, const Sample& sample) {
  const std::scoped_lock lock(mutex_);
  if (m != m_) run(workload, m);
  const auto& [elements, magnitude, row_stride, column_stride] = outputs_.at(output);
  const bool is_exact = !is_floating(elements.dtype);
  Reference reference{.frobenius_tolerance = is_exact ? 0 : tolerance};
  for (const std::int64_t row : sample.rows) {
    for (const std::int64_t column : sample.columns) {
      const double value = elements[(row * row_stride) + (column * column_stride)];
      const double error =
          (tolerance * (std::abs(value) + magnitude)) + (last_place(elements.dtype) * std::abs(value));
      reference.elements.push_back({value, is_exact || !std::isfinite(value) ? 0 : error});
    }
  }
  return reference;
}

}  // namespace tilewright::tuner
