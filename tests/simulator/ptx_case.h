// Runs a few lines of PTX, for tests of the simulator itself.
#pragma once

#include <fmt/format.h>

#include <vector>

#include "runtime/backend.h"
#include "tests/simulator/device.h"
#include "tilewright/tensor.h"

namespace tilewright::testing {

struct PtxCase {
  /// Starts with the thread's index in %t, its warp's in %w, the address of 256 zeroed words in %out and that
  /// of 4 KiB of shared memory in %s. If it runs to its end, %r0 is stored in word %t, unless it is still 0.
  std::string body;
  int threads = 32;
  int blocks = 1;
  std::string target = "sm_90a";
  unsigned seed = 1;
  int cluster = 1;  ///< Multiplies `blocks`.

  std::vector<std::uint32_t> run() const {
    const Device device = simulator::make_device({.target = target, .seed = seed});
    const Stream stream(device);
    const Tensor out(device, i32, {256});
    out.fill_bytes(stream, std::byte{0});
    const detail::KernelImage image{.name = "case",
                                    .launch = {.symbol = "k",
                                               .argument_count = 1,
                                               .threads = threads,
                                               .shared_bytes = 4096,
                                               .cluster = cluster},
                                    .assembly = fmt::format(R"(.version 8.0
          .target {}
          .extern .shared .align 1024 .b8 memory[];
          .visible .entry k(.param .u64 words) {{
            .reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<16>, %t, %w, %s; .reg .b64 %d<4>, %out;
            ld.param.u64 %out, [words]; mov.u32 %t, %tid.x; shr.u32 %w, %t, 5; mov.u32 %s, memory; mov.u32 %r0, 0;
            {}
            mad.wide.u32 %d0, %t, 4, %out; setp.ne.u32 %p0, %r0, 0; @%p0 st.global.u32 [%d0], %r0;
          }})",
                                                            target, body)};
    const std::array arguments = {reinterpret_cast<std::uint64_t>(out.data())};
    RuntimeAccess::backend(device).load(image)->launch(stream, {blocks, 1, 1}, arguments);
    std::vector<std::uint32_t> words(256);
    out.read(stream, std::as_writable_bytes(std::span(words)), 0);
    return words;
  }
};

}  // namespace tilewright::testing
