// A compiler that answers every request with one kernel, `add_index(int32* out, int32 addend)`.
// Program i, counted with the first axis fastest, does `out[i] += i + addend`.
#pragma once

#include <filesystem>

#include "runtime/cache/executables.h"
#include "tilewright/tensor.h"

namespace tilewright::testing {

void compile_add_index(const compiler::Request* request, compiler::Result* result);
std::filesystem::path add_index_library();

/// Different `variant`s have different cache keys.
detail::Trace add_index_trace(int variant = 0);
/// Compiles it and loads it, with no disk cache.
detail::ExecutableCache::Pointer load_add_index(Device device);

void launch_add_index(const detail::Executable& executable, const Stream& stream, const Tensor& out,
                      int addend);
Tensor zeros(const Stream& stream, std::int64_t count);

}  // namespace tilewright::testing
