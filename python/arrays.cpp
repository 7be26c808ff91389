#include "arrays.h"

#include <string>

#include "dlpack.h"
#include "tilewright/error.h"

namespace tilewright::python {
namespace {

using dlpack::cpu_memory, dlpack::cuda_memory, dlpack::rocm_memory;

Shape shape_in(PyObject* values) { return Shape(from_python<std::vector<std::int64_t>>(values)); }

/// DLPack's name for a stream. CUDA's default one is 1, since 0 is ambiguous there. ROCm's is 0, and it has
/// no names for HIP's handles 1 and 2, which both wait for the default stream.
std::uintptr_t dlpack_stream(int device_type, std::uintptr_t handle) {
  if (device_type == cuda_memory) return handle == 0 ? 1 : handle;
  return handle <= 2 ? 0 : handle;
}

/// DLPack has no way to tell the stream that a library works on, but the CUDA Array Interface has.
StreamHandle stream_in_array_interface(PyObject* array) {
  const Object interface = find_attribute(array, "__cuda_array_interface__");
  if (interface == nullptr || interface == Py_None) return std::nullopt;
  return from_python<StreamHandle>(interface.attribute("get")("stream"));
}

}  // namespace

void Arrays::note_stream(std::uintptr_t current, bool is_written) {
  if (!handle_) handle_ = current;
  if (is_given_ || current == *handle_) return;
  other_streams_.push_back(current);
  is_read_on_another_stream_ |= is_written;
}

TensorView Arrays::view_of(PyObject* array, bool is_written) {
  if (const dlpack::ExchangeApi* api = dlpack::exchange_api_of(array)) {
    dlpack::Description tensor;
    if (!pytorch::describe(array, tensor) && api->describe(array, &tensor) != 0)
      throw InputError(take_error(PyExc_Exception));
    TensorView result = dlpack::view_of(tensor);
    if (tensor.device_type != cpu_memory && !is_given_ && api != first_library_) {
      void* current = nullptr;
      if (api->current_stream(tensor.device_type, tensor.device_index, &current) != 0) throw PythonError();
      note_stream(reinterpret_cast<std::uintptr_t>(current), is_written);
    }
    if (!device_) first_library_ = api;
    return result;
  }
  return borrow(array, is_written);
}

TensorView Arrays::borrow(PyObject* array, bool is_written) {
  static PyObject* describe_tensor = nullptr;
  if (describe_tensor == nullptr)
    describe_tensor = import_module("tilewright._old_torch").attribute("describe").release();
  if (const Object found = share(describe_tensor)(array); found != Py_None) {
    note_stream(from_python<std::uintptr_t>(found.item(6)), is_written);
    return {dlpack::device_of(from_python<int>(found.item(0)), from_python<int>(found.item(1))),
            reinterpret_cast<void*>(from_python<std::uintptr_t>(found.item(2))),
            parse_dtype(from_python<std::string>(found.item(3))), shape_in(found.item(4)),
            shape_in(found.item(5))};
  }

  if (!handle_) handle_ = 0;
  const Object ask_device = find_attribute(array, "__dlpack_device__");
  const int type =
      ask_device == nullptr ? cpu_memory : from_python<int>(Object(PyNumber_Long(ask_device().item(0))));
  StreamHandle ours;
  if (type == cuda_memory || type == rocm_memory) ours = dlpack_stream(type, *handle_);
  const dlpack::Loan loan = dlpack::borrow(array, ours);
  if (is_written && loan.is_read_only) throw InputError("it is read-only");
  if (const StreamHandle theirs =
          ours && is_written && !is_given_ ? stream_in_array_interface(array) : std::nullopt)
    is_read_on_another_stream_ |= dlpack_stream(type, *theirs) != ours;
  borrowed_.push_back(loan.owner);
  return loan.view;
}

TensorView Arrays::view(const char* name, PyObject* array, bool is_written) {
  try {
    if (caller_ == Caller::user && pytorch::is_tensor(array)) {
      if (!checker_) checker_.emplace();
      checker_->require_plain(array);
      if (is_written) written_tensors_.push_back(array);
    }
    TensorView result = view_of(array, is_written);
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
  for (PyObject* const tensor : written_tensors_) pytorch::mark_written(tensor);
  if (!is_read_on_another_stream_) return;
  const Unlocked unlocked;
  stream.synchronize();
}

}  // namespace tilewright::python
