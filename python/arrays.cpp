#include "arrays.h"

#include <algorithm>
#include <array>
#include <string>

#include "tilewright/error.h"

namespace tilewright::python {

namespace nb = nanobind;

/// DLPack 1.3's `DLPackExchangeAPI`, with which a library hands over an array without running any Python.
struct ExchangeApi {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const ExchangeApi* older;
  std::array<void*, 3> unused_functions;
  int (*describe)(void* array, nb::dlpack::dltensor* out);
  int (*current_stream)(std::int32_t device_type, std::int32_t device_index, void** out);
};

namespace {

// DLPack's numbers.
constexpr int cpu_memory = 1;
constexpr int cuda_memory = 2;
constexpr int rocm_memory = 10;

struct ElementCode {
  std::uint8_t code;
  std::uint8_t bits;
  DType dtype;
};
constexpr auto element_codes = std::to_array<ElementCode>({{10, 8, e4m3fn},
                                                           {2, 32, f32},
                                                           {4, 16, bf16},
                                                           {2, 16, f16},
                                                           {0, 32, i32},
                                                           {0, 64, i64},
                                                           {0, 8, i8},
                                                           {6, 8, boolean},
                                                           {11, 8, e4m3fnuz},
                                                           {12, 8, e5m2},
                                                           {13, 8, e5m2fnuz}});

DType dtype_of(nb::dlpack::dtype type) {
  for (const auto& [code, bits, dtype] : element_codes) {
    if (code == type.code && bits == type.bits && type.lanes == 1) return dtype;
  }
  throw InputError("no kernel takes its element type, which has " + std::to_string(type.bits) +
                   " bits and DLPack's code " + std::to_string(type.code));
}

Device device_of(int type, int index) {
  if (type == cuda_memory) return Device::cuda(index);
  if (type == rocm_memory) return Device::hip(index);
  if (type == cpu_memory) return Device::cpu();
  throw InputError("it is not on the CPU, a CUDA device or a HIP device");
}

Shape shape_of(const std::int64_t* values, std::size_t rank) { return Shape(std::span(values, rank)); }

TensorView view_of_tensor(const nb::dlpack::dltensor& tensor) {
  const Device device = device_of(tensor.device.device_type, tensor.device.device_id);
  void* data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  const Shape shape = shape_of(tensor.shape, tensor.ndim);
  if (tensor.strides == nullptr) return {device, data, dtype_of(tensor.dtype), shape};
  return {device, data, dtype_of(tensor.dtype), shape, shape_of(tensor.strides, tensor.ndim)};
}

/// Null if the array's type has none that we can use.
const ExchangeApi* exchange_api_of(nb::handle array) {
  static PyObject* const attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  constexpr const char* capsule_name = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(array.type(), attribute, nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), capsule_name) == 0) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), capsule_name));
  while (api != nullptr && api->major_version != 1) api = api->older;
  return api != nullptr && api->describe != nullptr ? api : nullptr;
}

Shape shape_in(nb::handle values) {
  std::vector<std::int64_t> extents;
  for (const nb::handle value : values) extents.push_back(nb::cast<std::int64_t>(value));
  return shape_of(extents.data(), extents.size());
}

}  // namespace

TensorView Arrays::view_of(nb::handle array, bool is_written) {
  if (const ExchangeApi* api = exchange_api_of(array)) {
    nb::dlpack::dltensor tensor;
    if (api->describe(array.ptr(), &tensor) != 0) {
      throw InputError(nb::str(nb::python_error().value()).c_str());
    }
    if (!device_) library_ = api;
    return view_of_tensor(tensor);
  }

  static PyObject* const describe_tensor =
      nb::object(nb::module_::import_("tilewright._old_torch").attr("describe")).release().ptr();
  if (const nb::object found = nb::handle(describe_tensor)(array); !found.is_none()) {
    if (!device_) described_stream_ = nb::cast<std::uintptr_t>(found[6]);
    return {device_of(nb::cast<int>(found[0]), nb::cast<int>(found[1])),
            reinterpret_cast<void*>(nb::cast<std::uintptr_t>(found[2])),
            parse_dtype(nb::str(found[3]).c_str()), shape_in(nb::object(found[4])),
            shape_in(nb::object(found[5]))};
  }

  nb::ndarray<nb::ro>& held = borrowed_.emplace_back();
  if (!nb::try_cast(array, held, /*convert=*/false)) {
    throw InputError(std::string("it is a ") + nb::inst_name(array).c_str() +
                     ", which DLPack cannot hand over");
  }
  if (nb::ndarray<> writable; is_written && !nb::try_cast(array, writable, /*convert=*/false)) {
    throw InputError("it is read-only");
  }
  return {device_of(held.device_type(), held.device_id()), const_cast<void*>(held.data()),
          dtype_of(held.dtype()), shape_of(held.shape_ptr(), held.ndim()),
          shape_of(held.stride_ptr(), held.ndim())};
}

TensorView Arrays::view(const char* name, nb::handle array, bool is_written) {
  try {
    const TensorView result = view_of(array, is_written);
    if (!device_) device_ = result.device();
    if (result.device() != *device_) {
      throw InputError("it is on " + result.device().id() + ", and the first operand is on " + device_->id());
    }
    return result;
  } catch (const InputError& error) {
    throw InputError(std::string(name) + ": " + error.what());
  }
}

Stream Arrays::stream(std::optional<std::uintptr_t> given) const {
  const DeviceProperties& device = device_->properties();
  void* handle = reinterpret_cast<void*>(given.value_or(described_stream_));
  if (!given && library_ != nullptr && device.kind != DeviceKind::cpu) {
    const int type = device.kind == DeviceKind::hip ? rocm_memory : cuda_memory;
    if (library_->current_stream(type, device.index, &handle) != 0) throw nb::python_error();
  }
  return Stream::borrow(*device_, handle);
}

}  // namespace tilewright::python
