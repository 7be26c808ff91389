// A home for variants that are wanted only for a while, such as a tuner's candidates.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "dsl/launch/variant.h"
#include "runtime/support/fork.h"

namespace tilewright::detail {

/// The tensors that kernels were bound to, and what the kernels do with them.
struct BoundTensors {
  struct Argument {
    TensorView tensor;
    int position = 0;
    bool is_read = false;
    bool is_written = false;
  };

  std::vector<Argument> arguments;
  bool writes_addresses = false;  ///< Through `pointers_at`, so they write other memory too.
};

/// A kernel keeps its variants as long as it lives, since a graph that the caller captured may need them.
/// Those bound while a pool is in use belong to the pool instead.
class VariantPool {
 public:
  /// Puts the pool in use on this thread, until destruction. Several threads may use one pool.
  class Use {
   public:
    /// In a rehearsal, a launch on placeholders does nothing, where otherwise it is an error.
    explicit Use(VariantPool& pool, bool is_rehearsal = false);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

    /// The variant of each `bind` so far.
    const std::vector<std::shared_ptr<Variant>>& bound() const { return bound_; }
    const BoundTensors& tensors() const { return tensors_; }
    /// Their grids and argument slots, one after another.
    const std::vector<std::uint64_t>& launches() const { return launches_; }

   private:
    friend class VariantPool;
    VariantPool& pool_;
    bool is_rehearsal_;
    Use* outer_;
    std::vector<std::shared_ptr<Variant>> bound_;
    BoundTensors tensors_;
    std::vector<std::uint64_t> launches_;
  };

  /// Unloads the variants that no call or graph holds.
  void clear();

  static bool is_rehearsing();
  /// In the pool that this thread is using, or else in the kernel's own table.
  static std::shared_ptr<Variant> find_or_trace(VariantTable& own, const Binder& binder,
                                                const std::function<void(ParameterReader&)>& function,
                                                const Shape& grid, std::span<const std::uint64_t> slots);

 private:
  std::shared_ptr<VariantTable> table_for(VariantTable& own);

  ForkSafeMutex mutex_;
  /// Weak keys, so that a new kernel at a dead one's address is not taken for it.
  std::map<std::weak_ptr<VariantTable>, std::shared_ptr<VariantTable>, std::owner_less<>> tables_;
};

}  // namespace tilewright::detail
