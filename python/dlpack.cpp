#include "dlpack.h"

#include <algorithm>
#include <tuple>

#include "tilewright/error.h"

namespace tilewright::python::dlpack {
namespace {

/// `DLManagedTensor`.
struct Managed {
  Description tensor;
  void* context;
  void (*release)(Managed*);
};

/// `DLManagedTensorVersioned`.
struct Versioned {
  std::uint32_t major_version, minor_version;
  void* context;
  void (*release)(Versioned*);
  std::uint64_t flags;
  Description tensor;
};
constexpr std::uint64_t read_only_flag = 1;

struct ElementCode {
  ElementType type;
  DType dtype;
};
/// The element of a packed type is a pair, as in PyTorch's float4_e2m1fn_x2, so its extents count bytes.
constexpr auto element_codes = std::to_array<ElementCode>(
    {{{10, 8}, e4m3fn},   {{2, 32}, f32},  {{4, 16}, bf16},   {{2, 16}, f16},      {{0, 32}, i32},
     {{0, 64}, i64},      {{0, 8}, i8},    {{6, 8}, boolean}, {{11, 8}, e4m3fnuz}, {{12, 8}, e5m2},
     {{13, 8}, e5m2fnuz}, {{0, 16}, i16},  {{1, 8}, u8},      {{1, 16}, u16},      {{1, 32}, u32},
     {{1, 64}, u64},      {{14, 8}, e8m0}, {{0, 4, 2}, i4},   {{1, 4, 2}, u4},     {{17, 4, 2}, e2m1}});

DType dtype_of(ElementType type) {
  const auto* found = std::ranges::find(element_codes, type, &ElementCode::type);
  if (found != element_codes.end()) return found->dtype;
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

Object ask_for_capsule(PyObject* array, std::optional<std::uintptr_t> stream) {
  const Object method = share(array).attribute("__dlpack__");
  std::map<std::string, Object> keywords;
  if (stream) keywords["stream"] = to_python(*stream);
  const Object old_keywords = to_python(keywords);  // All that was known before DLPack 1.0.
  keywords.insert({{"max_version", tuple_of(1, 1)}, {"copy", to_python(false)}});
  if (PyObject* const capsule = PyObject_Call(method, tuple_of(), to_python(keywords)))
    return Object(capsule);
  take_error(PyExc_TypeError);
  return Object(PyObject_Call(method, tuple_of(), old_keywords));
}

/// The capsule is not marked as used, so it frees the array itself.
std::optional<Loan> open_capsule(const Object& capsule) {
  if (PyCapsule_IsValid(capsule, "dltensor") != 0)
    return Loan{view_of(static_cast<Managed*>(PyCapsule_GetPointer(capsule, "dltensor"))->tensor), false,
                capsule};
  if (PyCapsule_IsValid(capsule, "dltensor_versioned") == 0) return std::nullopt;
  const auto* held = static_cast<Versioned*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
  if (held->major_version != 1) return std::nullopt;
  return Loan{view_of(held->tensor), (held->flags & read_only_flag) != 0, capsule};
}

/// NumPy before 2.1 has no other way to hand over a read-only array.
std::optional<Loan> open_buffer(PyObject* array) {
  PyObject* const memory = PyMemoryView_FromObject(array);
  if (memory == nullptr) return take_error(PyExc_Exception), std::nullopt;
  const Object owner(memory);
  auto format = from_python<std::string>(owner.attribute("format"));
  format.erase(0, format.find_first_not_of("@=<"));
  constexpr std::array<std::string_view, 7> letters_by_code = {"cbhilqn", "BHILQN", "efd", "", "", "", "?"};
  const auto* letters =
      std::ranges::find_if(letters_by_code, [&](auto each) { return each.find(format[0]) != each.npos; });
  if (format.size() != 1 || letters == letters_by_code.end()) return std::nullopt;

  Py_buffer buffer;
  check(PyObject_GetBuffer(owner, &buffer, PyBUF_RECORDS_RO));
  const Py_buffer seen = buffer;  // What it points to is the owner's.
  PyBuffer_Release(&buffer);
  std::vector<std::int64_t> strides(seen.strides, seen.strides + seen.ndim);
  for (std::int64_t& stride : strides) {
    if (stride % seen.itemsize != 0) return std::nullopt;
    stride /= seen.itemsize;
  }
  const ElementType type(letters - letters_by_code.begin(), 8 * seen.itemsize);
  return Loan{view_of({seen.buf, cpu_memory, 0, seen.ndim, type, seen.shape, strides.data(), 0}),
              seen.readonly != 0, owner};
}

}  // namespace

const ExchangeApi* exchange_api_of(PyObject* array) {
  // DLPack lets us remember it. The types are kept alive, so that no other gets the address of one.
  static std::array<std::pair<PyObject*, const ExchangeApi*>, 8> known;
  PyObject* const type = type_of(array);
  for (const auto& [its_type, api] : known) {
    if (its_type == type) return api;
  }
  constexpr const char* capsule_name = "dlpack_exchange_api";
  const Object capsule = find_attribute(type, "__dlpack_c_exchange_api__");
  if (PyCapsule_IsValid(capsule, capsule_name) == 0) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule, capsule_name));
  while (api != nullptr && api->major_version != 1) api = api->older;
  if (api == nullptr || api->describe == nullptr) return nullptr;
  std::ranges::rotate(known, known.end() - 1);
  Py_XDECREF(std::exchange(known.front(), {Py_NewRef(type), api}).first);
  return api;
}

