// Adapters by name, in a fixed number of slots on the device. See docs/lora.md.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tilewright/lora.h"

namespace tilewright {

/// A projection that adapters may change.
struct LoraLayer {
  std::int64_t k = 0;                      ///< The columns of its input.
  std::vector<std::int64_t> slice_widths;  ///< Those of each of the 1 to 3 slices of its output, N in all.
};

struct LoraAdapter {
  /// On the CPU, and of the pool's type. Each layer has a rank of its own.
  struct Matrices {
    TensorView a;       ///< [S * rank, K]
    TensorView b;       ///< [N, rank]
    float scaling = 1;  ///< Alpha over rank.
  };
  std::map<int, Matrices> by_layer;  ///< It leaves the other layers as they are.
  /// Whatever keeps the matrices' memory alive. The pool lets go of it once it has copied them.
  std::shared_ptr<const void> owner = {};
};

enum class LoraEviction : std::uint8_t { least_recently_used, first_in_first_out };

struct LoraPoolOptions {
  DType dtype = bf16;
  std::vector<LoraLayer> layers;
  int slots = 8;
  int max_rank = 64;
  std::int64_t max_tokens = 4096;
  LoraEviction eviction = LoraEviction::least_recently_used;
  bool batch_invariant = false;  ///< As in `LoraOptions`.
};

struct LoraPoolRequest {
  std::string adapter;  ///< Empty for the base model.
  std::int64_t tokens = 1;
};

/// All its device memory is allocated at once, and never moves. One thread at a time may use it.
///
/// A slot is overwritten only after the work that is already on the stream. A call on another stream first
/// waits for the last one used. Replay a captured `apply` on the stream that `set_batch` is given.
/// A call that is refused, or whose `fetch` throws, changes nothing.
class LoraPool {
 public:
  /// `fetch` is called for an adapter whenever it is needed and in no slot. It must not change the pool.
  using Fetch = std::function<LoraAdapter(const std::string& id)>;

  LoraPool(const Stream& stream, const LoraPoolOptions& options, Fetch fetch);
  LoraPool(LoraPool&& other) noexcept;
  LoraPool& operator=(LoraPool&& other) noexcept;
  ~LoraPool();

  /// Gives its slot: the one that it has, or an empty one, or one whose adapter is neither pinned nor in the
  /// current batch. Throws `ResourceError` if there is none.
  int load(const Stream& stream, const std::string& id);
  /// Loads it, and keeps it until `unpin`.
  void pin(const Stream& stream, const std::string& id);
  void unpin(const std::string& id);
  /// Empties its slot, if it has one. It must be neither pinned nor in the current batch.
  void unload(const std::string& id);
  std::optional<int> slot_of(const std::string& id) const;

  /// Makes these the current batch, and loads their adapters. Their tokens are the rows of x, in order.
  void set_batch(const Stream& stream, std::span<const LoraPoolRequest> requests);
  /// Adds each row's adapter's change to out[T, N], given the layer's input x[T, K]. Rows past the current
  /// batch are left alone. It is two launches, which may be captured and replayed for any later batch that
  /// fits T.
  void apply(const Stream& stream, int layer, const TensorView& x, const TensorView& out);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tilewright
