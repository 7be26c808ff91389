// Attention over two sets of keys, from the result and the log-sum-exp over each.
#include <cmath>

#include "kernels/attention/description.h"
#include "kernels/attention/softmax.h"
#include "kernels/common/launch_options.h"
#include "kernels/common/view_arguments.h"

namespace tilewright {
namespace kernels {
namespace {

void merge_results(int heads, const View& a, const View& a_lse, const View& b, const View& b_lse,
                   const View& out, const View& lse) {
  const Shape tile = {heads, known_extent(out, 2)};
  for (const auto& [m, head] : tiles_of({out.extent(0), out.extent(1)}, {1, heads})) {
    // FlashAttention says that a row saw no key by plus infinity.
    const auto logs = [&](const View& view) {
      const Tile given = view.load({m, head}, {heads}).unsqueeze(1);
      return select(given == -no_score, no_score, given);
    };
    const Tile log_a = logs(a_lse), log_b = logs(b_lse);
    const Tile largest = maximum(maximum(log_a, log_b), lowest_score);
    const Tile weight_a = exp(log_a - largest), weight_b = exp(log_b - largest), total = weight_a + weight_b;
    // Such a row's result may be anything.
    const auto share = [&](const View& view, const Tile& weight) {
      return select(weight == 0, 0, view.load({m, head, 0}, tile).to(f32) * (weight * reciprocal(total)));
    };
    out.store({m, head, 0}, (share(a, weight_a) + share(b, weight_b)).to(out.dtype()));
    lse.store({m, head}, (largest + log(total)).reshape({heads}));
  }
}

Call bind(const Operands& in, const Knobs& knobs) {
  static const auto merging = kernel("merge_attention", merge_results);
  const auto sized = [&](Name name) { return ViewArgument(in[name]).with_constant_extents({1, 2}); };
  return merging.bind(chained(knobs), knobs["BLOCK_H"], sized("a"), any_layout(in["a_lse"]), sized("b"),
                      any_layout(in["b_lse"]), sized("out"), any_layout(in["lse"]));
}

Reference reference(const Operands& in, std::string_view output, const Sample& sample) {
  const int heads = in.size("heads");
  Reference exact{.frobenius_tolerance = 0x1p-19};
  for (const std::int64_t row : sample.rows) {
    for (const std::int64_t column : sample.columns) {
      const std::int64_t m = output == "lse" ? row : row / heads,
                         head = output == "lse" ? column : row % heads;
      const double a = std::exp(in.at("a_lse", m, head)), b = std::exp(in.at("b_lse", m, head));
      const double value = output == "lse"
                               ? std::log(a + b)
                               : ((a * in.at("a", row, column)) + (b * in.at("b", row, column))) / (a + b);
      exact.elements.push_back({value, 0x1p-17});
    }
  }
  return exact;
}

}  // namespace

const Operation& merge_attention_operation() {
  static const Operation operation({
      .name = "merge_attention",
      .summary = "attention over two sets of keys, from the result and the log-sum-exp over each",
      .operands = {input("a", {"M", "heads", "value_size"}, {bf16, f16, f32}),
                   input("a_lse", {"M", "heads"}, f32).with_values(0.01, 4),
                   input("b", {"M", "heads", "value_size"}, like("a")),
                   input("b_lse", {"M", "heads"}, f32).with_values(0.01, 4),
                   output("out", {"M", "heads", "value_size"}, like("a")),
                   output("lse", {"M", "heads"}, f32)},
      .symbols = {{"heads", 8, "query heads", 1, max_attention_heads},
                  {"value_size", 128, "columns of a value", 1, max_head_size}},
      .knobs = {{"BLOCK_H", {8, 4, 16}, 64}, {"num_warps", {4, 2}}},
      .bind = bind,
      .reference = reference,
  });
  return operation;
}

}  // namespace kernels

void merge_attention(const Stream& stream, const AttentionResult& a, const AttentionResult& b,
                     const AttentionResult& merged, const MergeAttentionOptions& options) {
  kernels::merge_attention_operation()(stream, {a.out, a.lse, b.out, b.lse, merged.out, merged.lse}, {},
                                       options.config);
}

}  // namespace tilewright
