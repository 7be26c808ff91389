// A workload at one batch size, with random operands on a device and the reference for them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tuner/measure/checker.h"
#include "tuner/measure/guarded_tensor.h"
#include "tuner/measure/measurer.h"
#include "tuner/workload.h"

namespace tilewright::tuner {

/// The most that one set of operands may take, since the host holds it too.
constexpr double max_operand_bytes = 16.0 * (1 << 30);

/// Owns the inputs of several problems, so that batch sizes share their weights.
class InputPool {
 public:
  struct Input {
    HostMatrix host;
    std::vector<GuardedTensor> copies;
    mutable std::optional<std::uint32_t> checksum = {};  ///< Once it has been needed.
  };

  /// Guards hide stray accesses from a memory checker, so one is best run with none.
  explicit InputPool(Stream stream, std::size_t guard_bytes = 4096)
      : stream_(std::move(stream)), guard_bytes_(guard_bytes) {}

  const Stream& stream() const { return stream_; }
  std::size_t guard_bytes() const { return guard_bytes_; }
  /// With at least this many copies on the device. Lives as long as the pool.
  const Input& input(const Operand& operand, int copies);

 private:
  Stream stream_;
  std::size_t guard_bytes_;
  std::list<Input> inputs_;
};

enum class Purpose : std::uint8_t {
  checking,  ///< One set of operands, and the reference for all of a small output or much of a large one.
  timing,    ///< On a GPU, enough sets that none stays in its cache. The reference for a small sample.
};

class Problem {
 public:
  /// `workload` and `pool` must outlive the problem.
  Problem(const Workload& workload, InputPool& pool, std::int64_t m, Purpose purpose)
      : Problem(workload, pool, m, purpose, workload.operands(m)) {}
  /// With the workload's operands laid out in some other way.
  Problem(const Workload& workload, InputPool& pool, std::int64_t m, Purpose purpose,
          const std::vector<Operand>& operands);

  const Stream& stream() const { return stream_; }
  /// The least that a launch must move.
  double bytes() const { return bytes_; }
  int set_count() const { return static_cast<int>(sets_.size()); }
  Calls bind(const Config& config, int set = 0) const { return workload_->bind(config, m_, sets_[set]); }

  /// Poisons the outputs (or restores those updated in place), runs the kernel once and judges what it wrote.
  /// A fault on a GPU leaves it unusable, and so is thrown. `seconds` gets the time of the launch.
  Verdict check(const Config& config, Coverage coverage, double* seconds = nullptr) const;
  Verdict check(const std::function<void(std::span<const TensorView>)>& run, Coverage coverage) const;

  /// The name of an input, of the set that `check` uses, that has been written over.
  std::optional<std::string> damaged_input() const;

 private:
  struct Output {
    std::vector<GuardedTensor> copies;
    OutputChecker checker;
    const InputPool::Input* initial = nullptr;  ///< If it is updated in place.
  };

  const Workload* workload_;
  Stream stream_;
  std::int64_t m_;
  double bytes_;
  std::vector<const InputPool::Input*> inputs_;
  std::vector<Output> outputs_;
  std::vector<GuardedTensor> scratch_;  ///< Shared by the sets, as it is by a server's layers.
  std::vector<std::vector<TensorView>> sets_;
};

/// Throws `InputError` if one set of these operands is over `max_operand_bytes` or the device's memory.
void require_operands_fit(const std::vector<Operand>& operands, const DeviceProperties& device);

struct Preparation {
  std::optional<Fault> fault;
  KernelReport report;  ///< The most that any of the launches takes, and all their remarks.
};

/// Binds and compiles. A `SystemError`, which is no config's fault, is thrown; others are returned.
Preparation prepare(Device device, const std::function<Calls()>& bind);

}  // namespace tilewright::tuner
