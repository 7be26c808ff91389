#include "arrays.h"

#include <algorithm>
#include <array>
#include <string>
#include <tuple>
#include <utility>

#include "tilewright/error.h"

namespace tilewright::python {

namespace nb = nanobind;

namespace {

/// DLPack 1.3's `DLPackExchangeAPI`, with which a library hands over an array without running any Python.
struct ExchangeApi {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const ExchangeApi* older;
  std::array<void*, 3> unused_functions;
  int (*describe)(void* array, nb::dlpack::dltensor* out);
  int (*current_stream)(std::int32_t device_type, std::int32_t device_index, void** out);
};

// DLPack's numbers.
constexpr int cpu_memory = 1;
constexpr int cuda_memory = 2;
constexpr int rocm_memory = 10;

struct ElementCode {
  std::uint8_t code;
  std::uint8_t bits;
  DType dtype;
};
constexpr auto element_codes = std::to_array<ElementCode>(
    {{10, 8, e4m3fn},   {2, 32, f32},  {4, 16, bf16},   {2, 16, f16},      {0, 32, i32},
     {0, 64, i64},      {0, 8, i8},    {6, 8, boolean}, {11, 8, e4m3fnuz}, {12, 8, e5m2},
     {13, 8, e5m2fnuz}, {0, 16, i16},  {1, 8, u8},      {1, 16, u16},      {1, 32, u32},
     {1, 64, u64},      {14, 8, e8m0}, {0, 4, i4},      {1, 4, u4},        {17, 4, e2m1}});

DType dtype_of(nb::dlpack::dtype type) {
  for (const auto& [code, bits, dtype] : element_codes) {
    if (code == type.code && bits == type.bits && type.lanes == (is_packed(dtype) ? 2 : 1)) return dtype;
  }
  constexpr std::array kinds = {"int", "uint", "float", "", "bfloat", "complex"};
  const std::string bits = std::to_string(type.bits);
  throw InputError("no kernel takes its element type, " +
                   (type.code < kinds.size()
                        ? kinds.at(type.code) + bits
                        : "which has " + bits + " bits and DLPack's code " + std::to_string(type.code)) +
                   ". Convert it, or view it as another.");
}

Device find_device(int type, int index) {
  if (type == cuda_memory) return Device::cuda(index);
  if (type == rocm_memory) return Device::hip(index);
  if (type == cpu_memory) return Device::cpu();
  throw InputError("it is not on the CPU, a CUDA device or a HIP device");
}

/// Finding a GPU costs more than the rest of a view, and it is nearly always the same one.
Device device_of(int type, int index) {
  static std::tuple last(cpu_memory, 0, Device::cpu());
  const auto& [last_type, last_index, device] = last;
  if (type != last_type || index != last_index) last = {type, index, find_device(type, index)};
  return device;
}

Shape shape_of(const std::int64_t* values, std::size_t rank) { return Shape(std::span(values, rank)); }

/// The element of a packed type is a pair, as in PyTorch's float4_e2m1fn_x2, so its extents count bytes.
TensorView unpaired(Device device, void* data, DType dtype, const Shape& shape, const Shape& strides) {
  if (!is_packed(dtype)) return {device, data, dtype, shape, strides};
  return TensorView(device, data, u8, shape, strides).bitcast(dtype);
}

TensorView view_of_tensor(const nb::dlpack::dltensor& tensor) {
  const Device device = device_of(tensor.device.device_type, tensor.device.device_id);
  void* data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  const Shape shape = shape_of(tensor.shape, tensor.ndim);
  return unpaired(device, data, dtype_of(tensor.dtype), shape,
                  tensor.strides != nullptr ? shape_of(tensor.strides, tensor.ndim)
                                            : TensorView::placeholder(u8, shape).strides());
}

/// Null if the type has none that we can use.
const ExchangeApi* find_exchange_api(nb::handle type) {
  static PyObject* const attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  constexpr const char* capsule_name = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, attribute, nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), capsule_name) == 0) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), capsule_name));
  while (api != nullptr && api->major_version != 1) api = api->older;
  return api != nullptr && api->describe != nullptr ? api : nullptr;
}

/// Remembered by the type's version tag, which Python never reuses, and sets to 0 when the type changes.
const ExchangeApi* exchange_api_of(nb::handle array) {
  static std::array<std::pair<unsigned, const ExchangeApi*>, 16> known;
  const unsigned tag = Py_TYPE(array.ptr())->tp_version_tag;
  auto& entry = known[tag % known.size()];
  if (tag == 0 || entry.first != tag) entry = {tag, find_exchange_api(array.type())};
  return entry.second;
}

Shape shape_in(nb::handle values) {
  std::vector<std::int64_t> extents;
  for (const nb::handle value : values) extents.push_back(nb::cast<std::int64_t>(value));
  return shape_of(extents.data(), extents.size());
}

/// DLPack's name for a stream. CUDA's default one is 1, since 0 is ambiguous there. ROCm's is 0, and it has
/// no names for HIP's handles 1 and 2, which both wait for the default stream.
std::uintptr_t dlpack_stream(int device_type, std::uintptr_t handle) {
  if (device_type == cuda_memory) return handle == 0 ? 1 : handle;
  return handle <= 2 ? 0 : handle;
}

/// The array's library makes `stream` wait for its own work.
nb::object capsule_for(nb::handle array, std::uintptr_t stream) {
  using namespace nb::literals;
  try {
    try {
      return array.attr("__dlpack__")("stream"_a = stream, "max_version"_a = nb::make_tuple(1, 1),
                                      "copy"_a = false);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_TypeError)) throw;
      return array.attr("__dlpack__")("stream"_a = stream);  // All that was known before DLPack 1.0.
    }
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_BufferError)) throw;
    throw InputError(nb::str(error.value()).c_str());
  }
}

