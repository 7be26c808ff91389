// Shrink and expand. As in SGLang's files, K is the columns of shrink's input, and of expand's output.
#include <fmt/format.h>

#include "kernels/lora/batch_operands.h"
#include "kernels/lora/reference.h"
#include "kernels/lora/shape.h"
#include "tilewright/error.h"

namespace tilewright {
namespace kernels {
namespace {

using enum LoraStep;

/// Leaves room to step past the last column in 32 bits.
constexpr int max_expand_columns = 1 << 30;
/// The batch whose config serves all, if they must agree. It is fair for both decoding and prefill.
constexpr int invariant_tokens = 512;

template <LoraStep Step>
LoraShape<Step> shape_of(const Sizes& sizes) {
  return {sizes.size("K"), sizes.size("R"), sizes.size("S")};
}

int chunk_size_for_config(const Sizes& sizes) {
  return sizes.is_on("batch_invariant") ? lora_chunk_size(invariant_tokens) : sizes.size("chunk_size");
}

template <LoraStep Step>
Calls bind(const Operands& in, const Knobs& knobs) {
  if (in.size("R") == 0 || in.size("adapters") == 0 || in.size("segments") == 0) return {};
  const LoraTiling tiling = as_struct<LoraKnobs<Step>>(knobs).within(chunk_size_for_config(in)).tiling;
  return (Step == shrink ? bind_lora_shrink : bind_lora_expand)(in, tiling, knobs.launch_options());
}

std::string refuse_rank(const Operands& in) {
  if (in.size("batch_rank") <= in.size("R")) return {};
  return fmt::format("the batch allows rank {}, but the weights hold only {}. Lower its max_rank.",
                     in.size("batch_rank"), in.size("R"));
}

/// The key of an entry of SGLang's is a chunk size, and that of any other a token count.
template <LoraStep Step>
const FileEntry* pick_entry(const Sizes& sizes, std::span<const FileEntry> entries) {
  const std::int64_t m = sizes.batch();
  const FileEntry* best = nullptr;
  std::pair<bool, std::int64_t> best_rank;
  for (const FileEntry& each : entries) {
    const bool is_sglangs = as_struct<LoraKnobs<Step>>(each.knobs).is_sglang_entry();
    const std::int64_t sought = is_sglangs ? sizes.size("chunk_size") : m;
    // Tiles that were tuned for one chunk size are too tall or too short for another.
    if (!each.is_near(sought) || (!is_sglangs && lora_chunk_size(each.key) != lora_chunk_size(m))) continue;
    if (best != nullptr && each.is_stand_in && !best->is_stand_in) break;
    // The keys of the two kinds cannot be compared, so between them the order of the search path decides.
    if (best != nullptr && is_sglangs != best_rank.first && each.path != best->path) continue;
    const std::pair rank(is_sglangs, std::abs(each.key - sought));
    if (best != nullptr && rank >= best_rank) continue;
    best = &each;
    best_rank = rank;
  }
  return best;
}

/// What the two share. The operands given are x, the weights and the output.
template <LoraStep Step>
OperationDescription as_lora(OperationDescription description) {
  description.operands.insert(description.operands.end() - 1,
                              {input("lora_ranks", {"adapters"}, i32).with_content([](const Sizes& sizes) {
                                 return std::vector<double>(sizes.size("adapters"), sizes.size("R"));
                               }),
                               input("scalings", {"adapters"}, f32).with_values(0.25, 2, false)});
  description.symbols.insert(description.symbols.end(),
                             {{"R", 16, "the adapters' greatest rank", 0, max_lora_rank},
                              {"S", 1, "slices: 3 for qkv, 2 for gate_up", 1, max_lora_slices}});
  description.bind = bind<Step>;
  description.chosen_for = [](Sizes& sizes) {
    sizes.set("chunk_size", chunk_size_for_config(sizes));
    if (sizes.is_on("batch_invariant")) sizes.set("M", invariant_tokens);
  };
  description.settle = [](const Sizes& sizes, Knobs& knobs, const DeviceProperties& device) {
    assign(knobs, shape_of<Step>(sizes).completed(device, sizes.batch(), sizes.size("chunk_size"),
                                                  as_struct<LoraKnobs<Step>>(knobs)));
  };
  description.file_names = {{description.name + ",K={K},R={R},S={S},device={device}.json"}};
  description.portable_key = [](const Sizes& sizes) { return sizes.size("chunk_size"); };
  description.pick_entry = pick_entry<Step>;
  return planned(shape_of<Step>, with_lora_batch(2, std::move(description)));
}

OptionDescription edge(std::string name) {
  return {.name = std::move(name), .usual = 0, .least = 0, .use = OptionUse::argument_only};
}

}  // namespace

const Operation& lora_shrink_operation() {
  static const Operation operation(as_lora<shrink>({
      .name = "lora_shrink",
      .summary = "activations [M, K] times each row's own LoRA A [S * R, K]",
      .operands = {input("x", {"M", "K"}, {bf16, f16}),
                   input("weights", {"adapters", "S * R", "K"}, like("x")),
                   output("out", {"M", "S * R"}, like("x"))},
      .symbols = {{"K", 512, "columns of the activations"}},
      .infer = [](Operands& in) { in.set("R", in["weights"].shape()[1] / std::max(in.size("S"), 1)); },
      .refusal = refuse_rank,
      .reference = lora_shrink_reference,
      .flops = "2 * M * K * R * S",
  }));
  return operation;
}

const Operation& lora_expand_operation() {
  static const Operation operation(as_lora<expand>({
      .name = "lora_expand",
      .summary = "adds [M, S * R] times each row's own LoRA B [K, R] to an output [M, K]",
      .operands = {input("x", {"M", "S * R"}, {bf16, f16}),
                   input("weights", {"adapters", "K", "R"}, like("x")),
                   in_place("out", {"M", "K"}, like("x"))},
      .symbols = {{"K", 512, "columns of the output, over all slices", 0, max_expand_columns}},
      .options = {edge("first_edge"), edge("second_edge")},
      .refusal =
          [](const Operands& in) {
            const bool ascend =
                in.size("first_edge") <= in.size("second_edge") && in.size("second_edge") <= in.size("K");
            return ascend ? refuse_rank(in) : "the edges of the slices must ascend from 0 to K";
          },
      .when_tuning =
          [](Sizes& sizes) {
            const std::int64_t k = sizes.size("K"), slices = sizes.size("S");
            sizes.set("first_edge", slices > 1 ? k / slices / 8 * 8 : k);
            sizes.set("second_edge", slices > 2 ? 2 * k / slices / 8 * 8 : k);
          },
      .reference = lora_expand_reference,
      .flops = "2 * M * K * R",
  }));
  return operation;
}

}  // namespace kernels

void lora_shrink(const Stream& stream, const TensorView& x, const TensorView& weights,
                 const LoraBatchView& batch, int slices, const TensorView& out, const LoraOptions& options) {
  kernels::lora_shrink_operation()(stream,
                                   {x, weights, batch.permutation, batch.seg_indptr, batch.weight_indices,
                                    batch.segment_count, batch.lora_ranks, batch.scalings, out},
                                   {{"S", slices},
                                    {"chunk_size", batch.chunk_size},
                                    {"batch_tokens", batch.tokens},
                                    {"batch_rank", batch.max_rank},
                                    {"batch_invariant", options.batch_invariant}},
                                   options.config);
}

void lora_expand(const Stream& stream, const TensorView& x, const TensorView& weights,
                 const LoraBatchView& batch, std::span<const std::int64_t> slice_offsets,
                 const TensorView& out, const LoraOptions& options) {
  const std::int64_t slices = std::ssize(slice_offsets) - 1;
  if (slices < 1 || slices > kernels::max_lora_slices) {
    throw InputError(fmt::format("lora_expand: there are {} slices, but must be 1 to {}",
                                 std::max<std::int64_t>(slices, 0), kernels::max_lora_slices));
  }
  const std::int64_t n = weights.rank() == 3 ? weights.shape()[1] : slice_offsets.back();
  if (slice_offsets.front() != 0 || slice_offsets.back() != n || !std::ranges::is_sorted(slice_offsets)) {
    throw InputError(fmt::format("lora_expand: slice_offsets are {}, but must ascend from 0 to N = {}",
                                 fmt::join(slice_offsets, ", "), n));
  }
  kernels::lora_expand_operation()(stream,
                                   {x, weights, batch.permutation, batch.seg_indptr, batch.weight_indices,
                                    batch.segment_count, batch.lora_ranks, batch.scalings, out},
                                   {{"S", slices},
                                    {"first_edge", slice_offsets[1]},
                                    {"second_edge", slices > 1 ? slice_offsets[2] : n},
                                    {"chunk_size", batch.chunk_size},
                                    {"batch_tokens", batch.tokens},
                                    {"batch_rank", batch.max_rank},
                                    {"batch_invariant", options.batch_invariant}},
                                   options.config);
}

}  // namespace tilewright
