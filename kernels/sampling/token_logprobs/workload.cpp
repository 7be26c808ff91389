#include "kernels/common/shape_workload.h"
#include "kernels/common/workload_operands.h"
#include "kernels/library/library.h"
#include "kernels/sampling/token_logprobs/host.h"
#include "kernels/sampling/token_logprobs/reference.h"

namespace tilewright::kernels {
namespace {

enum Position : std::uint8_t {
  logits,
  temperatures,
  indptr,
  ids,
  requested,
  top_logprobs,
  top_ids,
  had_nan,
  scratch
};

/// Rows ask in turn for 3, 0, 1 and 4 tokens.
constexpr std::int64_t first_request(std::int64_t row) {
  constexpr std::array starts = {0, 3, 3, 4};
  return row / 4 * 8 + starts.at(row % 4);
}

class LogprobsWorkload : public ShapeWorkload<LogprobsShape> {
 public:
  explicit LogprobsWorkload(const Arguments& arguments)
      : ShapeWorkload({.vocabulary = arguments.block_size("vocab"),
                       .top = LogprobsShape::rounded_top(arguments.extent("top-k")),
                       .dtype = arguments.dtype("dtype")}),
        k_(arguments.extent("top-k")) {}

  std::vector<tuner::Operand> operands(std::int64_t m) const override {
    const std::int64_t vocabulary = shape().vocabulary, n = first_request(m);
    const auto bytes = static_cast<std::int64_t>(token_logprobs_scratch_bytes(m, vocabulary));
    std::vector<std::int64_t> starts(m + 1), tokens(n);
    for (std::int64_t row = 0; row <= m; ++row) starts[row] = first_request(row);
    for (std::int64_t i = 0; i < n; ++i) tokens[i] = vocabulary - 1 - i * 7919 % vocabulary;
    return {{"logits", shape().dtype, m, vocabulary, tuner::RandomValues{0.001, 8}},
            {"temperatures", f32, 1, m, tuner::RandomValues{0.5, 1.5, false}},
            index_operand("indptr", starts),
            index_operand("ids", tokens),
            {"requested", f32, 1, n},
            {"top_logprobs", f32, m, k_},
            {"top_ids", i32, m, k_},
            {"had_nan", i32, 1, m},
            {.name = "scratch", .dtype = i8, .rows = 1, .columns = bytes, .is_scratch = true}};
  }

  /// A comparison, a difference, a product, an exponential and a sum for each logit.
  double flops(std::int64_t m) const override { return 5 * static_cast<double>(m * shape().vocabulary); }

  void validate(std::span<const TensorView> views) const override { check(views); }

  tuner::Launches bind(const Config& config, std::span<const TensorView> views) const override {
    const std::array<Call, 2> calls = check(views).bind(Knobs::from_entry(config));
    return std::vector(calls.begin(), calls.end());
  }

  tuner::Reference reference(std::span<const tuner::HostMatrix* const> inputs, int output,
                             const tuner::Sample& sample, DeviceKind /*device*/) const override {
    const auto of_row = [&](std::int64_t row) {
      return LogprobsReference(inputs[logits]->row(row), inputs[temperatures]->at(0, row));
    };
    const int which = requested + output;
    tuner::Reference reference{.frobenius_tolerance = LogprobsReference::frobenius_tolerance};
    if (which == had_nan) {
      reference.elements.resize(sample.columns.size());  // Random logits have none.
    } else if (which == requested) {
      for (const std::int64_t place : sample.columns) {
        std::int64_t row = place / 8 * 4;
        while (first_request(row + 1) <= place) ++row;
        reference.elements.push_back(
            of_row(row).logprob(static_cast<std::int64_t>(inputs[ids]->at(0, place))));
      }
    } else {
      for (const std::int64_t row : sample.rows) {
        const LogprobsReference softmax = of_row(row);
        const std::vector<std::int64_t> top = softmax.top(k_);
        for (const std::int64_t place : sample.columns) {
          reference.elements.push_back(which == top_ids
                                           ? tuner::Reference::Element{static_cast<double>(top[place])}
                                           : softmax.logprob(top[place]));
        }
      }
    }
    return reference;
  }

 protected:
  Traits traits() const override { return check(placeholders(1)).traits(); }

 private:
  static LogprobsOperands check(std::span<const TensorView> views) {
    return LogprobsOperands::check(
        views[logits], only_row(views[temperatures]), {only_row(views[indptr]), only_row(views[ids])},
        {only_row(views[requested]), views[top_logprobs], views[top_ids], only_row(views[had_nan])},
        only_row(views[scratch]));
  }

  std::int64_t k_;
};

}  // namespace

LibraryKernel describe_token_logprobs() {
  return {"token_logprobs",
          "log-softmax of logits [M, vocab], for a few requested tokens and the top k of each row",
          {{"vocab", "2000", "tokens in the vocabulary"},
           {"top-k", "5", "how many of the greatest are chosen", {}, {"0", "8", "16", "32", "64"}},
           {"dtype", "f32", "type of the inputs"}},
          create_workload<LogprobsWorkload>};
}

}  // namespace tilewright::kernels
