// Python arrays as tensor views, with no copy.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "tilewright/tensor.h"

namespace tilewright::python {

struct ExchangeApi;

/// The arrays of one call. Their views are valid while it lives.
class Arrays {
 public:
  TensorView input(const char* name, nanobind::handle array) { return view(name, array, false); }
  TensorView output(const char* name, nanobind::handle array) { return view(name, array, true); }

  /// On the first array's device: `given`, else the current stream of its library, else the default one.
  Stream stream(std::optional<std::uintptr_t> given) const;

 private:
  TensorView view(const char* name, nanobind::handle array, bool is_written);
  TensorView view_of(nanobind::handle array, bool is_written);

  std::optional<Device> device_;
  const ExchangeApi* library_ = nullptr;
  std::uintptr_t described_stream_ = 0;
  std::vector<nanobind::ndarray<nanobind::ro>> borrowed_;
};

}  // namespace tilewright::python
