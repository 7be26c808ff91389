#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright {
namespace detail {
class DeviceBackend;
class StreamBackend;
class GraphBackend;
}  // namespace detail

enum class DeviceKind : std::uint8_t { cpu, cuda, hip };

struct DeviceProperties {
  DeviceKind kind = DeviceKind::cpu;
  int index = 0;
  std::string name;      ///< As the vendor gives it: "NVIDIA H100 80GB HBM3".
  std::string target;    ///< What the compiler is asked for: "sm_90a", "gfx942", "x86-64-v3".
  int processors = 0;    ///< Multiprocessors, compute units, or the CPU threads that run kernels.
  int shared_bytes = 0;  ///< The most shared memory that one block may have; 0 on the CPU.
  std::int64_t memory_bytes = 0;
  /// The model of an AMD card, by its PCI id: "AMD Instinct MI300X". Config files may go by this or by
  /// `name`. Empty if it is not known.
  std::string model = {};
};

/// A cheap handle, valid for the life of the process.
class Device {
 public:
  static Device cpu();
  static Device cuda(int index = 0);
  static Device hip(int index = 0);
  /// "auto" (a GPU that kernels can run on, else the CPU), "cpu", "cuda", "cuda:1", "hip" or "hip:1".
  static Device parse(std::string_view text);
  /// GPUs first, then the CPU.
  static std::vector<Device> all();

  const DeviceProperties& properties() const;
  /// "cpu", "cuda:0" or "hip:0".
  std::string id() const;

  bool operator==(const Device&) const = default;

 private:
  friend struct RuntimeAccess;
  explicit Device(detail::DeviceBackend* backend) : backend_(backend) {}
  detail::DeviceBackend* backend_;
};

/// An ordered queue of work. Copies share the queue. Work on the CPU is finished when its call returns.
class Stream {
 public:
  /// A new stream. With CUDA: in the thread's current context if that is on `device`, else in the primary
  /// one.
  explicit Stream(Device device);
  /// A `CUstream`, `cudaStream_t` or `hipStream_t` that the caller owns. Null is the default stream.
  static Stream borrow(Device device, void* native_handle);

  Device device() const;
  void* native_handle() const;
  void synchronize() const;
  /// Whether what is put on it is being recorded in a graph.
  bool is_capturing() const;
  /// Throws `InputError` if so, naming `operation`, and leaves the capture intact.
  void require_not_capturing(std::string_view operation) const;
  /// Copies to memory of its device, after the work that is on it. That is complete when it returns.
  void write(void* destination, std::span<const std::byte> bytes) const;
  /// The seconds that the device spends on what `enqueue` puts on this stream. Waits for it.
  double time(const std::function<void()>& enqueue) const;

 private:
  friend struct RuntimeAccess;
  explicit Stream(std::shared_ptr<detail::StreamBackend> backend) : backend_(std::move(backend)) {}
  std::shared_ptr<detail::StreamBackend> backend_;
};

/// Launches recorded once and replayed with one call. The memory that they use must outlive the graph.
class Graph {
 public:
  /// Records, without running them, the launches that `enqueue` puts on `stream`.
  static Graph capture(const Stream& stream, const std::function<void()>& enqueue);
  void replay(const Stream& stream) const;

 private:
  explicit Graph(std::shared_ptr<detail::GraphBackend> backend) : backend_(std::move(backend)) {}
  std::shared_ptr<detail::GraphBackend> backend_;
};

}  // namespace tilewright
