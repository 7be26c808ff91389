#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/common/integers.h"
#include "kernels/lora/kernel.h"
#include "tilewright/error.h"
#include "tilewright/lora_pool.h"
#include "tilewright/operand_checker.h"

namespace tilewright {
namespace {

constexpr OperandChecker checker("LoraPool");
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
    checker.require_within("a layer's K", k, 1, max_extent);
    checker.require_within("a layer's number of slices", std::ssize(widths), 1, kernels::max_lora_slices);
    std::vector<std::int64_t> offsets = {0};
    for (const std::int64_t width : widths) {
      checker.require_within("a slice's width", width, 1, max_extent);
      offsets.push_back(offsets.back() + width);
    }
    layers.push_back(
        {offsets, Tensor(device, options.dtype, {options.slots, std::ssize(widths) * options.max_rank, k}),
         Tensor(device, options.dtype, {options.slots, offsets.back(), options.max_rank})});
  }
  return layers;
}

/// Row by row, each padded to `stride` elements.
std::vector<std::byte> packed(const TensorView& matrix, std::int64_t stride) {
  const std::int64_t columns = matrix.shape()[1];
  const std::int64_t run = matrix.strides()[1] == 1 ? columns : 1;
  std::vector<std::byte> bytes(matrix.shape()[0] * stride * element_bytes);
  for (std::int64_t row = 0; row < matrix.shape()[0]; ++row) {
    for (std::int64_t column = 0; column < columns; column += run) {
      const std::int64_t from = row * matrix.strides()[0] + column * matrix.strides()[1];
      std::memcpy(&bytes[(row * stride + column) * element_bytes],
                  static_cast<const std::byte*>(matrix.data()) + from * element_bytes, run * element_bytes);
    }
  }
  return bytes;
}

struct Slot {
  std::string id;  ///< Empty if the slot is.
  bool pinned = false;
  bool in_batch = false;
  std::uint64_t stamp = 0;  ///< The least is evicted first. 0 if the slot is empty.
};

}  // namespace

class LoraPool::State {
 public:
  State(const Stream& stream, const LoraPoolOptions& options, Fetch fetch)
      : eviction_(options.eviction),
        launch_options_{.batch_invariant = options.batch_invariant},
        fetch_(std::move(fetch)),
        stream_(stream),
        batch_(stream, {options.max_tokens, options.slots, options.max_rank}),
        layers_(allocate_layers(stream.device(), options)),
        low_rank_(stream.device(), options.dtype,
                  {options.max_tokens * kernels::max_lora_slices * options.max_rank}),
        ranks_(stream.device(), i32, {options.slots, std::ssize(layers_)}),
        scalings_(stream.device(), f32, ranks_.shape()),
        slots_(options.slots) {
    if (!fetch_) checker.fail("fetch is empty, but must give an adapter for an id");
    // Spare segments name slot 0, whose entries are then read though it may be empty.
    ranks_.fill_bytes(stream, std::byte{0});
    scalings_.fill_bytes(stream, std::byte{0});
  }

  Slot* find(const std::string& id) {
    const auto found = std::ranges::find(slots_, id, &Slot::id);
    return id.empty() || found == slots_.end() ? nullptr : &*found;
  }
  /// The plan that is being made would undo the change.
  void require_not_fetching() const {
    if (is_fetching_) checker.fail("fetch cannot change the pool that called it. Do that afterwards.");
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
    for (const LoraPoolRequest& request : requests) indices.emplace(request.adapter, no_lora_slot);
    indices.erase("");
    Plan plan{slots_};
    for (Slot& slot : plan.slots) slot.in_batch = indices.contains(slot.id);

    std::vector<LoraRequest> by_slot;
    for (const auto& [id, tokens] : requests) {
      if (!id.empty() && indices[id] == no_lora_slot) {
        indices[id] = place(plan, id);
        plan.slots[indices[id]].in_batch = true;
      }
      by_slot.push_back({id.empty() ? no_lora_slot : indices[id], tokens});
    }
    batch_.update(stream, by_slot, std::vector<LoraSlot>(slots_.size()));
    commit(std::move(plan));
  }

  void apply(const Stream& stream, int index, const TensorView& x, const TensorView& out) {
    checker.require_within("the layer", index, 0, std::ssize(layers_) - 1);
    const Layer& layer = layers_[index];
    const std::int64_t tokens = checker.merge_rows("x", x).shape()[0];
    checker.require_array("x", x, low_rank_.dtype(), "", x.shape());
    checker.require_within("the number of rows of x", tokens, 0, batch_.limits().max_tokens);
    if (!stream.is_capturing()) follow(stream, "LoraPool::apply");
    const TensorView low_rank(low_rank_.device(), low_rank_.data(), low_rank_.dtype(),
                              {tokens, layer.a.shape()[1]});
    auto of_layer = [&](const Tensor& table) {
      return TensorView(table.device(), table.slice(1, index, index + 1).data(), table.dtype(),
                        {table.shape()[0]}, {table.strides()[0]});
    };
    LoraBatchView batch = batch_.view();
    batch.lora_ranks = of_layer(ranks_);
    batch.scalings = of_layer(scalings_);
    lora_shrink(stream, x, layer.a, batch, layer.slices(), low_rank, launch_options_);
    lora_expand(stream, low_rank, layer.b, batch, layer.slice_offsets, out, launch_options_);
  }

