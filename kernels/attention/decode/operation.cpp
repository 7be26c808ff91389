// M is the number of queries: one for each request, unless `queries` says more.
#include <fmt/format.h>

#include "kernels/attention/decode/shape.h"
#include "kernels/attention/description.h"
#include "kernels/attention/reference.h"
#include "kernels/common/integers.h"
#include "kernels/quant/fp8.h"
#include "tilewright/operand_checker.h"

namespace tilewright {
namespace kernels {
namespace {

/// This keeps every place in the line of tokens within 32 bits.
constexpr int max_requests = 1 << 20;
constexpr int invariant_batch = 64;

AttentionShape shape_of(const Sizes& sizes) {
  const int queries = sizes.size("queries");
  return {std::int64_t{sizes.size("heads")} * queries,
          sizes.size("kv_heads"),
          sizes.size("key_size"),
          sizes.size("value_size"),
          sizes.is_on("mla"),
          sizes.is_on("kv_dtype"),
          queries};
}

bool values_lie_in_keys(const TensorView& k, const TensorView& v) {
  for (int axis = 0; axis < 3; ++axis) {
    if (v.shape()[axis] > 1 && v.strides()[axis] != k.strides()[axis]) return false;
  }
  return v.data() == k.data() && v.shape()[2] <= k.shape()[2];
}

std::string refusal(const Operands& in) {
  if (in.is_on("mla") && in.size("value_size") > in.size("key_size"))
    return "the values are part of the keys, so the value size cannot be over the key size";
  if (in.batch() % in.size("queries") != 0)
    return fmt::format("q has {} rows, which is not {} queries for each request", in.batch(),
                       in.size("queries"));
  return attention_refusal(in);
}

std::int64_t requests(const Sizes& sizes) { return ceil_div(sizes.batch(), sizes.size("queries")); }

void when_tuning(Sizes& sizes) {
  sizes.set("M", std::min<std::int64_t>(requests(sizes) * sizes.size("queries"), max_extent));
  set_tuning_cache(sizes, requests(sizes), sizes.size("length"));
}

std::vector<double> lengths(const Sizes& sizes) {
  return spread_lengths(sizes, requests(sizes), sizes.size("length"));
}

Reference reference(const Operands& in, std::string_view output, const Sample& sample) {
  const int queries = in.size("queries");
  return attention_reference(in, output, sample, [&](std::int64_t token) {
    return QueryPlace{token / queries, queries - 1 - (token % queries)};
  });
}

double bytes_moved(const Sizes& sizes) {
  const double keys = sizes.size("key_size"), values = sizes.size("value_size");
  const int length = sizes.size("length");
  const double seen = sizes.is_on("window") ? std::min(length, sizes.size("window")) : length;
  const double head = (keys + (sizes.is_on("mla") ? 0 : values)) * (sizes.is_on("kv_dtype") ? 1 : 2);
  const double token = (sizes.size("kv_heads") * head) + (4.0 / sizes.size("page_size"));
  return (static_cast<double>(requests(sizes)) * seen * token) +
         (2 * static_cast<double>(sizes.batch()) * sizes.size("heads") * (keys + values));
}

OperationDescription described() {
  const std::string name =
      "decode_attention,H={heads},HKV={kv-heads},DK={key-size},DV={value-size},MLA={mla},";
  return planned(
      shape_of,
      {
          .name = "decode_attention",
          .summary = "the newest tokens of each request attend to its keys and values in a paged cache",
          .operands = {query_operand(), key_operand(),
                       value_operand().optional([](const Sizes& sizes) { return !sizes.is_on("mla"); }),
                       kv_indptr_operand("M / queries + 1", lengths), table_operand(),
                       kv_lengths_operand("M / queries", lengths), sinks_operand(),
                       output("out", {"M", "heads", "value_size"}, like("q")), lse_operand(),
                       scratch("scratch",
                               [](const Sizes& sizes) {
                                 return decode_attention_scratch_bytes(sizes.size("heads"),
                                                                       sizes.size("value_size"));
                               })},
          .symbols = with_attention_symbols({flagless("M", max_requests)}),
          .options = with_attention_options(
              {{.name = "mla",
                .usual = false,
                .help = "1 if the values are the first columns of the keys",
                .use = OptionUse::inferred},
               {.name = "queries", .usual = 1, .help = "of each request", .greatest = max_decode_queries},
               for_tuning("length", 256, "mean tokens of a request"),
               host_option("constant_tables")}),
          .bind = bind_decode_attention,
          .infer =
              [](Operands& in) {
                in.set("mla", !in.find("v") || values_lie_in_keys(in["k"], in["v"]) ? 1 : 0);
                infer_attention(in);
              },
          .refusal = refusal,
          .when_tuning = when_tuning,
          .reference = reference,
          .flops = "2 * M * length * heads * key_size + 2 * M * length * heads * value_size",
          .bytes_moved = bytes_moved,
          .chosen_for =
              [](Sizes& sizes) {
                if (sizes.is_on("batch_invariant")) sizes.set("M", invariant_batch);
              },
          .file_names = {{name + "device_name={device}.json", {{"queries", "1"}, {"kv-dtype", "same"}}},
                         {name + "Q={queries},KV={kv-dtype},device_name={device}.json"}},
      });
}

OperationDescription quantising() {
  OperationDescription description = described();
  description.name += "_quant";
  description.summary = "decode_attention, with each head of its result quantised as by group_quant";
  const auto out = std::ranges::find(description.operands, "out", &OperandDescription::name);
  out->types = fp8_types;
  out->type_flag = "";
  *std::ranges::find(description.operands, "lse", &OperandDescription::name) =
      output("scales", {"M", "heads"}, f32);
  description.reference = {};
  return description;
}

const Operation& decode_attention_quant_operation() {
  static const Operation operation(quantising());
  return operation;
}

void launch(const Operation& operation, const Stream& stream, const TensorView& q, const PagedKv& cache,
            const TensorView& out, const std::optional<TensorView>& per_head, const TensorView& scratch,
            const auto& options) {
  operation(stream,
            {q, cache.k, cache.v, cache.kv_indptr, cache.kv_indices, cache.kv_lengths, options.sinks, out,
             per_head, scratch},
            {{"scale", options.scale},
             {"logit_cap", options.logit_cap},
             {"page_size", cache.page_size},
             {"k_scale", cache.k_scale},
             {"v_scale", cache.v_scale},
             {"window", options.window},
             {"queries", options.queries},
             {"batch_invariant", options.batch_invariant},
             {"constant_tables", options.constant_tables}},
            options.config);
}

}  // namespace

const Operation& decode_attention_operation() {
  static const Operation operation([] {
    OperationDescription description = described();
    description.forms = {{"quant", &decode_attention_quant_operation()}};
    return description;
  }());
  return operation;
}

}  // namespace kernels

std::int64_t decode_attention_scratch_bytes(std::int64_t heads, std::int64_t value_size) {
  constexpr OperandChecker checker("decode_attention");
  checker.require_within("the number of heads", heads, 1, kernels::max_attention_heads);
  checker.require_within("the value size", value_size, 1, kernels::max_head_size);
  const std::int64_t words = (2 * heads * (value_size + 1)) + kernels::cut_columns;
  return kernels::most_attention_parts(heads) * words * size_in_bytes(f32);
}

void decode_attention(const Stream& stream, const TensorView& q, const PagedKv& cache, const TensorView& out,
                      const TensorView& scratch, const DecodeAttentionOptions& options) {
  kernels::launch(kernels::decode_attention_operation(), stream, q, cache, out, options.lse, scratch,
                  options);
}

void decode_attention_quant(const Stream& stream, const TensorView& q, const PagedKv& cache,
                            const TensorView& out, const TensorView& scales, const TensorView& scratch,
                            const DecodeAttentionQuantOptions& options) {
  kernels::launch(kernels::decode_attention_quant_operation(), stream, q, cache, out, scales, scratch,
                  options);
}

}  // namespace tilewright
