// The C++ functions behind what every call asks PyTorch. Through Python each answer takes ten to sixty times
// as long, mostly to pass Python's lock back and forth.
#pragma once

#include <memory>

#include "dlpack.h"

namespace tilewright::python {

struct Libtorch {
  /// `at::Tensor`.
  struct Tensor {
    const void* implementation;
  };

  /// In the process, by way of the module `torch._C`. None if one of them is missing, as before PyTorch 2.10.
  static std::optional<Libtorch> find(const Object& core);
  /// What a `torch.Tensor` holds. Null if this PyTorch keeps it elsewhere.
  static const Tensor* unwrap(PyObject* tensor);

  bool (*is_neg)(const Tensor&);
  bool (*is_inference)(const Tensor&);
  bool (*requires_grad)(const void* implementation);
  void (*bump_version)(const Tensor&);
  void (*describe)(const Tensor&, dlpack::Description*);
  std::int32_t (*storage_bytes)(const Tensor*, std::int64_t*);
  bool (*is_grad_enabled)();
  bool (*has_function_mode)();
  std::int64_t (*dispatch_modes)();
  const std::shared_ptr<void>& (*tracing_state)();
};

}  // namespace tilewright::python
