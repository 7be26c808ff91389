#pragma once

#include <span>

#include "compiler/interface.h"
#include "runtime/cuda/driver.h"

namespace tilewright::detail::cuda {

/// Whether `map` fits the driver's arrays, and refers only to the first `argument_count` arguments.
bool is_well_formed(const compiler::TensorMap& map, int argument_count);

/// Needs a current context. If `substitute` is given, the map describes one element there instead.
/// Otherwise it returns false for a tensor that has no elements, which a map cannot express.
/// Throws `InputError`, naming `kernel`, for a tensor that TMA cannot address.
bool encode(const Driver& driver, std::string_view kernel, const compiler::TensorMap& map,
            std::span<const std::uint64_t> arguments, void* substitute, EncodedTensorMap& encoded);

}  // namespace tilewright::detail::cuda
