// The variants of one kernel, and their keys.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "dsl/debug/log_format.h"
#include "dsl/trace/program.h"
#include "runtime/support/fork.h"
#include "tilewright/detail/parameter.h"

namespace tilewright::detail {

/// One traced specialisation, and its executable on each device that has run it.
class Variant {
 public:
  Variant(Trace trace, std::vector<LogSite> log_sites, Usage usage)
      : trace_(std::move(trace)), log_sites_(std::move(log_sites)), usage_(std::move(usage)) {}

  const Trace& trace() const { return trace_; }
  /// Unless there are none, the kernel takes the log as one more argument.
  const std::vector<LogSite>& log_sites() const { return log_sites_; }
  const Usage& usage() const { return usage_; }
  const Executable& executable(Device device) { return find_or_load(executables_, device, false); }
  /// For a stream whose share of the device has no room for the variant's clusters.
  const Executable& unclustered_executable(Device device) { return find_or_load(unclustered_, device, true); }

 private:
  struct Executables {
    using Loaded = std::pair<Device, std::shared_ptr<const Executable>>;
    std::list<Loaded> all;
    std::atomic<const Loaded*> earliest =
        nullptr;  ///< Needs no lock, and most processes have only one device.
  };

  const Executable& find_or_load(Executables& executables, Device device, bool is_unclustered);

  Trace trace_;
  std::vector<LogSite> log_sites_;
  Usage usage_;
  ForkSafeMutex mutex_;
  Executables executables_;
  Executables unclustered_;
};

/// Launches a variant that writes to the log, waits for it, and prints its records.
/// Then throws `InputError` if a check failed.
void launch_with_log(const Variant& variant, const Executable& executable, const Stream& stream,
                     const GridSize& grid, std::span<const std::uint64_t> slots);

class VariantTable : public std::enable_shared_from_this<VariantTable> {
 public:
  explicit VariantTable(std::string name);

  const std::string& name() const { return name_; }
  std::shared_ptr<Variant> find_or_trace(const Binder& binder,
                                         const std::function<void(ParameterReader&)>& function);
  /// The tensor at each position of the parameters. Null for the others.
  static std::vector<const TensorView*> tensors_in(const Binder& binder);

 private:
  struct Entry {
    std::vector<std::uint64_t> key;
    std::vector<std::shared_ptr<const void>> constants;
    std::shared_ptr<Variant> variant;
  };

  std::shared_ptr<Variant> find(const Binder& binder, std::size_t hash) const;
  std::shared_ptr<Variant> trace(const Binder& binder,
                                 const std::function<void(ParameterReader&)>& function) const;

  std::string name_;
  // From the environment, which is read once so that launches need not.
  bool always_debug_;
  bool always_line_info_;
  ForkSafeMutex mutex_;
  std::unordered_multimap<std::size_t, Entry> entries_;
};

}  // namespace tilewright::detail
