// What every lesson's `main` needs: a device, random inputs and a check.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "tilewright/tilewright.h"

namespace lessons {
namespace tw = tilewright;

using Numbers = std::vector<double>;

struct Input {
  tw::Tensor tensor;
  Numbers values;  ///< As rounded to the tensor's type.
};

/// Uniform between -limit and limit.
inline Input random_input(const tw::Stream& stream, tw::DType dtype, const tw::Shape& shape, unsigned seed,
                          double limit = 1) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> distribution(-limit, limit);
  Numbers values(shape.size());
  for (double& value : values) value = distribution(random);
  const tw::Tensor tensor = tw::Tensor::from_values(stream, dtype, shape, values);
  return {tensor, tensor.to_values(stream)};
}

/// Full of NaN, so that an element which is never written fails the check.
inline tw::Tensor poisoned_output(const tw::Stream& stream, tw::DType dtype, const tw::Shape& shape) {
  tw::Tensor tensor(stream.device(), dtype, shape);
  tensor.fill_bytes(stream, std::byte{0xFF});
  return tensor;
}

struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// Describes the first wrong element. Empty if there is none.
inline std::string find_mistake(const Numbers& actual, const Numbers& expected, Tolerance tolerance) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double bound = tolerance.absolute + tolerance.relative * std::abs(expected[i]);
    if (!(std::abs(actual.at(i) - expected[i]) <= bound)) {
      return "element " + std::to_string(i) + " is " + std::to_string(actual[i]) + ", not " +
             std::to_string(expected[i]);
    }
  }
  return {};
}

inline void check(const std::string& name, const Numbers& actual, const Numbers& expected,
                  Tolerance tolerance) {
  const std::string mistake = find_mistake(actual, expected, tolerance);
  if (!mistake.empty()) throw std::runtime_error(name + ": " + mistake);
  std::printf("%s: all %zu elements are right\n", name.c_str(), expected.size());
}

/// Runs a lesson on the device that the command line names, else on a GPU, else on the CPU.
inline int run_lesson(int argc, char** argv, void (*lesson)(const tw::Stream&)) {
  if (argc > 2) {
    std::fprintf(stderr, "usage: %s [auto | cpu | cuda[:N] | hip[:N]]\n", argv[0]);
    return 2;
  }
  try {
    const tw::Device device = tw::Device::parse(argc == 2 ? argv[1] : "auto");
    std::printf("On %s\n", device.properties().name.c_str());
    lesson(tw::Stream(device));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

}  // namespace lessons
