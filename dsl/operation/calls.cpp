#include <fmt/format.h>

#include "tilewright/error.h"
#include "tilewright/operands.h"

namespace tilewright {

// Not defaulted in the class, where `Calls{}` would first clear all of its room.
Calls::Calls() = default;
Calls::Calls(Call&& only) { push_back(std::move(only)); }
Calls::Calls(std::initializer_list<Call> all) {
  for (const Call& call : all) push_back(Call(call));
}

void Calls::push_back(Call&& call) {
  if (size_ < first_.size()) {
    first_[size_].emplace(std::move(call));
  } else {
    rest_.push_back(std::move(call));
  }
  ++size_;
}

void Calls::append(const Calls& others) {
  for (std::size_t i = 0, count = others.size(); i < count; ++i) push_back(Call(others[i]));
}

const Call& Calls::operator[](std::size_t index) const {
  if (index >= size_) throw InputError(fmt::format("there is no launch {} among {}", index, size_));
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): those before the size are all there.
  return index < first_.size() ? *first_[index] : rest_[index - first_.size()];
}

void Calls::launch(const Stream& stream) const {
  for (std::size_t i = 0; i < size_; ++i) (*this)[i].launch(stream);
}

}  // namespace tilewright
