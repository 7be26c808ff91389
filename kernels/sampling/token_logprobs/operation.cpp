#include <fmt/format.h>

#include "kernels/common/integers.h"
#include "kernels/sampling/token_logprobs/kernel.h"
#include "kernels/sampling/token_logprobs/reference.h"
#include "tilewright/logprobs.h"
#include "tilewright/operand_checker.h"
#include "tilewright/operation.h"

namespace tilewright {
namespace kernels {
namespace {

constexpr int max_rows = 1 << 20;
constexpr int max_vocabulary = 1 << 20;
constexpr int max_top = 64;
constexpr int max_requests = (1 << 30) - 1;
/// Of the logits of one program of the first launch.
constexpr int least_chunk = 1024, greatest_chunk = 32768;

std::string refusal(const Operands& in) {
  if (in.size("top_k") > in.size("vocab"))
    return fmt::format("top_k is {}, but must be from 0 to {}", in.size("top_k"), in.size("vocab"));
  if (in.size("starts") != in.batch() + 1 && (in.size("starts") > 0 || in.size("requests") > 0))
    return fmt::format("indptr has {} elements, but must be M + 1 = {}", in.size("starts"), in.batch() + 1);
  return {};
}

/// The tuner's rows ask in turn for 3, 0, 1 and 4 tokens.
constexpr std::int64_t first_request(std::int64_t row) {
  constexpr std::array starts = {0, 3, 3, 4};
  return (row / 4 * 8) + starts.at(row % 4);
}

void when_tuning(Sizes& sizes) {
  sizes.set("starts", sizes.batch() + 1);
  sizes.set("requests", first_request(sizes.batch()));
}

std::vector<double> starts(const Sizes& sizes) {
  std::vector<double> all;
  for (std::int64_t row = 0; row <= sizes.batch(); ++row)
    all.push_back(static_cast<double>(first_request(row)));
  return all;
}

std::vector<double> requested_ids(const Sizes& sizes) {
  const std::int64_t vocabulary = sizes.size("vocab");
  std::vector<double> all(sizes.size("requests"));
  for (std::int64_t i = 0; i < std::ssize(all); ++i)
    all[i] = static_cast<double>(vocabulary - 1 - (i * 7919 % vocabulary));
  return all;
}

Reference reference(const Operands& in, std::string_view output, const Sample& sample) {
  const auto of_row = [&](std::int64_t row) {
    return LogprobsReference(in.row("logits", row), in.at("temperatures", 0, row));
  };
  Reference all{.frobenius_tolerance = LogprobsReference::frobenius_tolerance};
  if (output == "had_nan") {
    all.elements.resize(sample.columns.size());  // Random logits have none.
  } else if (output == "requested") {
    for (const std::int64_t place : sample.columns) {
      std::int64_t row = place / 8 * 4;
      while (first_request(row + 1) <= place) ++row;
      all.elements.push_back(of_row(row).logprob(static_cast<std::int64_t>(in.at("ids", 0, place))));
    }
  } else {
    for (const std::int64_t row : sample.rows) {
      const LogprobsReference softmax = of_row(row);
      const std::vector<std::int64_t> top = softmax.top(in.size("top_k"));
      for (const std::int64_t place : sample.columns) {
        all.elements.push_back(output == "top_ids" ? Reference::Element{static_cast<double>(top[place])}
                                                   : softmax.logprob(top[place]));
      }
    }
  }
  return all;
}

/// Enough to leave each thread at most 16 keys, as far as a block has the registers.
int warps_to_finish(const Sizes& sizes) {
  const std::int64_t top = sizes.size("top_k");
  return top == 0 || std::max(top * logit_group, ceil_div(sizes.size("vocab"), logit_group)) <= 2048 ? 4 : 8;
}

/// The longest that leaves every processor several, up to 8 loads of 16 bytes for each of 128 threads.
int usual_chunk(const Sizes& sizes, const DeviceProperties& device) {
  const int vocabulary = sizes.size("vocab");
  const int longest = std::min(16384 / size_in_bytes(sizes.dtype("logits")), vocabulary);
  int chunk = least_chunk;
  while (chunk < longest &&
         sizes.batch() * ceil_div(vocabulary, chunk) >= std::int64_t{6} * device.processors)
    chunk *= 2;
  return chunk;
}

Config default_config(const Sizes& sizes, const DeviceProperties& device) {
  return {{"BLOCK_SIZE_N", usual_chunk(sizes, device)}, {"finish_warps", warps_to_finish(sizes)}};
}

std::vector<Config> candidates(const Sizes& sizes, const DeviceProperties& device) {
  std::vector<Config> all;
  const int usual = usual_chunk(sizes, device);
  for (int chunk = std::max(usual / 2, least_chunk); chunk <= std::min(4 * usual, greatest_chunk);
       chunk *= 2) {
    for (const int warps : {4, 8, 2, 1}) {
      const int each_thread = chunk / (32 * warps);
      if (device.kind == DeviceKind::cpu ? warps == 4 : each_thread >= 8 && each_thread <= 64)
        all.push_back(
            {{"BLOCK_SIZE_N", chunk}, {"num_warps", warps}, {"finish_warps", warps_to_finish(sizes)}});
    }
  }
  return all;
}

std::vector<Config> neighbours(const Sizes& sizes, const Knobs& /*leader*/, const DeviceProperties& device) {
  if (device.kind == DeviceKind::cpu) return {};
  const int usual = warps_to_finish(sizes);
  return {Config{{"finish_warps", usual / 2}},
          Config{{"finish_warps", sizes.size("top_k") == 0 ? 1 : 2 * usual}}};
}

}  // namespace

const Operation& token_logprobs_operation() {
  static const Operation operation({
      .name = "token_logprobs",
      .summary = "log-softmax of logits [M, vocab], for a few requested tokens and the top k of each row",
      .operands = {input("logits", {"M", "vocab"}, {f32, f16, bf16}).with_values(0.001, 8),
                   input("temperatures", {"M"}, f32).with_values(0.5, 1.5, false),
                   input("indptr", {"starts"}, i32).with_content(starts),
                   input("ids", {"requests"}, i32).with_content(requested_ids),
                   output("requested", {"requests"}, f32), output("top_logprobs", {"M", "top_k"}, f32),
                   output("top_ids", {"M", "top_k"}, i32), output("had_nan", {"M"}, i32),
                   scratch("scratch",
                           [](const Sizes& sizes) {
                             return token_logprobs_scratch_bytes(sizes.batch(), sizes.size("vocab"));
                           })},
      .symbols = {flagless("M", max_rows),
                  {"vocab", 2000, "tokens in the vocabulary", 1, max_vocabulary},
                  {.name = "top_k",
                   .usual = 5,
                   .help = "how many of the greatest are chosen",
                   .greatest = max_top,
                   .prebuilt = {0, 8, 16, 32, 64}},
                  flagless("starts"),
                  flagless("requests", max_requests)},
      .knobs = {{.name = "BLOCK_SIZE_N",
                 .values = {least_chunk},
                 .greatest = greatest_chunk,
                 .is_power_of_two = true,
                 .least = least_chunk},
                {"num_warps", {4}},
                {.name = "finish_warps", .values = {4}, .greatest = 16, .is_power_of_two = true}},
      .bind = bind_token_logprobs,
      .refusal = refusal,
      .when_tuning = when_tuning,
      .reference = reference,
      .flops = "5 * M * vocab",  // A comparison, a difference, a product, an exponential and a sum.
      .default_config = default_config,
      .candidates = candidates,
      .neighbours = neighbours,
      .chosen_for = [](Sizes& sizes) { sizes.set("top_k", rounded_top(sizes)); },
      .file_names = {{"token_logprobs,V={vocab},top_k={top-k},device_name={device},dtype={dtype}.json"}},
  });
  return operation;
}

}  // namespace kernels

std::int64_t token_logprobs_scratch_bytes(std::int64_t rows, std::int64_t vocabulary) {
  using namespace kernels;
  constexpr OperandChecker checker("token_logprobs");
  checker.require_within("the number of rows", rows, 0, max_rows);
  checker.require_within("the vocabulary", vocabulary, 1, max_vocabulary);
  return rows * (3 * ceil_div(vocabulary, least_chunk) + ceil_div(vocabulary, logit_group)) *
         size_in_bytes(f32);
}

void token_logprobs(const Stream& stream, const TensorView& logits, const TensorView& temperatures,
                    const TokenRequests& requests, const TokenLogprobs& out, const TensorView& scratch,
                    const TokenLogprobsOptions& options) {
  kernels::token_logprobs_operation()(stream,
                                      {logits, temperatures, requests.indptr, requests.ids, out.requested,
                                       out.top_logprobs, out.top_ids, out.had_nan, scratch},
                                      {}, options.config);
}

}  // namespace tilewright
