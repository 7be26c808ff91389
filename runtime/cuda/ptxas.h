// PTX to cubin with the toolkit's assembler, which needs no GPU and can run on every core at once.
#pragma once

#include <filesystem>
#include <optional>

#include "runtime/backend.h"

namespace tilewright::detail::cuda {

struct Ptxas {
  std::filesystem::path path;
  bool chosen_by_user = false;
};

/// $TILEWRIGHT_PTXAS, which gives none if it is empty. If it is unset, the first on the PATH, under
/// $CUDA_HOME or under /usr/local/cuda.
std::optional<Ptxas> find_ptxas();

/// "ptxas 13.0", as `KernelImage::assembler` has it. Throws `SystemError` if the tool does not run.
std::string assembler_name(const Ptxas& ptxas);

/// Fills in the binary, the assembler, its figures and its remarks from `image.assembly`.
/// Throws `SystemError` if the tool is at fault: missing, too old, or failing without blaming the PTX.
void run_ptxas(const Ptxas& ptxas, KernelImage& image);

}  // namespace tilewright::detail::cuda
