#include "kernels/sampling/token_logprobs/host.h"

#include <fmt/format.h>

#include "dsl/operation/operand_checker.h"
#include "kernels/common/choice.h"
#include "kernels/sampling/token_logprobs/kernel.h"

namespace tilewright {
namespace kernels {
namespace {

constexpr OperandChecker checker("token_logprobs");
constexpr std::int64_t max_rows = 1 << 20;
constexpr std::int64_t max_vocabulary = 1 << 20;
constexpr std::int64_t max_top = 64;
constexpr std::int64_t max_requests = (1 << 30) - 1;

void require_own_elements(std::string_view name, const TensorView& vector) {
  checker.require_distinct_elements(
      name,
      {vector.device(), vector.data(), vector.dtype(), {1, vector.shape()[0]}, {0, vector.strides()[0]}});
}

void require_top(std::string_view name, const TensorView& top, DType dtype, std::int64_t m, std::int64_t k) {
  checker.require_shape(name, checker.matrix(name, top, {dtype}), "[M, k]", m, k);
  checker.require_distinct_elements(name, top);
}

LogitSummaries summaries_in(const TensorView& scratch, std::int64_t m, std::int64_t vocabulary, int chunk) {
  std::int64_t used = 0;
  const auto take = [&](std::int64_t logits_each) {
    const Shape shape = {m, ceil_div(vocabulary, logits_each)};
    const std::int64_t begin = std::exchange(used, used + shape.size() * size_in_bytes(f32));
    return TensorView(scratch.device(), scratch.slice(0, begin, used).data(), f32, shape);
  };
  return {take(chunk), take(chunk), take(chunk), take(logit_group)};
}

}  // namespace

LogprobsOperands LogprobsOperands::check(const TensorView& logits, const TensorView& temperatures,
                                         const TokenRequests& requests, const TokenLogprobs& out,
                                         const TensorView& scratch) {
  const std::int64_t m = checker.matrix("logits", logits, {f16, bf16, f32}).shape()[0];
  const std::int64_t vocabulary = logits.shape()[1];
  const std::int64_t scratch_bytes = token_logprobs_scratch_bytes(m, vocabulary);
  checker.require_vector("temperatures", temperatures, f32, "M", m);

  const std::int64_t n = checker.vector("ids", requests.ids, i32);
  checker.require_within("the length of ids", n, 0, max_requests);
  if (checker.vector("indptr", requests.indptr, i32) + n > 0)
    checker.require_vector("indptr", requests.indptr, i32, "M + 1", m + 1);
  checker.require_vector("requested", out.requested, f32, "the length of ids", n);
  require_own_elements("requested", out.requested);

  const std::int64_t k = checker.matrix("top_logprobs", out.top_logprobs, {f32}).shape()[1];
  checker.require_within("k", k, 0, std::min(max_top, vocabulary));
  require_top("top_logprobs", out.top_logprobs, f32, m, k);
  require_top("top_ids", out.top_ids, i32, m, k);
  checker.require_vector("had_nan", out.had_nan, i32, "M", m);
  require_own_elements("had_nan", out.had_nan);
  checker.require_scratch(scratch, scratch_bytes, "token_logprobs_scratch_bytes");
  checker.require_outside(scratch, {{"logits", logits},
                                    {"temperatures", temperatures},
                                    {"indptr", requests.indptr},
                                    {"ids", requests.ids},
                                    {"requested", out.requested},
                                    {"top_logprobs", out.top_logprobs},
                                    {"top_ids", out.top_ids},
                                    {"had_nan", out.had_nan}});
  const LogprobsShape shape{
      .vocabulary = vocabulary, .top = LogprobsShape::rounded_top(k), .dtype = logits.dtype()};
  return {logits, temperatures, requests, out, scratch, shape};
}

std::array<Call, 2> LogprobsOperands::bind(const LogprobsKnobs& knobs) const {
  checker.require_within("BLOCK_SIZE_N", knobs.chunk, least_logit_chunk, greatest_logit_chunk);
  const LogitSummaries summaries = summaries_in(scratch, logits.shape()[0], shape.vocabulary, knobs.chunk);
  return {
      bind_summarise_logits(knobs.chunk, knobs.num_warps, shape.top > 0, logits, temperatures, summaries),
      bind_finish_logprobs(shape.top, knobs.finish_warps, logits, temperatures, summaries, requests, out)};
}

}  // namespace kernels

std::int64_t token_logprobs_scratch_bytes(std::int64_t rows, std::int64_t vocabulary) {
  using namespace kernels;
  checker.require_within("the number of rows", rows, 0, max_rows);
  checker.require_within("the vocabulary", vocabulary, 1, max_vocabulary);
  return rows * (3 * ceil_div(vocabulary, least_logit_chunk) + ceil_div(vocabulary, logit_group)) *
         size_in_bytes(f32);
}

void token_logprobs(const Stream& stream, const TensorView& logits, const TensorView& temperatures,
                    const TokenRequests& requests, const TokenLogprobs& out, const TensorView& scratch,
                    const TokenLogprobsOptions& options) {
  const auto operands = kernels::LogprobsOperands::check(logits, temperatures, requests, out, scratch);
  const auto knobs = kernels::choose_knobs(operands.shape, operands.traits(), stream.device(),
                                           logits.shape()[0], options.config);
  if (logits.shape()[0] == 0) return;
  for (const Call& call : operands.bind(knobs)) call.launch(stream);
}

}  // namespace tilewright