 private:
  /// What the slots are to become. Nothing is overwritten until all of it is known to be possible.
  struct Plan {
    std::vector<Slot> slots;
    std::map<int, LoraAdapter> uploads = {};
  };

  LoraAdapter fetch(const std::string& id) {
    is_fetching_ = true;
    try {
      LoraAdapter adapter = fetch_(id);
      is_fetching_ = false;
      return adapter;
    } catch (...) {
      is_fetching_ = false;
      throw;
    }
  }

  void follow(const Stream& stream, std::string_view operation) {
    require_not_fetching();
    if (stream.device() != stream_.device()) {
      checker.fail(fmt::format("the pool is on {0}, but the stream is on {1}; use a stream on {0}",
                               stream_.device().id(), stream.device().id()));
    }
    stream.require_not_capturing(operation);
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
      LoraAdapter adapter = fetch(id);
      check(id, adapter);
      *slot = {id};
      plan.uploads.emplace(slot - plan.slots.begin(), std::move(adapter));
    }
    if (is_new || eviction_ == LoraEviction::least_recently_used) slot->stamp = ++clock_;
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
    for (const auto& [index, matrices] : adapter.by_layer) {
      const auto& [a, b, scaling] = matrices;
      const std::string name = fmt::format("LoraPool: adapter \"{}\", layer {}", id, index);
      const OperandChecker its(name);
      its.require_within("the layer's number", index, 0, std::ssize(layers_) - 1);
      const Layer& layer = layers_[index];
      const std::int64_t rank = b.rank() > 0 ? b.shape()[-1] : 0;
      its.require_array("b", b, low_rank_.dtype(), "[N, rank]", {layer.b.shape()[1], rank});
      its.require_within("the rank", rank, 0, batch_.limits().max_rank);
      its.require_array("a", a, low_rank_.dtype(), "[S * rank, K]",
                        {layer.slices() * rank, layer.a.shape()[2]});
      if (!std::isfinite(scaling)) its.fail(fmt::format("the scaling is {}, which is not finite", scaling));
      for (const TensorView& matrix : {a, b}) {
        if (matrix.device() != Device::cpu() || (rank > 0 && matrix.data() == nullptr))
          its.fail("a and b must be in the CPU's memory");
      }
    }
  }

  void commit(Plan plan) {
    // Should the device fail part of the way, no slot is left claiming weights that it lacks.
    for (const auto& [index, adapter] : plan.uploads) slots_[index] = {};
    for (const auto& [index, adapter] : plan.uploads) upload(index, adapter);
    slots_ = std::move(plan.slots);
  }

  /// A layer that the adapter leaves alone gets rank 0.
  void upload(std::size_t slot, const LoraAdapter& adapter) const {
    auto write = [&](const Tensor& by_slot, std::span<const std::byte> bytes) {
      by_slot.write(stream_, bytes, slot * (by_slot.size_in_bytes() / slots_.size()));
    };
    std::vector<std::int32_t> ranks(layers_.size());
    std::vector<float> scalings(layers_.size());
    for (const auto& [index, matrices] : adapter.by_layer) {
      const Layer& layer = layers_[index];
      write(layer.a, packed(matrices.a, layer.a.shape()[2]));
      write(layer.b, packed(matrices.b, layer.b.shape()[2]));
      ranks[index] = static_cast<std::int32_t>(matrices.b.shape()[1]);
      scalings[index] = matrices.scaling;
    }
    write(ranks_, std::as_bytes(std::span(ranks)));
    write(scalings_, std::as_bytes(std::span(scalings)));
  }

  LoraEviction eviction_;
  LoraOptions launch_options_;
  Fetch fetch_;
  Stream stream_;  ///< All work that uses the pool's memory is on this stream, or has ended.
  LoraBatch batch_;
  std::vector<Layer> layers_;
  Tensor low_rank_;
  Tensor ranks_, scalings_;  ///< [slots, layers], in place of the batch's.
  std::vector<Slot> slots_;
  std::uint64_t clock_ = 0;
  bool is_fetching_ = false;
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
  state_->require_not_fetching();
  if (Slot* slot = state_->find(id)) slot->pinned = false;
}

void LoraPool::unload(const std::string& id) {
  state_->require_not_fetching();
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
