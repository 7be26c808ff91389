// A library that stands in for libamdhip64, with GPUs that run nothing. It keeps HIP's rules about the
// current device and about captures, and records what it is asked to do. One thread at a time may call it.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "runtime/hip/api.h"

// NOLINTBEGIN(readability-identifier-naming): HIP's handle types.
struct ihipStream_t {
  int device;
  bool capturing = false;
};
// NOLINTEND(readability-identifier-naming)

namespace tilewright::testing {

struct HipState {
  struct Launch {
    int device;
    ihipStream_t* stream;
    std::array<unsigned, 3> grid;
    std::array<unsigned, 3> block;
    unsigned shared_bytes;
    std::vector<std::uint64_t> arguments;
  };

  /// One for each GPU. At first, the words of $STAND_IN_HIP_GPUS.
  std::vector<std::string> architectures;
  std::string name = "Stand-in Instinct";
  int version = 60342134;
  std::vector<int> argument_bytes;      ///< What the code object would say.
  std::map<std::string, int> failures;  ///< What these functions return, in place of working.

  int current_device = 0;
  int last_error = 0;
  int capture_mode = 0;
  int captures = 0;
  std::vector<std::string> calls;  ///< But for those that only ask for or set the thread's state.
  std::vector<Launch> launches;
  const void* code_object = nullptr;
  std::string symbol;
  std::function<void()> while_loading;
  int live_modules = 0;
  int live_handles = 0;  ///< Memory, streams, events and graphs.
};

}  // namespace tilewright::testing

extern "C" tilewright::testing::HipState* tilewright_stand_in_hip_state();
