#include "dsl/operation/operand_checker.h"
#include "kernels/common/shape_workload.h"
#include "kernels/common/workload_operands.h"
#include "kernels/library/library.h"
#include "kernels/lora/host.h"
#include "kernels/lora/reference.h"

namespace tilewright::kernels {
namespace {

using enum LoraStep;

enum Position : std::uint8_t {
  x,
  weights,
  permutation,
  seg_indptr,
  weight_indices,
  count,
  ranks,
  scalings,
  out
};

/// Tokens are dealt in turn to adapters of the greatest rank, and the batch is what `LoraBatch` makes of
/// them.
template <LoraStep Step>
class LoraWorkload : public ShapeWorkload<LoraShape<Step>> {
 public:
  explicit LoraWorkload(const Arguments& arguments)
      : ShapeWorkload<LoraShape<Step>>(
            {arguments.extent("K"), arguments.block_size("R"), arguments.block_size("S")}),
        dtype_(arguments.dtype("dtype")),
        slots_(arguments.block_size("adapters")) {
    if (shape().max_rank > max_lora_rank || shape().slices > max_lora_slices || slots_ > max_adapters) {
      throw InputError(fmt::format("the limits are {} for --R, {} for --S and {} for --adapters",
                                   max_lora_rank, max_lora_slices, max_adapters));
    }
    for (int i = 0; i < shape().slices; ++i) slice_offsets_.push_back(shape().k * i / shape().slices / 8 * 8);
    slice_offsets_.push_back(shape().k);
  }

  std::vector<tuner::Operand> operands(std::int64_t m) const override {
    if (m > max_tokens) throw InputError(fmt::format("M is {}, and the limit for LoRA is {}", m, max_tokens));
    std::vector<LoraRequest> requests(m);
    for (std::int64_t token = 0; token < m; ++token) requests[token].slot = static_cast<int>(token % slots_);
    LoraSegments segments = segments_of(requests, slots_, lora_chunk_size(m));
    const std::size_t used = segments.weight_indices.size();
    segments.weight_indices.resize(most_lora_segments(m, slots_, lora_chunk_size(m)));
    segments.seg_indptr.resize(segments.weight_indices.size() + 1, static_cast<std::int32_t>(m));

    const tuner::RandomValues values{0.001, 1};
    const auto& [k, max_rank, slices] = shape();
    const std::int64_t narrow = std::int64_t{slices} * max_rank;
    return {{"x", dtype_, m, Step == shrink ? k : narrow, values},
            Step == shrink ? tuner::Operand{"weights", dtype_, slots_ * narrow, k, values}
                           : tuner::Operand{"weights", dtype_, slots_ * k, max_rank, values},
            index_operand("permutation", segments.permutation),
            index_operand("seg_indptr", segments.seg_indptr),
            index_operand("weight_indices", segments.weight_indices),
            index_operand("segment_count", std::vector{used}),
            index_operand("lora_ranks", std::vector(slots_, max_rank)),
            {"scalings", f32, 1, slots_, tuner::RandomValues{0.25, 2, false}},
            Step == shrink ? tuner::Operand{"out", dtype_, m, narrow}
                           : tuner::Operand{.name = "out",
                                            .dtype = dtype_,
                                            .rows = m,
                                            .columns = k,
                                            .values = values,
                                            .in_place = true}};
  }

  double flops(std::int64_t m) const override {
    return 2 * static_cast<double>(m) * static_cast<double>(shape().k * shape().max_rank) *
           (Step == shrink ? shape().slices : 1);
  }

  void validate(std::span<const TensorView> views) const override { check(views, batch_of(views)); }

  tuner::Launches bind(const Config& config, std::span<const TensorView> views) const override {
    const LoraBatchView batch = batch_of(views);
    return check(views, batch)
        .bind(shape()
                  .completed(views[x].device().properties(), views[x].shape()[0], batch.chunk_size,
                             LoraKnobs<Step>::from_entry(config))
                  .within(batch.chunk_size));
  }

  tuner::Reference reference(std::span<const tuner::HostMatrix* const> inputs, int /*output*/,
                             const tuner::Sample& sample, DeviceKind /*device*/) const override {
    if (Step == shrink) return lora_shrink_reference(*inputs[x], *inputs[weights], slots_, sample);
    return lora_expand_reference(*inputs[x], *inputs[weights], *inputs[scalings], *inputs[out],
                                 slice_offsets_, sample);
  }

  tuner::ChosenConfig chosen_config(Device device, std::int64_t m) const override {
    const auto* entry = shape().entry_for(device, dtype_, m, lora_chunk_size(m));
    return {shape().choose(device, dtype_, m, lora_chunk_size(m), std::nullopt).to_config(),
            entry != nullptr ? entry->path : "cost model"};
  }

  std::int64_t portable_key(std::int64_t m) const override { return lora_chunk_size(m); }

 protected:
  Traits traits() const override { return Traits::of_type(dtype_); }

 private:
  using ShapeWorkload<LoraShape<Step>>::shape;
  static constexpr int max_adapters = 1024;
  static constexpr std::int64_t max_tokens = 1 << 24;

  static LoraBatchView batch_of(std::span<const TensorView> views) {
    return {only_row(views[permutation]),
            only_row(views[seg_indptr]),
            only_row(views[weight_indices]),
            only_row(views[count]),
            only_row(views[ranks]),
            only_row(views[scalings]),
            lora_chunk_size(views[x].shape()[0])};
  }

  auto check(std::span<const TensorView> views, const LoraBatchView& batch) const {
    const TensorView by_slot = with_rows_parted(views[weights], slots_);
    if constexpr (Step == shrink) {
      return LoraShrinkOperands::check(views[x], by_slot, batch, shape().slices, views[out]);
    } else {
      return LoraExpandOperands::check(views[x], by_slot, batch, slice_offsets_, views[out]);
    }
  }

  DType dtype_;
  int slots_;
  std::vector<std::int64_t> slice_offsets_;
};

std::vector<Parameter> parameters(const std::string& meaning_of_k) {
  return {{"K", "512", meaning_of_k},
          {"R", "16", "the adapters' greatest rank"},
          {"S", "1", "slices: 3 for qkv, 2 for gate_up"},
          {"dtype", "bf16", "type of the inputs"},
          {"adapters", "8", "adapters that the tokens are dealt to"}};
}

}  // namespace

LibraryKernel describe_lora_shrink() {
  return {"lora_shrink", "activations [M, K] times each row's own LoRA A [S * R, K]",
          parameters("columns of the activations"), create_workload<LoraWorkload<shrink>>};
}

LibraryKernel describe_lora_expand() {
  return {"lora_expand", "adds [M, S * R] times each row's own LoRA B [K, R] to an output [M, K]",
          parameters("columns of the output, over all slices"), create_workload<LoraWorkload<expand>>};
}

}  // namespace tilewright::kernels
