// Debian's LLVM calls this, and nothing else that is newer than glibc 2.35. Ours is not exported.
#include <cstdint>
#include <random>

extern "C" std::uint32_t arc4random() noexcept { return std::random_device()(); }
