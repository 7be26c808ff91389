#include "tests/support/tile_case.h"

#include <catch2/catch.hpp>
#include <cmath>
#include <random>

#include "runtime/cuda/ptxas.h"
#include "tests/support/device.h"

namespace tilewright::testing {

const Stream& stream() {
  static const Stream shared(device());
  return shared;
}

Numbers small_integers(std::int64_t count, unsigned seed, int limit) {
  std::mt19937 random(seed);
  Numbers values(count);
  for (double& value : values) value = static_cast<int>(random() % (2 * limit + 1)) - limit;
  return values;
}

Tensor tensor_of(DType dtype, const Shape& shape, const Numbers& values) {
  return Tensor::from_values(stream(), dtype, shape, values);
}

Tensor filled(DType dtype, const Shape& shape, double value) {
  return tensor_of(dtype, shape, Numbers(shape.size(), value));
}

void run(const Call& call) {
  if (device() == Device::cpu()) {
    const Stage stage = detail::cuda::find_ptxas() ? Stage::binary : Stage::assembly;
    REQUIRE_FALSE(call.compile("sm_90a", stage).output.empty());
  }
  // The AMD simulator stops short of LLVM's code generator.
  if (device().properties().kind == DeviceKind::hip && !is_real_gpu(device()))
    REQUIRE(call.compile(device().properties().target, Stage::binary).output.starts_with("\177ELF"));
  call.launch(stream());
}

void require_values(const Tensor& tensor, const Numbers& expected, double tolerance) {
  const Numbers actual = tensor.to_values(stream());
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const bool same = actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]));
    const bool close = std::isfinite(expected[i]) &&
                       std::abs(actual[i] - expected[i]) <= tolerance * std::max(1.0, std::abs(expected[i]));
    if (!same && !close) {
      FAIL("element " << i << " of " << tensor.shape().to_string() << " is " << actual[i] << ", not "
                      << expected[i]);
    }
  }
}

Numbers matrix_of(std::int64_t rows, std::int64_t columns,
                  const std::function<double(std::int64_t, std::int64_t)>& element) {
  Numbers values;
  for (std::int64_t i = 0; i < rows * columns; ++i) values.push_back(element(i / columns, i % columns));
  return values;
}

}  // namespace tilewright::testing
