#include "tuner/measure/cpu_reference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tilewright/error.h"
#include "tuner/measure/checker.h"
#include "tuner/workload.h"

namespace tilewright::tuner {
namespace {

/// The `Autotuner`'s.
constexpr double tolerance = 1e-2;

/// A sum that nearly cancels errs by as much as the others. The median, since a mask would swamp a mean.
double usual_magnitude(const HostMatrix& matrix) {
  const Operand& operand = matrix.operand();
  std::vector<double> sizes;
  for (const std::int64_t index : sample_indices(operand.rows * operand.columns, 4096)) {
    const double size =
        std::abs(load_element(operand.dtype, &matrix.bytes()[index * size_in_bytes(operand.dtype)]));
    if (std::isfinite(size) && size > 0) sizes.push_back(size);
  }
  std::ranges::sort(sizes);
  return sizes.empty() ? 0 : sizes[sizes.size() / 2];
}

/// A narrow integer has no NaN, so there a gap is what also stays 0 in a run on `cleared` outputs.
void require_written(const HostMatrix& matrix, const HostMatrix* cleared, const Config& config) {
  const Operand& operand = matrix.operand();
  const std::vector poison(size_in_bytes(operand.dtype), operand.poison());
  const double unwritten = load_element(operand.dtype, poison.data());
  for (std::int64_t row = 0; row < operand.rows; ++row) {
    for (std::int64_t column = 0; column < operand.columns; ++column) {
      const double value = matrix.at(row, column);
      if (!std::isnan(value) && value != unwritten) continue;
      if (cleared != nullptr && cleared->at(row, column) != 0) continue;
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

std::vector<HostMatrix> outputs_of(const Workload& workload, std::int64_t m, const Config& config,
                                   bool clear_first) {
  const Stream stream(Device::cpu());
  std::vector<GuardedTensor> tensors;
  std::vector<TensorView> views;
  for (const Operand& operand : workload.operands(m)) {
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
    workload.bind(config, m, views).launch(stream);
  } catch (const Error& error) {
    throw InputError(
        fmt::format("the default config, {}, fails on the CPU, where it stands in for a reference: {}",
                    config.to_json(), error.what()));
  }
  std::vector<HostMatrix> outputs;
  for (const GuardedTensor& tensor : tensors) {
    const Operand& operand = tensor.operand();
    if (operand.is_output()) outputs.emplace_back(operand, tensor.read_lines(stream, 0, operand.lines()));
  }
  return outputs;
}

}  // namespace

void CpuReference::run(const Workload& workload, std::int64_t m) {
  m_ = -1;
  outputs_.clear();
  const Config config = workload.default_config(Device::cpu().properties(), m, {});
  std::vector<HostMatrix> outputs = outputs_of(workload, m, config, false);
  std::vector<HostMatrix> cleared;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const bool is_narrow = has_no_spare_value(outputs[i].operand().dtype);
    if (is_narrow && cleared.empty()) cleared = outputs_of(workload, m, config, true);
    require_written(outputs[i], is_narrow ? &cleared[i] : nullptr, config);
    const double magnitude = usual_magnitude(outputs[i]);
    outputs_.push_back({std::move(outputs[i]), magnitude});
  }
  m_ = m;
}

Reference CpuReference::compute(const Workload& workload, std::int64_t m, int output, const Sample& sample) {
  const std::scoped_lock lock(mutex_);
  if (m != m_) run(workload, m);
  const auto& [matrix, magnitude] = outputs_.at(output);
  const DType dtype = matrix.operand().dtype;
  const bool is_exact = !is_floating(dtype);
  Reference reference{.frobenius_tolerance = is_exact ? 0 : tolerance};
  for (const std::int64_t row : sample.rows) {
    for (const std::int64_t column : sample.columns) {
      const double value = matrix.at(row, column);
      const double error =
          (tolerance * (std::abs(value) + magnitude)) + (last_place(dtype) * std::abs(value));
      reference.elements.push_back({value, is_exact || !std::isfinite(value) ? 0 : error});
    }
  }
  return reference;
}

}  // namespace tilewright::tuner
