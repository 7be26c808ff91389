#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/lora/host.h"
#include "runtime/backend.h"
#include "tilewright/error.h"
#include "tilewright/lora_pool.h"

namespace tilewright {
namespace {

constexpr kernels::OperandChecker checker("LoraPool");
constexpr std::size_t element_bytes = 2;

struct Layer {
  std::vector<std::int64_t> slice_offsets;
  Tensor a;  ///< [slots, S * R, K]
  Tensor b;  ///< [slots, N, R]

  int slices() const { return static_cast<int>(slice_offsets.size()) - 1; }
};

std::vector<Layer> allocate_layers(Device device, const LoraPoolOptions& options) {
  if (options.dtype != f16 && options.dtype != bf16) {
    checker.fail(fmt::format("dtype is {}, but must be f16 or bf16", name_of(options.dtype)));
  }
  std::vector<Layer> layers;
  for (const auto& [k, widths] : options.layers) {
    checker.require_within("a layer's K", k, 1, kernels::max_extent);
    checker.require_within("a layer's number of slices", std::ssize(widths), 1, kernels::max_lora_slices);
    std::vector<std::int64_t> offsets = {0};
    for (const std::int64_t width : widths) {
      checker.require_within("a slice's width", width, 1, kernels::max_extent);
      offsets.push_back(offsets.back() + width);
    }
    layers.push_back(
        {offsets, Tensor(device, options.dtype, {options.slots, std::ssize(widths) * options.max_rank, k}),
         Tensor(device, options.dtype, {options.slots, offsets.back(), options.max_rank})});
  }
  return layers;
}

struct Slot {
  std::string id;  ///< Empty if the slot is.
  LoraSlot adapter = {};
  bool pinned = false;
  bool in_batch = false;
  std::uint64_t stamp = 0;  ///< The least is evicted first. 0 if the slot is empty.
};

}  // namespace

class LoraPool::State {
 public:
  State(const Stream& stream, const LoraPoolOptions& options, Fetch fetch)
      : eviction_(options.eviction),
        fetch_(std::move(fetch)),
        stream_(stream),
        batch_(stream, {options.max_tokens, options.slots, options.max_rank}),
        layers_(allocate_layers(stream.device(), options)),
        low_rank_(stream.device(), options.dtype,
                  {options.max_tokens * kernels::max_lora_slices * options.max_rank}),
        slots_(options.slots) {
    if (!fetch_) checker.fail("fetch is empty, but must give an adapter for an id");
  }

  Slot* find(const std::string& id) {
    const auto found = std::ranges::find(slots_, id, &Slot::id);
    return id.empty() || found == slots_.end() ? nullptr : &*found;
  }
  int index_of(const Slot& slot) const { return static_cast<int>(&slot - slots_.data()); }

  Slot& load(const Stream& stream, const std::string& id) {
    if (id.empty()) checker.fail("an adapter's id cannot be empty, which stands for the base model");
    follow(stream, "LoraPool::load");
    Plan plan{slots_};
    const int index = place(plan, id);
    commit(std::move(plan));
    return slots_[index];
  }

  void set_batch(const Stream& stream, std::span<const LoraPoolRequest> requests) {
    follow(stream, "LoraPool::set_batch");
    std::map<std::string_view, int> indices;
    for (const LoraPoolRequest& request : requests) indices.emplace(request.adapter, no_adapter);
    indices.erase("");
    Plan plan{slots_};
    for (Slot& slot : plan.slots) slot.in_batch = indices.contains(slot.id);

    std::vector<LoraRequest> by_slot;
    for (const auto& [id, tokens] : requests) {
      if (!id.empty() && indices[id] == no_adapter) {
        indices[id] = place(plan, id);
        plan.slots[indices[id]].in_batch = true;
      }
      by_slot.push_back({id.empty() ? no_adapter : indices[id], tokens});
    }
    std::vector<LoraSlot> adapters(slots_.size());
    std::ranges::transform(plan.slots, adapters.begin(), &Slot::adapter);
    batch_.update(stream, by_slot, adapters);
    commit(std::move(plan));
  }

  void apply(const Stream& stream, int index, const TensorView& x, const TensorView& out) {
    checker.require_within("the layer", index, 0, std::ssize(layers_) - 1);
    const Layer& layer = layers_[index];
    const std::int64_t tokens = checker.batch("x", x, {low_rank_.dtype()}).shape()[0];
    checker.require_within("the number of rows of x", tokens, 0, batch_.limits().max_tokens);
    if (!RuntimeAccess::backend(stream).is_capturing()) follow(stream, "LoraPool::apply");
    const TensorView low_rank(low_rank_.device(), low_rank_.data(), low_rank_.dtype(),
                              {tokens, layer.a.shape()[1]});
    const LoraBatchView batch = batch_.view();
    lora_shrink(stream, x, layer.a, batch, layer.slices(), low_rank);
    lora_expand(stream, low_rank, layer.b, batch, layer.slice_offsets, out);
  }

 private:
  /// What the slots are to become. Nothing is overwritten until all of it is known to be possible.
  struct Plan {
    std::vector<Slot> slots;
    std::map<int, LoraAdapter> uploads = {};
  };

  void follow(const Stream& stream, std::string_view operation) {
    detail::check_stream_device(stream, RuntimeAccess::backend(stream_.device()), "the pool");
    detail::check_not_capturing(stream, operation);
    if (stream.native_handle() != stream_.native_handle()) stream_.synchronize();
    stream_ = stream;
  }

