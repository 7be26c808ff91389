// M is the number of requests. The tuner's tokens are scattered over the pool.
#include <fmt/format.h>

#include <cmath>

#include "kernels/attention/reference.h"
#include "kernels/attention/shape.h"
#include "tilewright/attention.h"
#include "tilewright/operand_checker.h"

namespace tilewright {
namespace kernels {
namespace {

constexpr int max_heads = 1024;
constexpr int max_head_size = 1024;
/// These keep every place in the line of tokens within 32 bits.
constexpr int max_requests = 1 << 20;
constexpr int max_tokens = (1 << 30) - 1;

AttentionShape shape_of(const Sizes& sizes) {
  return {sizes.size("heads"), sizes.size("kv_heads"), sizes.size("key_size"), sizes.size("value_size"),
          sizes.is_on("mla")};
}

bool values_lie_in_keys(const TensorView& k, const TensorView& v) {
  for (int axis = 0; axis < 3; ++axis) {
    if (v.shape()[axis] > 1 && v.strides()[axis] != k.strides()[axis]) return false;
  }
  return v.data() == k.data() && v.shape()[2] <= k.shape()[2];
}

std::string refusal(const Operands& in) {
  const float scale = in.number_if_given("scale").value_or(1), cap = in.number("logit_cap");
  if (in.size("heads") % in.size("kv_heads") != 0)
    return fmt::format("q has {} heads, which is not a multiple of the {} of k", in.size("heads"),
                       in.size("kv_heads"));
  if (in.is_on("mla") && in.size("value_size") > in.size("key_size"))
    return "the values are part of the keys, so the value size cannot be over the key size";
  if (!std::isfinite(scale)) return fmt::format("scale is {}, but must be finite", scale);
  if (!std::isfinite(cap) || cap < 0)
    return fmt::format("logit_cap is {}, but must be finite and positive, or 0 for none", cap);
  return {};
}

void when_tuning(Sizes& sizes) {
  const std::int64_t tokens = std::min<std::int64_t>(sizes.batch() * sizes.size("length"), max_tokens);
  sizes.set("tokens", tokens);
  sizes.set("pool", sizes.size("slots") > 0 ? sizes.size("slots") : tokens);
}

/// Of two neighbours, one is as much longer as the other is shorter.
std::vector<double> starts(const Sizes& sizes) {
  const std::int64_t m = sizes.batch(), length = sizes.size("length");
  const std::uint64_t spread = std::min<std::int64_t>(sizes.size("spread"), length);
  Random random(1);
  std::vector<double> all;
  for (std::int64_t b = 0; b <= m; ++b)
    all.push_back(
        static_cast<double>((b * length) + (b % 2 == 1 && b < m ? random.next() % (spread + 1) : 0)));
  return all;
}

std::vector<double> scattered_slots(const Sizes& sizes) {
  constexpr std::size_t prime = 1'000'003;
  const std::size_t pool = sizes.size("pool");
  std::vector<double> slots(sizes.size("tokens"));
  for (std::size_t i = 0; i < slots.size(); ++i) slots[i] = static_cast<double>(i * prime % pool);
  return slots;
}

double bytes_moved(const Sizes& sizes) {
  const auto [heads, kv_heads, key_size, value_size, is_mla] = shape_of(sizes);
  const std::int64_t token = (2 * kv_heads * (key_size + (is_mla ? 0 : value_size))) + 4;
  return static_cast<double>((sizes.size("tokens") * token) +
                             (2 * sizes.batch() * heads * (key_size + value_size)));
}

OptionDescription for_tuning(std::string name, int usual, std::string help) {
  return {.name = std::move(name),
          .usual = usual,
          .help = std::move(help),
          .least = 0,
          .use = OptionUse::tuning_only};
}

}  // namespace

const Operation& decode_attention_operation() {
  static const Operation operation(planned(
      shape_of,
      {
          .name = "decode_attention",
          .summary = "one new token of each of M requests attends to its keys and values in a paged cache",
          // Such queries give the scores a standard deviation of 2, so that a few tokens stand out.
          .operands = {input("q", {"M", "heads", "key_size"}, {bf16, f16}).with_values(0.001, 6),
                       input("k", {"pool", "kv_heads", "key_size"}, like("q")),
                       input("v", {"pool", "kv_heads", "value_size"}, like("q"))
                           .optional([](const Sizes& sizes) { return !sizes.is_on("mla"); }),
                       input("kv_indptr", {"M + 1"}, i32).with_content(starts),
                       input("kv_indices", {"tokens"}, {i32, i64})
                           .with_type_flag("index-dtype")
                           .with_content(scattered_slots),
                       output("out", {"M", "heads", "value_size"}, like("q")),
                       scratch("scratch",
                               [](const Sizes& sizes) {
                                 return decode_attention_scratch_bytes(sizes.size("heads"),
                                                                       sizes.size("value_size"));
                               })},
          .symbols = {flagless("M", max_requests),
                      {"heads", 8, "query heads", 1, max_heads},
                      {"kv_heads", 2, "heads of the cache", 1, max_heads},
                      {"key_size", 128, "columns of a query and a key", 1, max_head_size},
                      {"value_size", 128, "columns of a value", 1, max_head_size},
                      flagless("pool", max_tokens),
                      flagless("tokens", max_tokens)},
          .options = {{.name = "mla",
                       .usual = false,
                       .help = "1 if the values are the first columns of the keys",
                       .use = OptionUse::inferred},
                      for_tuning("length", 256, "mean tokens of a request"),
                      for_tuning("spread", 0, "by how many tokens a request may differ from the mean"),
                      for_tuning("slots", 0, "tokens that the cache holds; 0 for as many as the batch has"),
                      {.name = "scale", .usual = std::nullopt, .use = OptionUse::argument_only},
                      {.name = "logit_cap",
                       .usual = 0.0,
                       .help = "the cap on scores; 0 for none",
                       .bears_on_config = true}},
          .bind = bind_decode_attention,
          .infer =
              [](Operands& in) {
                in.set("mla", !in.find("v") || values_lie_in_keys(in["k"], in["v"]) ? 1 : 0);
              },
          .refusal = refusal,
          .when_tuning = when_tuning,
          .reference = decode_attention_reference,
          .flops = "2 * tokens * heads * key_size + 2 * tokens * heads * value_size",
          .bytes_moved = bytes_moved,
          .file_names = {{"decode_attention,H={heads},HKV={kv-heads},DK={key-size},DV={value-size},MLA={mla},"
                          "device_name={device}.json"}},
      }));
  return operation;
}

}  // namespace kernels

std::int64_t decode_attention_scratch_bytes(std::int64_t heads, std::int64_t value_size) {
  constexpr OperandChecker checker("decode_attention");
  checker.require_within("the number of heads", heads, 1, kernels::max_heads);
  checker.require_within("the value size", value_size, 1, kernels::max_head_size);
  const std::int64_t words = (2 * heads * (value_size + 1)) + kernels::cut_columns;
  return kernels::most_attention_parts(heads) * words * size_in_bytes(f32);
}

void decode_attention(const Stream& stream, const TensorView& q, const PagedKv& cache, const TensorView& out,
                      const TensorView& scratch, const DecodeAttentionOptions& options) {
  kernels::decode_attention_operation()(
      stream, {q, cache.k, cache.v, cache.kv_indptr, cache.kv_indices, out, scratch},
      {{"scale", options.scale}, {"logit_cap", options.logit_cap}}, options.config);
}

}  // namespace tilewright
