// What changes a launch's problem, yet is not in the name of its config file.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/config/problem.h"
#include "tilewright/tensor.h"

namespace tilewright::kernels {

/// The value of one of the kernel's flags.
struct Trait {
  std::string_view flag;
  std::int64_t value = 0;
  std::string_view word = {};  ///< How the flag spells the value, unless as a number.
  bool is_size = false;

  static Trait size(std::string_view flag, std::int64_t value) { return {flag, value, {}, true}; }
  static Trait type(std::string_view flag, DType dtype) {
    return {flag, static_cast<std::int64_t>(dtype), name_of(dtype)};
  }
  static Trait layout(std::string_view flag, const TensorView& matrix) {
    const bool by_columns = matrix.strides()[0] == 1 && matrix.shape()[1] > 1;
    return {flag, by_columns ? 1 : 0, by_columns ? "column" : "row"};
  }
};

/// Those of a kernel are always the same flags in the same order, so the values alone tell problems apart.
struct Traits {
  static constexpr std::size_t most = 6;
  using Key = std::array<std::int32_t, most>;

  std::array<Trait, most> all = {};

  /// Of a kernel whose files' names lack only the type of its inputs.
  static Traits of_type(DType dtype) { return {{Trait::type("dtype", dtype)}}; }

  Key key() const {
    Key values{};
    for (std::size_t i = 0; i < most; ++i) values[i] = static_cast<std::int32_t>(all[i].value);
    return values;
  }

  UnnamedFlags flags() const {
    UnnamedFlags flags;
    for (const auto& [flag, value, word, is_size] : all) {
      if (!flag.empty())
        (is_size ? flags.sizes : flags.forms)
            .emplace(flag, word.empty() ? std::to_string(value) : std::string(word));
    }
    return flags;
  }
};

}  // namespace tilewright::kernels