/// DLPack has no way to tell the stream that a library works on, but the CUDA Array Interface has.
StreamHandle stream_in_array_interface(nb::handle array) {
  const nb::object interface = nb::getattr(array, "__cuda_array_interface__", nb::none());
  if (interface.is_none()) return std::nullopt;
  const nb::object stream = interface.attr("get")("stream");
  return stream.is_none() ? std::nullopt : StreamHandle(nb::cast<std::uintptr_t>(stream));
}

}  // namespace

nb::dlpack::dtype dlpack_type(DType dtype) {
  const ElementCode& found = *std::ranges::find(element_codes, dtype, &ElementCode::dtype);
  return {found.code, found.bits, static_cast<std::uint16_t>(is_packed(dtype) ? 2 : 1)};
}

void Arrays::note_stream(std::uintptr_t current, bool is_written) {
  if (!handle_) handle_ = current;
  if (is_given_ || current == *handle_) return;
  other_streams_.push_back(current);
  is_read_on_another_stream_ |= is_written;
}

TensorView Arrays::view_of(nb::handle array, bool is_written) {
  if (const ExchangeApi* api = exchange_api_of(array)) {
    nb::dlpack::dltensor tensor;
    if (api->describe(array.ptr(), &tensor) != 0) {
      throw InputError(nb::str(nb::python_error().value()).c_str());
    }
    const TensorView result = view_of_tensor(tensor);
    if (const auto [type, index] = tensor.device; type != cpu_memory && !is_given_ && api != first_library_) {
      void* current = nullptr;
      if (api->current_stream(type, index, &current) != 0) throw nb::python_error();
      note_stream(reinterpret_cast<std::uintptr_t>(current), is_written);
    }
    if (!device_) first_library_ = api;
    return result;
  }

  static PyObject* const describe_tensor =
      nb::object(nb::module_::import_("tilewright._old_torch").attr("describe")).release().ptr();
  if (const nb::object found = nb::handle(describe_tensor)(array); !found.is_none()) {
    note_stream(nb::cast<std::uintptr_t>(found[6]), is_written);
    return {device_of(nb::cast<int>(found[0]), nb::cast<int>(found[1])),
            reinterpret_cast<void*>(nb::cast<std::uintptr_t>(found[2])),
            parse_dtype(nb::str(found[3]).c_str()), shape_in(nb::object(found[4])),
            shape_in(nb::object(found[5]))};
  }
  return borrow(array, is_written);
}

TensorView Arrays::borrow(nb::handle array, bool is_written) {
  if (!handle_) handle_ = 0;
  const nb::object ask_device = nb::getattr(array, "__dlpack_device__", nb::none());
  const int type = ask_device.is_none() ? cpu_memory : nb::cast<int>(nb::int_(nb::object(ask_device()[0])));
  nb::object source = nb::borrow(array);
  if (type == cuda_memory || type == rocm_memory) {
    const std::uintptr_t ours = dlpack_stream(type, *handle_);
    source = capsule_for(array, ours);
    if (const StreamHandle theirs =
            is_written && !is_given_ ? stream_in_array_interface(array) : std::nullopt)
      is_read_on_another_stream_ |= dlpack_stream(type, *theirs) != ours;
  }

  nb::ndarray<nb::ro>& held = borrowed_.emplace_back();
  if (nb::ndarray<> writable; is_written && nb::try_cast(source, writable, /*convert=*/false)) {
    held = nb::ndarray<nb::ro>(writable);
  } else if (!nb::try_cast(source, held, /*convert=*/false)) {
    throw InputError(std::string("it is a ") + nb::inst_name(array).c_str() +
                     ", which DLPack cannot hand over");
  } else if (is_written) {
    throw InputError("it is read-only");
  }
  return unpaired(device_of(held.device_type(), held.device_id()), const_cast<void*>(held.data()),
                  dtype_of(held.dtype()), shape_of(held.shape_ptr(), held.ndim()),
                  shape_of(held.stride_ptr(), held.ndim()));
}

TensorView Arrays::view(const char* name, nb::handle array, bool is_written) {
  try {
    if (caller_ == Caller::user && pytorch::is_tensor(array)) {
      if (!checker_) checker_.emplace();
      checker_->require_plain(array);
      if (is_written) written_tensors_.push_back(array);
    }
    const TensorView result = view_of(array, is_written);
    if (result.data() == nullptr && result.shape().size() != 0) throw InputError("it has no memory");
    if (!device_) device_ = result.device();
    if (result.device() != *device_) {
      throw InputError("it is on " + result.device().id() + ", and the first operand is on " + device_->id());
    }
    return result;
  } catch (const InputError& error) {
    throw InputError(std::string(name) + ": " + error.what());
  }
}

Stream Arrays::stream() const {
  for (const std::uintptr_t other : other_streams_)
    Stream::borrow(*device_, reinterpret_cast<void*>(other)).synchronize();
  return Stream::borrow(*device_, reinterpret_cast<void*>(handle_.value_or(0)));
}

void Arrays::finish(const Stream& stream) const {
  if (!written_tensors_.empty()) pytorch::mark_written(written_tensors_);
  if (!is_read_on_another_stream_) return;
  const nb::gil_scoped_release unlocked;
  stream.synchronize();
}

}  // namespace tilewright::python
