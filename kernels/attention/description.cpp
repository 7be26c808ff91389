#include "kernels/attention/description.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "kernels/attention/form.h"
#include "kernels/common/integers.h"

namespace tilewright::kernels {
namespace {

// The values from 1 on of the options that say what these operands are.
constexpr std::array cache_types = {e4m3fn, e5m2, e4m3fnuz};
constexpr std::array sink_types = {f32, bf16, f16};

OptionDescription type_option(std::string name, std::string usual, std::span<const DType> types,
                              std::string help) {
  std::vector<std::string> words = {std::move(usual)};
  for (const DType dtype : types) words.emplace_back(name_of(dtype));
  return {.name = std::move(name),
          .usual = 0,
          .help = std::move(help),
          .least = 0,
          .use = OptionUse::inferred,
          .words = std::move(words)};
}

std::int64_t word_for(std::span<const DType> types, DType dtype) {
  const auto found = std::ranges::find(types, dtype);
  return found == types.end() ? 0 : found - types.begin() + 1;
}

OptionDescription is_given(std::string name, std::string flag, std::string help) {
  return {.name = std::move(name),
          .usual = false,
          .help = std::move(help),
          .use = OptionUse::inferred,
          .flag = std::move(flag),
          .bears_on_config = false};
}

std::vector<double> scattered_pages(const Sizes& sizes) {
  constexpr std::size_t prime = 1'000'003;
  const std::size_t pages = std::max(sizes.size("pool") / sizes.size("page_size"), 1);
  std::vector<double> table(sizes.size("tokens"));
  for (std::size_t i = 0; i < table.size(); ++i) table[i] = static_cast<double>(i * prime % pages);
  return table;
}

std::string paging_refusal(const Operands& in) {
  const int size = in.size("page_size");
  if (size == 1) return {};
  if (!in.find("kv_indices") || !in.find("kv_lengths"))
    return fmt::format("with pages of {} tokens, give their table as kv_indices, and kv_lengths too", size);
  if (in.size("pool") % size != 0)
    return fmt::format("k has {} slots, which is not a whole number of pages of {}", in.size("pool"), size);
  if (std::int64_t{in.size("tokens")} * size > max_attention_tokens)
    return fmt::format("kv_indices lists {} pages of {}, and the limit is {} tokens. Split the batch.",
                       in.size("tokens"), size, max_attention_tokens);
  return {};
}

}  // namespace

/// Such queries give the scores a standard deviation of 2, so that a few tokens stand out.
OperandDescription query_operand() {
  return input("q", {"M", "heads", "key_size"}, {bf16, f16}).with_values(0.001, 6);
}

OperandDescription key_operand() {
  return input("k", {"pool", "kv_heads", "key_size"}, {bf16, f16, e4m3fn, e5m2, e4m3fnuz}).with_type_flag("");
}

OperandDescription value_operand() { return input("v", {"pool", "kv_heads", "value_size"}, like("k")); }

OperandDescription table_operand() {
  return input("kv_indices", {"tokens"}, {i32, i64})
      .with_type_flag("index-dtype")
      .with_content(scattered_pages);
}

OperandDescription kv_indptr_operand(const char* extent, std::vector<double> (*lengths)(const Sizes&)) {
  return input("kv_indptr", {extent}, i32).with_content([=](const Sizes& sizes) {
    std::vector<double> starts = {0};
    for (const double length : lengths(sizes))
      starts.push_back(starts.back() + std::ceil(length / sizes.size("page_size")));
    return starts;
  });
}

OperandDescription kv_lengths_operand(const char* extent, std::vector<double> (*lengths)(const Sizes&)) {
  return input("kv_lengths", {extent}, i32)
      .optional([](const Sizes& sizes) { return sizes.is_on("has_lengths") || sizes.size("page_size") > 1; })
      .with_content(lengths);
}

OperandDescription sinks_operand() {
  return input("sinks", {"heads"}, {f32, bf16, f16})
      .with_type_flag("")
      .optional([](const Sizes& sizes) { return sizes.is_on("sink_type"); })
      .with_values(1, 8);
}

OperandDescription lse_operand() {
  return output("lse", {"M", "heads"}, f32).optional([](const Sizes& sizes) {
    return sizes.is_on("has_lse");
  });
}

std::vector<SymbolDescription> with_attention_symbols(std::vector<SymbolDescription> own) {
  own.insert(own.end(), {{"heads", 8, "query heads", 1, max_attention_heads},
                         {"kv_heads", 2, "heads of the cache", 1, max_attention_heads},
                         {"key_size", 128, "columns of a query and a key", 1, max_head_size},
                         {"value_size", 128, "columns of a value", 1, max_head_size},
                         flagless("pool", max_attention_tokens),
                         flagless("tokens", max_attention_tokens)});
  return own;
}

OptionDescription for_tuning(std::string name, int usual, std::string help) {
  return {.name = std::move(name),
          .usual = usual,
          .help = std::move(help),
          .least = 0,
          .use = OptionUse::tuning_only};
}

std::vector<OptionDescription> with_attention_options(std::vector<OptionDescription> own) {
  OptionDescription sinks = type_option("sink_type", "none", sink_types, "the type of the attention sinks");
  sinks.flag = "sinks";
  sinks.bears_on_config = false;
  own.insert(
      own.end(),
      {for_tuning("spread", 0, "by how many tokens a request may differ from the mean"),
       for_tuning("slots", 0, "tokens that the cache holds; 0 for as many as the batch has"),
       {.name = "scale", .usual = std::nullopt, .use = OptionUse::argument_only},
       {.name = "logit_cap", .usual = 0.0, .help = "the cap on scores; 0 for none", .bears_on_config = true},
       {.name = "page_size", .usual = 1, .help = "tokens in a page", .greatest = 1 << 20},
       {.name = "window",
        .usual = 0,
        .help = "tokens that a query sees, with its own; 0 for all",
        .least = 0,
        .greatest = max_attention_tokens,
        .bears_on_config = false},
       type_option("kv_dtype", "same", cache_types, "of k and v, if it is not that of q"),
       {.name = "k_scale", .usual = 1.0, .help = "of an FP8 cache's keys, and by default of its values"},
       {.name = "v_scale", .usual = std::nullopt, .use = OptionUse::argument_only},
       sinks,
       is_given("has_lengths", "kv-lengths", "1 if kv_lengths is given even with pages of one token"),
       is_given("has_lse", "lse", "1 if the log-sum-exp is written"),
       host_option("batch_invariant")});
  return own;
}

void infer_attention(Operands& in) {
  in.set("kv_dtype", word_for(cache_types, in.dtype("k")));
  in.set("sink_type", in.find("sinks") ? word_for(sink_types, in.dtype("sinks")) : 0);
  in.set("has_lengths", in.find("kv_lengths") ? 1 : 0);
  in.set("has_lse", !is_quantised(in.dtype("out")) && in.find("lse") ? 1 : 0);
}

std::string attention_refusal(const Operands& in) {
  const float scale = in.number_if_given("scale").value_or(1), cap = in.number("logit_cap");
  const bool is_fp8 = in.is_on("kv_dtype");
  if (!is_fp8 && in.dtype("k") != in.dtype("q"))
    return fmt::format("k is {}, but must be {} as q is, or FP8", name_of(in.dtype("k")),
                       name_of(in.dtype("q")));
  if (in.size("heads") % in.size("kv_heads") != 0)
    return fmt::format("q has {} heads, which is not a multiple of the {} of k", in.size("heads"),
                       in.size("kv_heads"));
  if (!std::isfinite(scale)) return fmt::format("scale is {}, but must be finite", scale);
  if (!std::isfinite(cap) || cap < 0)
    return fmt::format("logit_cap is {}, but must be finite and positive, or 0 for none", cap);
  const std::string reason = scale_refusal(in, in.dtype("k"));
  return reason.empty() ? paging_refusal(in) : reason;
}

void set_tuning_cache(Sizes& sizes, std::int64_t requests, std::int64_t tokens) {
  const int size = sizes.size("page_size"), cache = sizes.size("kv_dtype"), sinks = sizes.size("sink_type");
  // Unequal lengths may each leave a page part full.
  const std::int64_t each = ceil_div(tokens, size) + (size > 1 && sizes.is_on("spread") ? 1 : 0);
  const std::int64_t pages = std::min<std::int64_t>(requests * each, max_attention_tokens / size);
  sizes.set("tokens", pages);
  sizes.set("pool", sizes.is_on("slots") ? round_up(sizes.size("slots"), size) : pages * size);
  sizes.set_dtype("k", cache > 0 ? cache_types.at(cache - 1) : sizes.dtype("q"));
  if (sinks > 0) sizes.set_dtype("sinks", sink_types.at(sinks - 1));
}

std::vector<double> spread_lengths(const Sizes& sizes, std::int64_t requests, std::int64_t mean) {
  const std::uint64_t spread = std::min<std::int64_t>(sizes.size("spread"), mean);
  Random random(1);
  std::vector<double> lengths(requests, static_cast<double>(mean));
  for (std::int64_t b = 1; b < requests; b += 2) {
    const auto moved = static_cast<double>(random.next() % (spread + 1));
    lengths[b - 1] += moved;
    lengths[b] -= moved;
  }
  return lengths;
}

}  // namespace tilewright::kernels
