// M is the number of queries, of all requests together.
#include <fmt/format.h>

#include <algorithm>

#include "kernels/attention/description.h"
#include "kernels/attention/prefill/kernel.h"
#include "kernels/attention/reference.h"
#include "kernels/common/integers.h"

namespace tilewright {
namespace kernels {
namespace {

/// Every program reads all their lengths.
constexpr int max_requests = 1 << 16;
constexpr int invariant_batch = 4096;

std::string refusal(const Operands& in) {
  if (in.size("edges") == 0)
    return "qo_indptr is empty, but must have one more element than there are requests";
  if (const float scale = in.number_if_given("scale").value_or(1); scale <= 0)
    return fmt::format("scale is {}, but must be positive", scale);
  if (in.is_on("window") && !in.is_on("causal")) return "a window needs causal attention";
  if (in.batch() * in.size("heads") > max_attention_tokens)
    return fmt::format("q has {} tokens of {} heads, and the limit is {} in all. Split the batch.",
                       in.batch(), in.size("heads"), max_attention_tokens);
  return attention_refusal(in);
}

void when_tuning(Sizes& sizes) {
  const std::int64_t requests =
      std::min<std::int64_t>(ceil_div(sizes.batch(), std::max(sizes.size("length"), 1)), max_requests);
  const std::int64_t mean = ceil_div(sizes.batch(), std::max<std::int64_t>(requests, 1));
  const std::int64_t seen = sizes.size("prefix") + (sizes.is_on("causal") ? ceil_div(mean, 2) : mean);
  sizes.set("edges", requests + 1);
  sizes.set("seen", std::min<std::int64_t>(seen, sizes.is_on("window") ? sizes.size("window") : max_extent));
  set_tuning_cache(sizes, requests, sizes.size("prefix") + mean);
}

std::vector<double> query_starts(const Sizes& sizes) {
  const std::int64_t requests = sizes.size("edges") - 1;
  std::vector<double> starts = {0};
  for (const double length :
       spread_lengths(sizes, requests, ceil_div(sizes.batch(), std::max<std::int64_t>(requests, 1))))
    starts.push_back(std::min(starts.back() + length, static_cast<double>(sizes.batch())));
  return starts;
}

std::vector<double> lengths(const Sizes& sizes) {
  const std::vector<double> starts = query_starts(sizes);
  std::vector<double> all(starts.size() - 1);
  for (std::size_t b = 0; b < all.size(); ++b) all[b] = sizes.size("prefix") + starts[b + 1] - starts[b];
  return all;
}

Reference reference(const Operands& in, std::string_view output, const Sample& sample) {
  const std::vector<double> starts = in.row("qo_indptr", 0);
  return attention_reference(in, output, sample, [&](std::int64_t token) {
    const auto end = std::ranges::upper_bound(starts, token);
    return QueryPlace{end - starts.begin() - 1,
                      in.is_on("causal") ? static_cast<std::int64_t>(*end) - 1 - token : 0};
  });
}

}  // namespace

const Operation& prefill_attention_operation() {
  static const Operation operation(with_prefill_tiles({
      .name = "prefill_attention",
      .summary = "M new tokens of packed requests attend to those requests' keys and values",
      .operands = {query_operand(), key_operand(), value_operand(),
                   input("qo_indptr", {"edges"}, i32).with_content(query_starts),
                   kv_indptr_operand("edges", lengths), table_operand().optional([](const Sizes& sizes) {
                     return sizes.is_on("paged") || sizes.size("page_size") > 1;
                   }),
                   kv_lengths_operand("edges - 1", lengths), sinks_operand(),
                   output("out", {"M", "heads", "value_size"}, like("q")), lse_operand()},
      .symbols = with_attention_symbols({flagless("edges", max_requests + 1), flagless("seen")}),
      .options = with_attention_options(
          {{.name = "causal", .usual = true, .help = "0 if a query sees later tokens too"},
           {.name = "paged", .usual = true, .help = "0 if there is no table", .use = OptionUse::inferred},
           for_tuning("length", 1024, "mean queries of a request"),
           for_tuning("prefix", 0, "tokens of each request that were cached before")}),
      .bind = bind_prefill_attention,
      .infer =
          [](Operands& in) {
            in.set("paged", in.find("kv_indices") ? 1 : 0);
            infer_attention(in);
          },
      .refusal = refusal,
      .when_tuning = when_tuning,
      .reference = reference,
      .flops = "2 * M * seen * heads * key_size + 2 * M * seen * heads * value_size",
      .chosen_for =
          [](Sizes& sizes) {
            if (sizes.is_on("batch_invariant")) sizes.set("M", invariant_batch);
          },
      .file_names = {{"prefill_attention,H={heads},HKV={kv-heads},DK={key-size},DV={value-size},"
                      "PAGE={page-size},KV={kv-dtype},device_name={device}.json"}},
  }));
  return operation;
}

}  // namespace kernels

void prefill_attention(const Stream& stream, const TensorView& q, const TensorView& qo_indptr,
                       const PagedKv& cache, const TensorView& out, const PrefillAttentionOptions& options) {
  kernels::prefill_attention_operation()(stream,
                                         {q, cache.k, cache.v, qo_indptr, cache.kv_indptr, cache.kv_indices,
                                          cache.kv_lengths, options.sinks, out, options.lse},
                                         {{"scale", options.scale},
                                          {"logit_cap", options.logit_cap},
                                          {"window", options.window},
                                          {"causal", options.causal},
                                          {"batch_invariant", options.batch_invariant},
                                          {"page_size", cache.page_size},
                                          {"k_scale", cache.k_scale},
                                          {"v_scale", cache.v_scale}},
                                         options.config);
}

void prefill_attention(const Stream& stream, const TensorView& q, const TensorView& qo_indptr,
                       const PackedKv& packed, const TensorView& out,
                       const PrefillAttentionOptions& options) {
  const std::optional<TensorView> none;
  kernels::prefill_attention_operation()(
      stream,
      {q, packed.k, packed.v, qo_indptr, packed.kv_indptr, none, none, options.sinks, out, options.lse},
      {{"scale", options.scale},
       {"logit_cap", options.logit_cap},
       {"window", options.window},
       {"causal", options.causal},
       {"batch_invariant", options.batch_invariant}},
      options.config);
}

}  // namespace tilewright
