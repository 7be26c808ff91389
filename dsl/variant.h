// The variants of one kernel, and their keys.
#pragma once

#include <functional>
#include <memory>
#include <shared_mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "dsl/program.h"
#include "tilewright/detail/parameter.h"

namespace tilewright::detail {

/// One traced specialisation, and its executable on each device that has run it.
class Variant {
 public:
  Variant(Trace trace, std::vector<TileCount> tile_counts, std::uint32_t written_parameters)
      : trace_(std::move(trace)), tile_counts_(std::move(tile_counts)), written_(written_parameters) {}

  const Trace& trace() const { return trace_; }
  const std::vector<TileCount>& tile_counts() const { return tile_counts_; }
  bool writes(int parameter) const { return ((written_ >> parameter) & 1U) != 0; }
  const Executable& executable(Device device);

 private:
  const Executable* find(Device device) const;

  Trace trace_;
  std::vector<TileCount> tile_counts_;
  std::uint32_t written_;
  std::shared_mutex mutex_;
  std::vector<std::pair<Device, std::shared_ptr<const Executable>>> executables_;
};

class VariantTable {
 public:
  explicit VariantTable(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  std::shared_ptr<Variant> find_or_trace(const Binder& binder,
                                         const std::function<void(ParameterReader&)>& function);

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
  std::shared_mutex mutex_;
  std::unordered_multimap<std::size_t, Entry> entries_;
};

}  // namespace tilewright::detail
