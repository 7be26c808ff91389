#include "dsl/launch/variant_pool.h"

#include <utility>

namespace tilewright::detail {
namespace {

thread_local VariantPool::Use* current_use = nullptr;

}  // namespace

VariantPool::Use::Use(VariantPool& pool, bool is_rehearsal)
    : pool_(pool), is_rehearsal_(is_rehearsal), outer_(std::exchange(current_use, this)) {}

VariantPool::Use::~Use() { current_use = outer_; }

bool VariantPool::is_rehearsing() { return current_use != nullptr && current_use->is_rehearsal_; }

void VariantPool::clear() {
  const std::scoped_lock lock(mutex_);
  tables_.clear();
}

std::shared_ptr<VariantTable> VariantPool::table_for(VariantTable& own) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<VariantTable>& table = tables_[own.weak_from_this()];
  if (!table) table = make_variant_table(own.name());
  return table;
}

std::shared_ptr<Variant> VariantPool::find_or_trace(VariantTable& own, const Binder& binder,
                                                    const std::function<void(ParameterReader&)>& function,
                                                    const Shape& grid, std::span<const std::uint64_t> slots) {
  Use* use = current_use;
  if (use == nullptr) return own.find_or_trace(binder, function);
  std::shared_ptr<Variant> variant = use->pool_.table_for(own)->find_or_trace(binder, function);
  use->bound_.push_back(variant);
  for (int axis = 0; axis < grid.rank(); ++axis) use->launches_.push_back(grid[axis]);
  use->launches_.insert(use->launches_.end(), slots.begin(), slots.end());
  const Usage& usage = variant->usage();
  use->tensors_.writes_addresses |= usage.writes_addresses;
  const std::vector<const TensorView*> tensors = VariantTable::tensors_in(binder);
  for (int i = 0; i < std::ssize(tensors); ++i) {
    const bool is_read = (((usage.loaded | usage.updated) >> i) & 1U) != 0;
    const bool is_written = (((usage.stored | usage.updated) >> i) & 1U) != 0;
    if (tensors[i] != nullptr) use->tensors_.arguments.push_back({*tensors[i], i, is_read, is_written});
  }
  return variant;
}

}  // namespace tilewright::detail
