// Small arrays with known values, for tests of the language.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "tilewright/tilewright.h"

namespace tilewright::testing {

using Numbers = std::vector<double>;

/// A stream on the device under test.
const Stream& stream();

/// Seeded whole numbers from -limit to limit. Up to 8 they are exact in every type, and so are their
/// products.
Numbers small_integers(std::int64_t count, unsigned seed, int limit = 4);
Tensor tensor_of(DType dtype, const Shape& shape, const Numbers& values);
Tensor filled(DType dtype, const Shape& shape, double value);

/// Launches on the device under test. On the CPU it also compiles for sm_90a, and assembles if there is
/// a ptxas, so that a machine with no GPU still sees what the GPU compiler makes of the kernel.
void run(const Call& call);

/// Every element, in row-major order, must be within `tolerance` times max(1, its size). NaN equals NaN.
void require_values(const Tensor& tensor, const Numbers& expected, double tolerance = 0);
/// The elements of a matrix, from their row and column.
Numbers matrix_of(std::int64_t rows, std::int64_t columns,
                  const std::function<double(std::int64_t, std::int64_t)>& element);

}  // namespace tilewright::testing
