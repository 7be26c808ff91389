#include "kernels/attention/reference.h"

#include <algorithm>
#include <cmath>

#include "kernels/common/dot_product.h"

namespace tilewright::kernels {
namespace {

/// Of the values, only the sampled columns.
struct Token {
  std::vector<double> key, value;
};

std::vector<Token> tokens_of(const Operands& in, std::int64_t request, std::int64_t kv_head,
                             std::span<const std::int64_t> columns) {
  std::vector<Token> tokens;
  const auto end = static_cast<std::int64_t>(in.at("kv_indptr", 0, request + 1));
  for (auto i = static_cast<std::int64_t>(in.at("kv_indptr", 0, request)); i < end; ++i) {
    const std::int64_t row =
        static_cast<std::int64_t>(in.at("kv_indices", 0, i)) * in.size("kv_heads") + kv_head;
    Token& token = tokens.emplace_back(in.row("k", row));
    const std::vector<double> value = in.is_on("mla") ? token.key : in.row("v", row);
    for (const std::int64_t column : columns) token.value.push_back(value[column]);
  }
  return tokens;
}

/// The weights are rounded to the values' type, each by up to this share of itself.
double weight_rounding(const Operands& in) { return in.dtype("q") == bf16 ? 0x1p-8 : 0x1p-11; }

void attend(const Operands& in, const std::vector<double>& query, const std::vector<Token>& tokens,
            std::span<Reference::Element> result) {
  if (tokens.empty()) return;
  const double scale = 1 / std::sqrt(in.size("key_size")), cap = in.number("logit_cap");
  std::vector<double> scores;
  double score_error = 0;
  for (const Token& token : tokens) {
    const auto [product, error] = dot_product(query, token.key, f32_sum_error(std::ssize(query)));
    const double score = product * scale;
    scores.push_back(cap > 0 ? cap * std::tanh(score / cap) : score);
    score_error = std::max(score_error, error * scale + cap * 0x1p-21);
  }
  const double largest = std::ranges::max(scores);
  double total = 0;
  for (const double score : scores) total += std::exp(score - largest);
  const double share =
      weight_rounding(in) + 2 * score_error + f32_sum_error(std::ssize(tokens)).of_magnitudes;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const double weight = std::exp(scores[i] - largest);
    // A weight that is subnormal as an f16 may be flushed to zero.
    const double error = weight < 0x1p-14 ? weight : weight * share;
    for (std::size_t column = 0; column < result.size(); ++column) {
      result[column].value += weight / total * tokens[i].value[column];
      result[column].tolerance += error / total * std::abs(tokens[i].value[column]);
    }
  }
}

}  // namespace

Reference decode_attention_reference(const Operands& in, std::string_view /*output*/, const Sample& sample) {
  const std::size_t width = sample.columns.size();
  Reference reference{std::vector<Reference::Element>(sample.rows.size() * width), weight_rounding(in)};
  std::vector<Token> tokens;
  std::int64_t held_group = -1;
  for (std::size_t i = 0; i < sample.rows.size(); ++i) {
    const std::int64_t group = sample.rows[i] / (in.size("heads") / in.size("kv_heads"));
    if (group != held_group)
      tokens = tokens_of(in, group / in.size("kv_heads"), group % in.size("kv_heads"), sample.columns);
    held_group = group;
    attend(in, in.row("q", sample.rows[i]), tokens, std::span(reference.elements).subspan(i * width, width));
  }
  return reference;
}

}  // namespace tilewright::kernels
