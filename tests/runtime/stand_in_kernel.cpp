// The CPU form of the kernel in stand_in_compiler.h. It also poses as a compiler from another build.
#include <cstdint>

#include "compiler/interface.h"

extern "C" void add_index(const std::uint64_t* arguments, const std::int32_t* position, void* scratch) {
  const std::int32_t index = position[0] + (position[3] * (position[1] + position[4] * position[2]));
  if (reinterpret_cast<std::uintptr_t>(scratch) % 64 != 0) return;
  // The sum passes through scratch, so that threads that shared theirs would give wrong results.
  auto* sum = static_cast<volatile std::int32_t*>(scratch);
  *sum = index + static_cast<std::int32_t>(arguments[1]);
  reinterpret_cast<std::int32_t*>(arguments[0])[index] += *sum;
}

const char* tilewright_compiler_identity() { return "another build"; }
void tilewright_compile(const tilewright::compiler::Request*, tilewright::compiler::Result*) {}
