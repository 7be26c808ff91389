#include "kernels/moe/launches.h"

#include "kernels/common/integers.h"
#include "kernels/moe/unsorted.h"

namespace tilewright::kernels {
namespace {

using enum MoeScaling::Kind;

/// The arrays in the caller's scratch. Rows that the products read start on multiples of 16 bytes.
class Scratch {
 public:
  Scratch(const TensorView& memory, const MoeShape& shape, std::int64_t tokens, DType dtype)
      : memory_(memory),
        pairs_(tokens * shape.top_k),
        sorted{take(i32, {shape.experts}), take(i32, {pairs_}), take(f32, {pairs_}),
               take(i32, {tokens, shape.top_k}), take(i32, {2, pairs_ + 1, block_columns})},
        hidden(take_rows(shape.scaling.kind == none ? dtype : f32, pairs_, shape.n)),
        products(take_rows(dtype, pairs_, shape.hidden)),
        quantised_x(take_quantised(shape, tokens, shape.hidden)),
        quantised_hidden(take_quantised(shape, pairs_, shape.n)) {}

  std::int64_t bytes() const { return used_; }

 private:
  TensorView take(DType dtype, const Shape& shape) {
    auto* base = static_cast<std::byte*>(memory_.data());
    const std::int64_t offset =
        std::exchange(used_, round_up(used_ + shape.size() * size_in_bytes(dtype), 256));
    return {memory_.device(), base != nullptr ? base + offset : nullptr, dtype, shape};
  }

  TensorView take_rows(DType dtype, std::int64_t rows, std::int64_t columns) {
    return take(dtype, {rows, round_up(columns, 16)}).slice(1, 0, columns);
  }

  std::optional<Scaled> take_quantised(const MoeShape& shape, std::int64_t rows, std::int64_t columns) {
    if (shape.scaling.kind == none) return std::nullopt;
    const std::int64_t groups = shape.scaling.kind == block ? ceil_div(columns, shape.scaling.block_k) : 1;
    return Scaled{take_rows(shape.weights, rows, columns), take(f32, {rows, groups})};
  }

  TensorView memory_;
  std::int64_t pairs_;
  std::int64_t used_ = 0;

 public:
  SortedPairs sorted;
  TensorView hidden, products;
  std::optional<Scaled> quantised_x, quantised_hidden;
};

LaunchOptions dependent(LaunchOptions options) {
  options.dependent_launch = true;
  return options;
}

}  // namespace

std::int64_t moe_scratch_bytes(const MoeShape& shape, std::int64_t tokens) {
  return Scratch(TensorView::placeholder(i8, {0}), shape, tokens, bf16).bytes();
}

Calls bind_moe(const Operands& in, const Knobs& given, const MoeShape& shape) {
  if (in.batch() == 0) return {};
  const auto knobs = as_struct<MoeKnobs>(given);
  const MoeScaling& scaling = shape.scaling;
  const TensorView &x = in["x"], &out = in["out"];
  const MoeRouting routing{in["experts"], in["weights"]};
  const auto if_packed = [&](Name name) { return scaling.packed ? in.find(name) : std::nullopt; };
  const auto values = [&](Name name) { return scaling.packed ? as_words(in[name]) : in[name]; };
  const ExpertStack w1{{values("w1"), in.find("w1_scale")},
                       if_packed("w1_group_scales"),
                       if_packed("w1_zeros"),
                       in.find("w1_bias")};
  const ExpertStack w2{{values("w2"), in.find("w2_scale")},
                       if_packed("w2_group_scales"),
                       if_packed("w2_zeros"),
                       in.find("w2_bias")};
  const Scratch room(in["scratch"], shape, in.batch(), x.dtype());
  const auto activation = static_cast<MoeActivation>(in.size("activation"));
  const float routed_scaling = in.number("routed_scaling");
  const LaunchOptions for_up = dependent(knobs.up.launch_options()),
                      for_down = dependent(knobs.down.launch_options());
  if (!knobs.sorts()) {
    return {bind_unsorted_gate_up(knobs.up.tiling, for_up, scaling, activation, routing.experts, x, w1,
                                  room.hidden),
            bind_unsorted_down(knobs.down.tiling, for_down, scaling, routing, routed_scaling, room.hidden, w2,
                               out)};
  }

  std::optional<QuantisingJob> job;
  if (room.quantised_x) job = {x, room.quantised_x->values, *room.quantised_x->scales, scaling.block_k};
  Calls calls = bind_sort(routing, {knobs.up.tiling.block_m, down_block_rows(knobs.down.tiling, shape.n)},
                          job, room.sorted);

  const bool tile_quantises = scaling.kind == block && knobs.up.tiling.block_n == 2 * scaling.block_k;
  calls.push_back(bind_gate_up(knobs.up.tiling, for_up, scaling, activation, room.sorted,
                               room.quantised_x.value_or(Scaled{x}), w1,
                               tile_quantises ? *room.quantised_hidden : Scaled{room.hidden}));
  if (room.quantised_hidden && !tile_quantises)
    calls.push_back(bind_requantising(scaling, room.sorted, room.hidden, *room.quantised_hidden));
  calls.push_back(bind_down(knobs.down.tiling, for_down, scaling, room.sorted, routed_scaling,
                            room.quantised_hidden.value_or(Scaled{room.hidden}), w2, room.products));
  calls.push_back(bind_token_sums(room.products, routing.experts, room.sorted, out));
  return calls;
}

}  // namespace tilewright::kernels
