// Python arrays as tensor views, with no copy.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "pytorch.h"
#include "tilewright/tensor.h"

namespace tilewright::python {

using StreamHandle = std::optional<std::uintptr_t>;

/// Who answers for the rules in pytorch.h.
enum class Caller : std::uint8_t { user, torch_module };

/// The arrays of one call, and the stream that it runs on. Their views are valid while it lives.
class Arrays {
 public:
  /// With no stream `given`, it is the current one of the first array's library, else the default one.
  Arrays(Caller caller, StreamHandle given) : caller_(caller), is_given_(given.has_value()), handle_(given) {}

  TensorView input(const char* name, PyObject* array) { return view(name, array, false); }
  TensorView output(const char* name, PyObject* array) { return view(name, array, true); }
  TensorView view(const char* name, PyObject* array, bool is_written);

  /// On the first array's device. What is put on it sees the arrays as their libraries have left them.
  Stream stream() const;
  /// Lets the libraries see what was put on the stream. Python's lock must be held.
  void finish(const Stream& stream) const;

 private:
  TensorView view_of(PyObject* array, bool is_written);
  TensorView borrow(PyObject* array, bool is_written);
  void note_stream(std::uintptr_t current, bool is_written);

  Caller caller_;
  bool is_given_;
  StreamHandle handle_;
  std::optional<Device> device_;
  const void* first_library_ = nullptr;
  std::vector<std::uintptr_t> other_streams_;  ///< Of libraries that cannot be asked to order their work.
  bool is_read_on_another_stream_ = false;
  std::optional<pytorch::Checker> checker_;  ///< From the first tensor of PyTorch's on.
  std::vector<PyObject*> written_tensors_;
  std::vector<Object> borrowed_;
};

}  // namespace tilewright::python
