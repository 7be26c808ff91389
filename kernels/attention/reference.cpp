#include "kernels/attention/reference.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "kernels/attention/form.h"
#include "kernels/common/dot_product.h"

namespace tilewright::kernels {
namespace {

/// Of the values, only the sampled columns.
struct Token {
  std::vector<double> key, value;
};

std::vector<Token> tokens_of(const Operands& in, std::int64_t request, std::int64_t kv_head,
                             std::span<const std::int64_t> columns) {
  const auto number = [&](Name name, std::int64_t i) { return static_cast<std::int64_t>(in.at(name, 0, i)); };
  const std::int64_t size = in.size("page_size"), start = number("kv_indptr", request);
  const std::int64_t length =
      in.find("kv_lengths") ? number("kv_lengths", request) : number("kv_indptr", request + 1) - start;
  std::vector<Token> tokens;
  for (std::int64_t i = 0; i < length; ++i) {
    const std::int64_t page = in.find("kv_indices") ? number("kv_indices", start + (i / size)) : start + i;
    const std::int64_t row = (((page * size) + (i % size)) * in.size("kv_heads")) + kv_head;
    Token& token = tokens.emplace_back(in.row("k", row));
    const std::vector<double> value = in.find("v") ? in.row("v", row) : token.key;
    for (const std::int64_t column : columns) token.value.push_back(value[column] * value_scale(in));
  }
  return tokens;
}

std::span<const Token> seen(const Operands& in, std::span<const Token> tokens, std::int64_t hidden) {
  const std::int64_t end = std::max<std::int64_t>(std::ssize(tokens) - hidden, 0);
  return tokens.first(end).last(in.is_on("window") ? std::min<std::int64_t>(end, in.size("window")) : end);
}

/// The weights are rounded to the values' type, each by up to this share of itself.
double weight_rounding(const Operands& in) { return in.dtype("q") == bf16 ? 0x1p-8 : 0x1p-11; }

/// Gives the log-sum-exp. `row` counts the heads of all queries.
Reference::Element attend(const Operands& in, std::int64_t row, std::span<const Token> tokens,
                          std::span<Reference::Element> result) {
  const double sink = in.find("sinks") ? in.at("sinks", 0, row % in.size("heads")) : -HUGE_VAL;
  if (tokens.empty()) return {sink, in.find("sinks") ? 0x1p-16 : 0};
  const std::vector<double> query = in.row("q", row);
  const double scale = score_scale(in), cap = in.number("logit_cap");
  std::vector<double> scores;
  double score_error = 0;
  for (const Token& token : tokens) {
    const auto [product, error] = dot_product(query, token.key, f32_sum_error(std::ssize(query)));
    const double score = product * scale;
    scores.push_back(cap > 0 ? cap * std::tanh(score / cap) : score);
    score_error = std::max(score_error, error * scale + cap * 0x1p-21);
  }
  const double largest = std::max(std::ranges::max(scores), sink);
  double total = std::exp(sink - largest);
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
  return {largest + std::log(total), share - weight_rounding(in) + 0x1p-16};
}

}  // namespace

Reference attention_reference(const Operands& in, std::string_view output, const Sample& sample,
                              const std::function<QueryPlace(std::int64_t)>& place_of) {
  const std::int64_t heads = in.size("heads"), group = heads / in.size("kv_heads");
  const bool is_lse = output == "lse";
  const std::size_t width = sample.columns.size();
  std::map<std::int64_t, std::vector<Token>> by_kv_head;
  std::int64_t held_request = -1;
  const auto attend_row = [&](std::int64_t row, std::span<Reference::Element> result) {
    const auto [request, hidden] = place_of(row / heads);
    if (std::exchange(held_request, request) != request) by_kv_head.clear();
    const auto [held, is_new] = by_kv_head.try_emplace(row % heads / group);
    if (is_new) held->second = tokens_of(in, request, held->first, sample.columns.first(result.size()));
    return attend(in, row, seen(in, held->second, hidden), result);
  };
  Reference reference{std::vector<Reference::Element>(sample.rows.size() * width), weight_rounding(in)};
  for (std::size_t i = 0; i < sample.rows.size(); ++i) {
    const std::span result = std::span(reference.elements).subspan(i * width, width);
    if (!is_lse) attend_row(sample.rows[i], result);
    for (std::size_t j = 0; j < width && is_lse; ++j)
      result[j] = attend_row((sample.rows[i] * heads) + sample.columns[j], {});
  }
  return reference;
}

}  // namespace tilewright::kernels
