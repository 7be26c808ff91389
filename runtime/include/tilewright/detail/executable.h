// The runtime as the language sees it. Not for users: it may change in any release.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tilewright/compiled.h"
#include "tilewright/device.h"
#include "tilewright/error.h"

namespace tilewright::detail {

/// One specialisation of a kernel in the `tile` dialect. Its warps and stages are part of the text.
struct Trace {
  std::string name;
  std::string text;
  std::string text_without_locations;  ///< What the key covers. With line information it does have them.
  std::string signature = {};          ///< What it is specialised on, for people to read.
};

using GridSize = std::array<std::int32_t, 3>;

/// The driver has refused a launch, although it had said that there was room for its clusters.
class ClusterTooLarge : public ResourceError {
 public:
  using ResourceError::ResourceError;
};

/// A variant loaded on one device. Safe to launch from several threads.
class Executable : public std::enable_shared_from_this<Executable> {
 public:
  virtual ~Executable() = default;

  /// Each argument is a slot: a pointer, a sign-extended integer, or a float's bits. No axis is 0.
  virtual void launch(const Stream& stream, const GridSize& grid,
                      std::span<const std::uint64_t> arguments) const = 0;
  /// How many programs should share `tiles` independent tiles: at least 1, at most `tiles`.
  virtual std::int32_t programs_for(std::int64_t tiles) const = 0;
  /// How many programs keep the device busy, for when the host does not know the number of tiles.
  virtual std::int32_t resident_programs() const = 0;
  /// Either of those two, for the processors that `stream` has. 0 if a program's cluster is too large for
  /// them.
  virtual std::int32_t programs_on(const Stream& /*stream*/, std::optional<std::int64_t> tiles) const {
    return tiles ? programs_for(*tiles) : resident_programs();
  }
  virtual const KernelReport& report() const = 0;
};

/// From memory, else from disk, else from the compiler. Threads that ask at once share one compile.
std::shared_ptr<const Executable> load_executable(const Trace& trace, Device device);

/// Needs no device and leaves the cache alone. The target "cpu" means this machine's.
Compiled compile_trace(const Trace& trace, std::string_view target, Stage stage);

/// Needs no device. Stores the variant in the cache directory, and says whether it had to be compiled.
bool prebuild_trace(const Trace& trace, std::string_view target);

}  // namespace tilewright::detail
