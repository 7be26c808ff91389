// DLPack 1.3: its structures, and tensors to and from them.
#pragma once

#include <array>
#include <cstdint>

#include "object.h"
#include "tilewright/tensor.h"

namespace tilewright::python::dlpack {

constexpr int cpu_memory = 1;
constexpr int cuda_memory = 2;
constexpr int rocm_memory = 10;

struct ElementType {
  std::uint8_t code;
  std::uint8_t bits;
  std::uint16_t lanes = 1;
  bool operator==(const ElementType&) const = default;
};

/// `DLTensor`.
struct Description {
  void* data;
  std::int32_t device_type, device_index;
  std::int32_t rank;
  ElementType type;
  const std::int64_t* shape;
  const std::int64_t* strides;
  std::uint64_t byte_offset;
};

/// `DLPackExchangeAPI`, with which a library hands over an array without running any Python.
struct ExchangeApi {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const ExchangeApi* older;
  std::array<void*, 3> unused_functions;
  int (*describe)(void* array, Description* out);
  int (*current_stream)(std::int32_t device_type, std::int32_t device_index, void** out);
};

/// Null if the array's type has none that we can use.
const ExchangeApi* exchange_api_of(PyObject* array);

Device device_of(int type, int index);
TensorView view_of(const Description& tensor);

struct Loan {
  TensorView view;
  bool is_read_only;
  Object owner;  ///< The view is valid while it lives.
};

/// By `__dlpack__`, or on the host by the buffer protocol. The array's library makes `stream` wait for its
/// own work.
Loan borrow(PyObject* array, std::optional<std::uintptr_t> stream);

/// Of a tensor on the host, whose memory it shares.
Object capsule_of(const Tensor& tensor);

}  // namespace tilewright::python::dlpack
