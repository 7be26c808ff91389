// What each kind of device implements. The public handles check arguments, then call these.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/interface.h"
#include "tilewright/detail/executable.h"
#include "tilewright/device.h"

namespace tilewright {
namespace detail {

/// What every allocation is aligned to.
constexpr std::size_t memory_alignment = 256;

/// A compiled variant that is not on any device: what the disk cache holds.
struct KernelImage {
  std::string name;
  std::string target;
  compiler::LaunchInfo launch;
  std::vector<std::string> remarks;
  std::string assembler;  ///< The tool that made `binary` from `assembly`, and its version.
  std::string assembly;   ///< PTX, for a driver that rejects `binary`. Empty for other GPUs and the CPU.
  std::string binary;     ///< A cubin, an AMD code object, or a shared object.
  /// As `ptxas` has just reported them. The cache does not keep them, since the driver says the same.
  int registers = KernelReport::unknown;
  int spilled_bytes = KernelReport::unknown;
};

void remark_on_spills(int spilled_bytes, std::vector<std::string>& remarks);

class GraphBackend {
 public:
  virtual ~GraphBackend() = default;
  virtual void replay(const Stream& stream) = 0;
};

class StreamBackend {
 public:
  explicit StreamBackend(DeviceBackend& device) : device_(device) {}
  virtual ~StreamBackend() = default;

  DeviceBackend& device() const { return device_; }
  virtual void* native_handle() const = 0;
  virtual bool is_capturing() const = 0;
  /// As the device's `allocate`, for memory that work on this stream can reach.
  virtual std::shared_ptr<void> allocate(std::size_t bytes);

  // These wait for the device, so they are never called during a capture.
  virtual void synchronize() = 0;
  virtual double time(const std::function<void()>& enqueue) = 0;
  virtual void write(void* destination, std::span<const std::byte> source) = 0;
  virtual void read(std::span<std::byte> destination, const void* source) = 0;

  virtual void fill(void* destination, std::byte value, std::size_t bytes) = 0;
  virtual void copy(void* destination, const void* source, std::size_t bytes) = 0;
  /// The graph keeps the executables that it launches loaded. If `enqueue` throws, the stream stays usable.
  virtual std::shared_ptr<GraphBackend> capture(const std::function<void()>& enqueue) = 0;

 private:
  DeviceBackend& device_;
};

class DeviceBackend {
 public:
  virtual ~DeviceBackend() = default;

  virtual const DeviceProperties& properties() const = 0;
  /// "CUDA 13.0", or nothing if it has no driver.
  virtual std::string driver_version() const { return {}; }
  /// `bytes` is a positive multiple of `memory_alignment`.
  virtual std::shared_ptr<void> allocate(std::size_t bytes) = 0;
  virtual std::shared_ptr<StreamBackend> create_stream() = 0;
  virtual std::shared_ptr<StreamBackend> borrow_stream(void* native_handle) = 0;
  /// Where the compiler stops. Only a simulator asks for anything else.
  virtual compiler::Stage compiler_stage() const { return compiler::Stage::loadable; }
  /// Completes `image` from what the compiler emitted at that stage.
  virtual void assemble(std::string loadable, KernelImage& image) = 0;
  virtual std::shared_ptr<const Executable> load(const KernelImage& image) = 0;
};

/// Throws `InputError` unless `stream` is on `device`. `subject` is what is being put on the stream.
void check_stream_device(const Stream& stream, const DeviceBackend& device, std::string_view subject);
/// The checks that every `Executable::launch` starts with.
void check_launch(const Stream& stream, const DeviceBackend& device, const std::string& kernel,
                  const compiler::LaunchInfo& launch, const GridSize& grid, std::size_t argument_count);

}  // namespace detail

/// The way between the public handles and their back ends.
struct RuntimeAccess {
  static Device handle(detail::DeviceBackend& backend) { return Device(&backend); }
  static detail::DeviceBackend& backend(Device device) { return *device.backend_; }
  static detail::StreamBackend& backend(const Stream& stream) { return *stream.backend_; }
};

}  // namespace tilewright
