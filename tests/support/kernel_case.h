// A library kernel on random operands, judged by its reference.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "tests/support/device.h"
#include "tuner/measure/problem.h"
#include "tuner/operations/catalog.h"

namespace tilewright::testing {

struct KernelCase {
  std::string kernel;
  std::int64_t m = 0;
  std::map<std::string, std::string> parameters = {};
  Config config = {};
  std::map<std::string, tuner::Layout> layouts = {};  ///< By operand, in place of the workload's.

  /// What is wrong with the output, if anything. Unless it is large, it is run both with guards and with
  /// nothing round the operands, where a memory checker can see a stray access.
  std::string fault() const {
    const auto workload = tuner::library_kernel(kernel).workload(parameters);
    std::vector<tuner::Operand> operands = workload->operands(m);
    for (tuner::Operand& operand : operands) {
      if (layouts.contains(operand.name)) operand.layout = layouts.at(operand.name);
    }
    const Config complete = workload->default_config(device().properties(), m, config);
    for (std::size_t guard_bytes : {4096, 0}) {
      tuner::InputPool pool(Stream(device()), guard_bytes);
      const tuner::Problem problem(*workload, pool, m, tuner::Purpose::checking, operands);
      const tuner::Verdict verdict = problem.check(complete, tuner::Coverage::all_rows);
      if (!verdict.passed() || problem.bytes() > 1e9) return verdict.fault;
    }
    return "";
  }
};

inline Config tile(int block_m, int block_n, int block_k) {
  return {{"BLOCK_SIZE_M", block_m}, {"BLOCK_SIZE_N", block_n}, {"BLOCK_SIZE_K", block_k}};
}

/// Element (i, j) of the result is `value(i, j)`.
inline Tensor matrix_of(const Stream& stream, DType dtype, std::int64_t rows, std::int64_t columns,
                        const std::function<double(std::int64_t, std::int64_t)>& value) {
  std::vector<double> values(rows * columns);
  for (std::int64_t i = 0; i < rows * columns; ++i) values[i] = value(i / columns, i % columns);
  return Tensor::from_values(stream, dtype, {rows, columns}, values);
}

inline Tensor filled(const Stream& stream, DType dtype, const Shape& shape, double value) {
  return Tensor::from_values(stream, dtype, shape, std::vector(shape.size(), value));
}

}  // namespace tilewright::testing
