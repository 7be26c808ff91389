// PTX to cubin with the driver's own assembler, for machines with no toolkit.
#pragma once

#include "runtime/backend.h"
#include "runtime/cuda/driver.h"

namespace tilewright::detail::cuda {

/// Gives `image` no cubin, so that the driver assembles the PTX when it loads it.
void leave_to_driver(const Driver& driver, KernelImage& image);

/// Fills in the binary, the assembler and its remarks from `image.assembly`. Needs a current context.
/// Leaves the binary empty if the kernel is better loaded from its PTX.
void run_driver_jit(const Driver& driver, KernelImage& image);

/// Throws the error for a driver that refused `image.assembly` with `result`.
[[noreturn]] void throw_ptx_failure(const Driver& driver, Result result, const KernelImage& image,
                                    std::string_view log);

}  // namespace tilewright::detail::cuda
