// Tells whether a device's memory still holds certain bytes, without reading it back.
#pragma once

#include <cstdint>
#include <span>

#include "tilewright/tensor.h"

namespace tilewright::tuner {

/// Any change to one byte changes it.
std::uint32_t checksum(std::span<const std::byte> bytes);
/// The same, of a vector of i8.
std::uint32_t checksum(const Stream& stream, const TensorView& bytes);

}  // namespace tilewright::tuner