/// Finding a GPU costs more than the rest of a view, and it is nearly always the same one.
Device device_of(int type, int index) {
  static std::tuple last(cpu_memory, 0, Device::cpu());
  const auto& [last_type, last_index, device] = last;
  if (type != last_type || index != last_index) last = {type, index, find_device(type, index)};
  return device;
}

TensorView view_of(const Description& tensor) {
  const Device device = device_of(tensor.device_type, tensor.device_index);
  void* data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  const Shape shape(std::span(tensor.shape, tensor.rank));
  const DType dtype = dtype_of(tensor.type);
  const Shape strides = tensor.strides != nullptr ? Shape(std::span(tensor.strides, tensor.rank))
                                                  : TensorView::placeholder(u8, shape).strides();
  if (!is_packed(dtype)) return {device, data, dtype, shape, strides};
  return TensorView(device, data, u8, shape, strides).bitcast(dtype);
}

Loan borrow(PyObject* array, std::optional<std::uintptr_t> stream) {
  Object capsule = share(array);
  std::string reason;
  try {
    if (!PyCapsule_CheckExact(array)) capsule = ask_for_capsule(array, stream);
  } catch (const PythonError&) {
    if (stream) throw InputError(take_error(PyExc_BufferError));
    reason = ": " + take_error(PyExc_Exception);
  }
  if (std::optional<Loan> loan = open_capsule(capsule)) return *loan;
  if (std::optional<Loan> loan = open_buffer(array)) return *loan;
  const Object type = share(type_of(array));
  const auto module = from_python<std::string>(type.attribute("__module__"));
  throw InputError("it is a " + (module == "builtins" ? "" : module + ".") +
                   from_python<std::string>(type.attribute("__name__")) + ", which DLPack cannot hand over" +
                   reason);
}

Object capsule_of(const Tensor& tensor) {
  struct Shared : Managed {
    Tensor owner;
  };
  auto* shared = new Shared{{.release = [](Managed* self) { delete static_cast<Shared*>(self); }}, tensor};
  shared->tensor = {.data = tensor.data(),
                    .device_type = cpu_memory,
                    .rank = tensor.rank(),
                    .type = std::ranges::find(element_codes, tensor.dtype(), &ElementCode::dtype)->type,
                    .shape = shared->owner.shape().begin(),
                    .strides = shared->owner.strides().begin()};
  return Object(PyCapsule_New(static_cast<Managed*>(shared), "dltensor", [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor") == 0) return;  // Its taker has renamed it.
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, "dltensor"));
    unused->release(unused);
  }));
}

}  // namespace tilewright::python::dlpack
