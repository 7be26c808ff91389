#include "tuner/measure/guarded_tensor.h"

namespace tilewright::tuner {

GuardedTensor::GuardedTensor(Device device, const Operand& operand, std::size_t guard_bytes)
    : operand_(operand),
      guard_bytes_(guard_bytes),
      data_offset_(guard_bytes + operand.layout.offset * size_in_bytes(operand.dtype)),
      storage_(device, i8, {static_cast<std::int64_t>(data_offset_ + operand.bytes() + guard_bytes)}) {}

TensorView GuardedTensor::view() const {
  return operand_.view(storage_.device(), static_cast<std::byte*>(storage_.data()) + data_offset_);
}

void GuardedTensor::poison(const Stream& stream) const { storage_.fill_bytes(stream, operand_.poison()); }

void GuardedTensor::upload(const Stream& stream, const HostMatrix& matrix) const {
  poison(stream);
  storage_.write(stream, matrix.bytes(), data_offset_);
}

GuardedTensor GuardedTensor::clone(const Stream& stream) const {
  GuardedTensor copy(storage_.device(), operand_, guard_bytes_);
  copy.copy_from(stream, *this);
  return copy;
}

std::vector<std::byte> GuardedTensor::read_lines(const Stream& stream, std::int64_t first,
                                                 std::int64_t count) const {
  return read(stream, data_offset_ + first * operand_.padded_line_bytes(),
              count * operand_.padded_line_bytes());
}

std::string GuardedTensor::damaged_guard(const Stream& stream) const {
  if (!is_all(read(stream, 0, data_offset_), operand_.poison()))
    return "memory before " + operand_.name + " was overwritten";
  if (!is_all(read(stream, data_offset_ + operand_.bytes(), guard_bytes_), operand_.poison()))
    return "memory after " + operand_.name + " was overwritten";
  return "";
}

std::vector<std::byte> GuardedTensor::read(const Stream& stream, std::size_t offset,
                                           std::size_t count) const {
  std::vector<std::byte> bytes(count);
  storage_.read(stream, bytes, offset);
  return bytes;
}

}  // namespace tilewright::tuner
