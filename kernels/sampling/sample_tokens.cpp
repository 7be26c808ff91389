// Draws each row's next token, with no sort. A draw that the filters refuse also rules out every token that
// is no likelier, so drawing again among the rest is exact, and each round about halves them.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "kernels/common/integers.h"
#include "kernels/common/launch_options.h"
#include "kernels/common/view_arguments.h"
#include "tilewright/layers.h"
#include "tilewright/standard.h"

namespace tilewright {
namespace kernels {
namespace {

/// A row is folded into lines of this length. It is no knob, since it decides which token a seed gives.
constexpr int line = 4096;
constexpr float infinity = std::numeric_limits<float>::infinity();

struct Filters {
  bool has_top_k, has_top_p, has_min_p;
  bool operator==(const Filters&) const = default;
};

Tile cleaned(const Tile& logits) {
  const Tile x = logits.to(f32);
  return select(is_nan(x), -infinity, minimum(x, std::numeric_limits<float>::max()));
}

/// A place, with a chance in proportion to its weight. Rounding never gives one of no weight.
Tile drawn(const Tile& weights, const Tile& uniform) {
  const Tile is_reached = weights > 0 && cumsum(weights, 0) - weights <= uniform * sum(weights, 0);
  return max(select(is_reached, arange(weights.shape()[0]), 0), 0);
}

void sample(const Filters& c, const View& logits, const View& temperatures, const View& seeds,
            const View& top_ks, const View& top_ps, const View& min_ps, const View& tokens) {
  const int vocabulary = known_extent(logits, 1), lines = static_cast<int>(ceil_div(vocabulary, line));
  for (const auto& [m] : tiles_of({logits.extent(0)}, {1})) {
    const auto load = [&](const Operand& ids, const Shape& shape) {
      return cleaned(logits.load({m, ids}, shape, -infinity));
    };
    Tile peaks = full({line}, -infinity, f32), places = zeros({line}, i32);
    for (const Index& first : range(0, vocabulary, line)) {
      const Tile x = load(first, {line});
      places = select(x > peaks, first.to(i32), places);
      peaks = maximum(peaks, x);
    }
    const Tile peak = max(peaks, 0), temperature = temperatures.load({m}, {});
    Tile token = min(select(peaks == peak, places + arange(line), vocabulary), 0);

    const Tile asked = c.has_top_k ? top_ks.load({m}, {}) : zeros({}, i32);
    const Tile top_k = select(asked > 0, asked, vocabulary);
    const Tile top_p = c.has_top_p ? top_ps.load({m}, {}) : full({}, 1, f32);
    const Tile min_p = c.has_min_p ? min_ps.load({m}, {}) : zeros({}, f32);
    const Tile keeps_all = top_k >= vocabulary && top_p >= 1 && min_p <= 0;
    const Tile factor = std::numbers::log2e_v<float> / clamp(temperature, 1e-30F, 1e30F);
    Tile bar = full({}, -infinity, f32), total = zeros({}, f32), round = zeros({}, i32);
    const auto weights = [&](const Tile& x) { return exp2((x - peak) * factor); };
    Tile is_open = temperature > 0 && peak > -infinity && top_k > 1;
    const auto judge_and_draw = [&] {
      Tile sums = zeros({line}, f32), counts = zeros({line}, i32);
      for (const Index& first : range(0, vocabulary, line)) {
        const Tile x = load(first, {line});
        sums += select(x > bar, weights(x), 0);
        counts += (x > bar).to(i32);
      }
      const Tile above = sum(sums, 0), likelier = sum(counts, 0);
      total = select(round == 0, above, total);
      const Tile is_kept = likelier < top_k && (top_p >= 1 || above < top_p * total) && weights(bar) >= min_p;
      is_open = round == 0 || (likelier > 0 && !is_kept);
      when(is_open, [&] {
        const auto uniform = [&](int which) { return rand(seeds.load({m}, {}), 2 * round + which); };
        const Tile column = drawn(sums, uniform(0)), x = load(column + arange(lines) * line, {lines});
        token = column + drawn(select(x > bar, weights(x), 0), uniform(1)) * line;
        bar = load(token, {});
        is_open = !keeps_all;
      });
      round += 1;
    };
    while_loop([&] { return is_open; }, judge_and_draw);
    tokens.store({m}, token.to(tokens.dtype()));
  }
}

Call bind(const Operands& in, const Knobs& knobs) {
  static const auto sampling = kernel("sample_tokens", sample);
  const auto vector = [&](Name name) { return any_layout(in.find(name).value_or(in["temperatures"])); };
  const Filters filters{in.find("top_k").has_value(), in.find("top_p").has_value(),
                        in.find("min_p").has_value()};
  return sampling.bind(chained(knobs), filters, with_known_width(in["logits"]), vector("temperatures"),
                       vector("seeds"), vector("top_k"), vector("top_p"), vector("min_p"), vector("tokens"));
}

/// As `rand`: the first word of Philox 4x32.
double exact_uniform(std::int64_t seed, std::uint32_t counter) {
  std::array<std::uint32_t, 4> words = {counter, 0, 0, 0};
  auto low = static_cast<std::uint32_t>(seed), high = static_cast<std::uint32_t>(seed >> 32);
  for (int round = 0; round < 10; ++round, low += 0x9e3779b9, high += 0xbb67ae85) {
    const std::uint64_t a = words[0] * 0xd2511f53ULL, b = words[2] * 0xcd9e8d57ULL;
    words = {static_cast<std::uint32_t>(b >> 32) ^ words[1] ^ low, static_cast<std::uint32_t>(b),
             static_cast<std::uint32_t>(a >> 32) ^ words[3] ^ high, static_cast<std::uint32_t>(a)};
  }
  return std::min(words[0], ~words[0]) * 0x1p-31;
}

std::size_t exact_draw(std::vector<double> weights, double uniform) {
  std::partial_sum(weights.begin(), weights.end(), weights.begin());
  return std::ranges::upper_bound(weights, uniform * weights.back()) - weights.begin();
}

std::size_t exact_token(const Operands& in, std::int64_t m) {
  std::vector<double> weights = in.row("logits", m);
  const double peak = std::ranges::max(weights);
  for (double& each : weights) each = std::exp((each - peak) / in.at("temperatures", 0, m));
  const double total = std::reduce(weights.begin(), weights.end());
  const auto seed = static_cast<std::int64_t>(in.at("seeds", 0, m));
  for (std::uint32_t counter = 0;; counter += 2) {
    std::vector<double> sums(line), of_column;
    for (std::size_t i = 0; i < weights.size(); ++i) sums[i % line] += weights[i];
    const std::size_t column = exact_draw(sums, exact_uniform(seed, counter));
    for (std::size_t i = column; i < weights.size(); i += line) of_column.push_back(weights[i]);
    const std::size_t token = column + (line * exact_draw(of_column, exact_uniform(seed, counter + 1)));
    const double own = weights[token];
    std::ranges::replace_if(weights, [&](double each) { return each <= own; }, 0);
    const auto likelier = std::ranges::count_if(weights, [](double each) { return each > 0; });
    if (static_cast<double>(likelier) < in.at("top_k", 0, m) && own >= in.at("min_p", 0, m) &&
        std::reduce(weights.begin(), weights.end()) < in.at("top_p", 0, m) * total)
      return token;
  }
}

Reference reference(const Operands& in, std::string_view /*output*/, const Sample& sample) {
  Reference exact;
  for (const std::int64_t m : sample.columns)
    exact.elements.push_back({static_cast<double>(exact_token(in, m))});
  return exact;
}

}  // namespace

const Operation& sample_tokens_operation() {
  static const Operation operation({
      .name = "sample_tokens",
      .summary = "a token drawn from each row of logits [M, V], by temperature, top-k, top-p and min-p",
      // So cold that few tokens count, and rounding does not change which is drawn.
      .operands = {input("logits", {"M", "V"}, {f32, bf16, f16}).with_values(0.001, 30),
                   input("temperatures", {"M"}, f32).with_values(0.005, 0.01, false),
                   input("seeds", {"M"}, i64),
                   input("top_k", {"M"}, i32).with_values(2, 50, false).optional(),
                   input("top_p", {"M"}, f32).with_values(0.5, 1, false).optional(),
                   input("min_p", {"M"}, f32).with_values(0.001, 0.1, false).optional(),
                   output("tokens", {"M"}, {i64, i32})},
      .symbols = {{"V", 32000, "tokens of the vocabulary", 1, 1 << 22}},
      .knobs = {{"num_warps", {16, 8}}},
      .bind = bind,
      .reference = reference,
  });
  return operation;
}

}  // namespace kernels

void sample_tokens(const Stream& stream, const TensorView& logits, const TensorView& temperatures,
                   const TensorView& seeds, const TensorView& tokens, const SampleTokensOptions& options) {
  kernels::sample_tokens_operation()(
      stream, {logits, temperatures, seeds, options.top_k, options.top_p, options.min_p, tokens}, {},
      options.config);
}

}  // namespace tilewright
