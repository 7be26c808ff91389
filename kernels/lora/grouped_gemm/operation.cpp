// The graph-safe form of `lora_grouped_gemm`. It has no knobs: its products take `grouped_gemm`'s configs.
// The tuner's adapters are stacked in a and b, and its addresses are offsets into those. A call has no
// stacks.
#include <fmt/format.h>

#include "kernels/lora/batch_operands.h"
#include "kernels/lora/grouped_gemm/kernel.h"
#include "kernels/lora/reference.h"
#include "kernels/lora/segments.h"

namespace tilewright {
namespace kernels {
namespace {

constexpr std::array<Name, max_graph_modules> out_names = {"out0", "out1", "out2", "out3"};
constexpr std::array<Name, max_graph_modules> out_widths = {"N0", "N1", "N2", "N3"};
/// An operation's scratch starts on a multiple of this, and a caller's workspace need not.
constexpr int scratch_alignment = 16;

LoraGroupedGemmSizes sizes_of(const Sizes& sizes) {
  return {sizes.batch(), sizes.size("K"), sizes.size("modules"), sizes.size("max_rank"),
          sizes.size("segments")};
}

Calls bind(const Operands& in, const Knobs& /*knobs*/) {
  const LoraGroupedGemmSizes sizes = sizes_of(in);
  const auto parts = LoraGemmWorkspace::within(in["workspace"], sizes, in.dtype("x"),
                                               sizes.modules * (sizes.groups + problems_beside_segments));
  std::array<const TensorView*, max_graph_modules> outs = {};
  std::int64_t columns = 0;
  for (int i = 0; i < max_graph_modules; ++i) {
    outs.at(i) = &in[out_names.at(std::min(i, sizes.modules - 1))];
    require_addressable("an output", *outs.at(i), in["workspace"]);
    columns += i < sizes.modules ? outs.at(i)->shape()[1] : 0;
  }
  Calls calls = bind_lora_gemm_setup(in, outs, parts);
  calls.append(parts.bind_products(
      in.device(), columns / sizes.modules, std::min(in.size("chunk_size"), lora_chunk_size(sizes.tokens)),
      in.is_on("batch_invariant"),
      RowScatter{parts.first_rows, in["permutation"].slice(0, 0, sizes.tokens)}));
  return calls;
}

std::string refusal(const Operands& in) {
  for (int i = 0; i < max_graph_modules; ++i) {
    if (in.find(out_names.at(i)).has_value() != (i < in.size("modules")))
      return fmt::format("ranks has {} modules, so give as many outputs", in.size("modules"));
  }
  if (in.size("batch_rank") > in.size("max_rank")) {
    return fmt::format("the batch allows rank {}, but max_rank is {}. Raise it in the options.",
                       in.size("batch_rank"), in.size("max_rank"));
  }
  if (in.size("listed_rows") < in.batch())
    return fmt::format("x has {} rows, but the permutation lists only {}", in.batch(),
                       in.size("listed_rows"));
  return {};
}

std::vector<double> stacked_addresses(const Sizes& sizes) {
  std::vector<double> all;
  for (int matrix = 0; matrix < sizes.size("modules") * sizes.size("adapters"); ++matrix) {
    for (const int extent : {sizes.size("K"), sizes.size("N")})
      all.push_back(2.0 * matrix * sizes.size("max_rank") * extent);
  }
  return all;
}

OperandDescription module_output(int module) {
  return output(std::string(out_names.at(module).text()),
                {"M", std::string(out_widths.at(module).text()).c_str()}, like("x"))
      .optional([=](const Sizes& sizes) { return module < sizes.size("modules"); })
      .may_replace("x");
}

}  // namespace

const Operation& lora_grouped_gemm_operation() {
  static const Operation operation(with_lora_batch(
      1, {
             .name = "lora_grouped_gemm",
             .summary =
                 "activations [M, K] times each row's own LoRA A and B, which tables on the device point to",
             .operands = {input("x", {"M", "K"}, {bf16, f16}),
                          input("ranks", {"modules", "adapters"}, i32).with_content([](const Sizes& sizes) {
                            return std::vector<double>(
                                std::size_t{1} * sizes.size("modules") * sizes.size("adapters"),
                                sizes.size("max_rank"));
                          }),
                          input("addresses", {"modules", "adapters", 2}, i64).with_content(stacked_addresses),
                          input("a", {"modules", "adapters", "max_rank", "K"}, like("x")).optional(),
                          input("b", {"modules", "adapters", "N", "max_rank"}, like("x")).optional(),
                          module_output(0), module_output(1), module_output(2), module_output(3),
                          scratch("workspace",
                                  [](const Sizes& sizes) {
                                    return lora_grouped_gemm_workspace_bytes(sizes_of(sizes)) -
                                           scratch_alignment;
                                  })},
             .symbols = {{"K", 512, "columns of the activations"},
                         {"N", 256, "columns of the output"},
                         {"modules", 1, "projections that share the input", 1, max_graph_modules},
                         flagless("N0"),
                         flagless("N1"),
                         flagless("N2"),
                         flagless("N3")},
             .options = {{.name = "max_rank",
                          .usual = 16,
                          .help = "the adapters' greatest rank",
                          .greatest = max_lora_rank,
                          .flag = "R"},
                         {.name = "weight_index",
                          .usual = 0,
                          .least = 0,
                          .greatest = max_weight_index,
                          .use = OptionUse::argument_only}},
             .bind = bind,
             .refusal = refusal,
             .when_tuning =
                 [](Sizes& sizes) {
                   for (const Name& width : out_widths) sizes.set(width, sizes.size("N"));
                 },
             .reference = lora_grouped_gemm_reference,
             .flops = "2 * M * modules * max_rank * K + 2 * M * modules * max_rank * N",
         }));
  return operation;
}

}  // namespace kernels

void lora_grouped_gemm(const Stream& stream, const TensorView& x, const LoraBatchView& batch,
                       const LoraWeightTables& weights, std::span<const TensorView> outs,
                       const TensorView& workspace, const LoraGroupedGemmOptions& options) {
  using namespace kernels;
  lora_gemm_checker.require_within("the number of modules", std::ssize(outs), 1, max_graph_modules);
  const auto out = [&](std::size_t i) { return i < outs.size() ? OperandArgument(outs[i]) : std::nullopt; };
  const auto skipped =
      static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(workspace.data()) % scratch_alignment);
  const bool has_room = workspace.rank() == 1 && workspace.shape()[0] > skipped;
  lora_grouped_gemm_operation()(
      stream,
      {x, batch.permutation, batch.seg_indptr, batch.weight_indices, batch.segment_count, weights.ranks,
       weights.addresses, std::nullopt, std::nullopt, out(0), out(1), out(2), out(3),
       has_room ? workspace.slice(0, skipped, workspace.shape()[0]) : workspace},
      {{"max_rank", options.max_rank},
       {"weight_index", options.weight_index},
       {"chunk_size", batch.chunk_size},
       {"batch_tokens", batch.tokens},
       {"batch_rank", batch.max_rank},
       {"batch_invariant", options.batch_invariant}});
}

}  // namespace tilewright
