// A CUDA driver with two H100s that run nothing. It keeps the real one's rules about current contexts and
// captures, and records what it is asked to do.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "runtime/cuda/device.h"
#include "tests/support/environment.h"

// NOLINTBEGIN(readability-identifier-naming): the driver's handle types.
struct CUctx_st {
  int device;
  int processors = 132;
  int largest_cluster = 8;
  bool admits_its_limit = true;  ///< Else only a launch shows that a cluster is too large.
};
struct CUstream_st {
  CUctx_st* context;
  bool capturing = false;
};
// NOLINTEND(readability-identifier-naming)

namespace tilewright::testing {

/// There can be one at a time, and one thread at a time may call it.
struct StandInDriver {
  struct Map {
    int element_type;
    void* base;
    std::vector<std::uint64_t> extents;
    std::vector<std::uint64_t> strides;
    int swizzle;
  };
  struct Launch {
    CUctx_st* context;
    CUstream_st* stream;
    std::array<unsigned, 3> grid;
    unsigned threads;
    unsigned shared_bytes;
    std::uint64_t second_argument;
    std::vector<std::pair<int, unsigned>> attributes;
  };

  StandInDriver();
  ~StandInDriver();
  StandInDriver(const StandInDriver&) = delete;
  StandInDriver& operator=(const StandInDriver&) = delete;

  static void* find_symbol(const char* symbol);
  /// The calling thread's context stack.
  static std::vector<CUctx_st*>& contexts();
  Device gpu(int index = 0);

  int version = 12040;
  int capability = 90;
  bool rejects_cubins = false;
  detail::cuda::Result ptx_result = detail::cuda::success;
  int blocks_per_processor = 2;

  std::array<CUctx_st, 2> primary{{{0}, {1}}};
  std::deque<CUstream_st> streams;
  std::vector<Map> maps;
  std::vector<Launch> launches;
  std::string loaded_code;
  bool asked_for_line_info = false;
  int resource_queries = 0;
  std::deque<int> shared_limits;  ///< A kernel's handle points to its own.
  int live_libraries = 0;
  int live_handles = 0;  ///< Memory, streams, events, graphs and link states.

 private:
  ScopedVariable no_ptxas_{"TILEWRIGHT_PTXAS", ""};
  std::optional<detail::cuda::Driver> driver_;
  std::array<std::optional<detail::cuda::CudaDevice>, 2> devices_;
};

}  // namespace tilewright::testing