  int place(Plan& plan, const std::string& id) {
    auto slot = std::ranges::find(plan.slots, id, &Slot::id);
    const bool is_new = slot == plan.slots.end();
    if (is_new) {
      slot = std::ranges::min_element(plan.slots, {}, [](const Slot& each) {
        return std::pair(each.pinned || each.in_batch, each.stamp);
      });
      if (slot->pinned || slot->in_batch) throw_full(plan, id);
      LoraAdapter adapter = fetch_(id);
      check(id, adapter);
      *slot = {id, {adapter.rank, adapter.scaling}};
      plan.uploads.emplace(slot - plan.slots.begin(), std::move(adapter));
    }
    if (is_new || eviction_ == Eviction::least_recently_used) slot->stamp = ++clock_;
    return static_cast<int>(slot - plan.slots.begin());
  }

  [[noreturn]] static void throw_full(const Plan& plan, const std::string& id) {
    const auto pinned = std::ranges::count_if(plan.slots, &Slot::pinned);
    throw ResourceError(fmt::format(
        "LoraPool: there is no slot for \"{}\": of {} slots, {} are pinned and {} more are in the batch. "
        "Unpin an adapter, use fewer in one batch, or make a larger pool.",
        id, plan.slots.size(), pinned, std::ssize(plan.slots) - pinned));
  }

  void check(const std::string& id, const LoraAdapter& adapter) const {
    const std::string name = fmt::format("LoraPool: adapter \"{}\"", id);
    const kernels::OperandChecker its(name);
    its.require_within("the rank", adapter.rank, 0, batch_.limits().max_rank);
    if (!std::isfinite(adapter.scaling))
      its.fail(fmt::format("the scaling is {}, which is not finite", adapter.scaling));
    for (const auto& [index, matrices] : adapter.by_layer) {
      its.require_within("a layer's number", index, 0, std::ssize(layers_) - 1);
      const Layer& layer = layers_[index];
      const std::string a = fmt::format("a of layer {}", index);
      const std::string b = fmt::format("b of layer {}", index);
      its.require_shape(a, its.matrix(a, matrices.a, {low_rank_.dtype()}), "[S * rank, K]",
                        std::int64_t{layer.slices()} * adapter.rank, layer.a.shape()[2]);
      its.require_shape(b, its.matrix(b, matrices.b, {low_rank_.dtype()}), "[N, rank]", layer.b.shape()[1],
                        adapter.rank);
      if (matrices.a.device() != Device::cpu() || matrices.b.device() != Device::cpu()) {
        its.fail(fmt::format("the matrices of layer {} must be on the CPU", index));
      }
    }
  }

  void commit(Plan plan) {
    // Should the device fail part of the way, no slot is left claiming weights that it lacks.
    for (const auto& [index, adapter] : plan.uploads) slots_[index] = {};
    for (const auto& [index, adapter] : plan.uploads) upload(index, adapter);
    slots_ = std::move(plan.slots);
  }

  /// A layer that the adapter leaves alone gets zeros.
  void upload(std::size_t slot, const LoraAdapter& adapter) const {
    const std::size_t row_bytes = adapter.rank * element_bytes;
    for (int index = 0; index < std::ssize(layers_); ++index) {
      const Layer& layer = layers_[index];
      std::vector<std::byte> a(layer.slices() * row_bytes * layer.a.shape()[2]);
      std::vector<std::byte> b(layer.b.size_in_bytes() / slots_.size());
      if (const auto given = adapter.by_layer.find(index); given != adapter.by_layer.end()) {
        std::copy_n(static_cast<const std::byte*>(given->second.a.data()), a.size(), a.begin());
        const auto* rows = static_cast<const std::byte*>(given->second.b.data());
        for (std::int64_t row = 0; row < layer.b.shape()[1]; ++row) {
          std::memcpy(&b[row * layer.b.shape()[2] * element_bytes], rows + row * row_bytes, row_bytes);
        }
      }
      layer.a.write(stream_, a, slot * (layer.a.size_in_bytes() / slots_.size()));
      layer.b.write(stream_, b, slot * b.size());
    }
  }

  Eviction eviction_;
  Fetch fetch_;
  Stream stream_;  ///< All work that uses the pool's memory is on this stream, or has ended.
  LoraBatch batch_;
  std::vector<Layer> layers_;
  Tensor low_rank_;
  std::vector<Slot> slots_;
  std::uint64_t clock_ = 0;
};

LoraPool::LoraPool(const Stream& stream, const LoraPoolOptions& options, Fetch fetch)
    : state_(std::make_unique<State>(stream, options, std::move(fetch))) {}
LoraPool::LoraPool(LoraPool&& other) noexcept = default;
LoraPool& LoraPool::operator=(LoraPool&& other) noexcept = default;
LoraPool::~LoraPool() = default;

int LoraPool::load(const Stream& stream, const std::string& id) {
  return state_->index_of(state_->load(stream, id));
}

void LoraPool::pin(const Stream& stream, const std::string& id) { state_->load(stream, id).pinned = true; }

void LoraPool::unpin(const std::string& id) {
  if (Slot* slot = state_->find(id)) slot->pinned = false;
}

void LoraPool::unload(const std::string& id) {
  Slot* slot = state_->find(id);
  if (slot == nullptr) return;
  if (slot->pinned) checker.fail(fmt::format("\"{}\" is pinned. Unpin it first.", id));
  if (slot->in_batch) checker.fail(fmt::format("\"{}\" is in the current batch. Set another first.", id));
  *slot = {};
}

std::optional<int> LoraPool::slot_of(const std::string& id) const {
  const Slot* slot = state_->find(id);
  return slot != nullptr ? std::optional(state_->index_of(*slot)) : std::nullopt;
}

void LoraPool::set_batch(const Stream& stream, std::span<const LoraPoolRequest> requests) {
  state_->set_batch(stream, requests);
}

void LoraPool::apply(const Stream& stream, int layer, const TensorView& x, const TensorView& out) {
  state_->apply(stream, layer, x, out);
}

}  // namespace tilewright
