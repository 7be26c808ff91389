#include <catch2/catch.hpp>
#include <cmath>
#include <map>
#include <numeric>

#include "tests/support/kernel_case.h"
#include "tilewright/layers.h"

namespace tilewright {
namespace {

using Numbers = std::vector<double>;
using Shares = std::map<double, double>;
using testing::filled;

struct Request {
  double temperature = 1, top_k = 0, top_p = 1, min_p = 0;
};

/// How often each token is drawn from the one row, over as many seeds as draws.
Shares drawn(const Numbers& logits, const Request& request, std::int64_t draws) {
  const Stream stream(testing::device());
  const Tensor row = Tensor::from_values(stream, f32, {std::ssize(logits)}, logits);
  const TensorView rows(row.device(), row.data(), f32, {draws, std::ssize(logits)}, {0, 1});
  Numbers seeds(draws);
  std::iota(seeds.begin(), seeds.end(), 0);
  const Tensor top_k = filled(stream, i32, {draws}, request.top_k);
  const Tensor top_p = filled(stream, f32, {draws}, request.top_p);
  const Tensor min_p = filled(stream, f32, {draws}, request.min_p), tokens = filled(stream, i64, {draws}, -1);
  sample_tokens(stream, rows, filled(stream, f32, {draws}, request.temperature),
                Tensor::from_values(stream, i64, {draws}, seeds), tokens,
                {.top_k = top_k, .top_p = top_p, .min_p = min_p});
  Shares shares;
  for (const double token : tokens.to_values(stream)) shares[token] += 1.0 / static_cast<double>(draws);
  return shares;
}

TEST_CASE("Tokens are drawn as often as the filters leave them likely", "[sampling][memcheck]") {
  // Two of them share a place in their lines.
  Numbers logits(4200, -INFINITY);
  for (const auto& [token, weight] : Shares{{4101, 8}, {5, 6}, {4199, 3}, {0, 2}, {4000, 1}})
    logits[static_cast<std::size_t>(token)] = std::log(weight) + 100;
  logits[7] = NAN;
  const auto [request, weights] = GENERATE(table<Request, Shares>({
      {{}, {{4101, 8}, {5, 6}, {4199, 3}, {0, 2}, {4000, 1}}},
      {{.temperature = 0.5}, {{4101, 64}, {5, 36}, {4199, 9}, {0, 4}, {4000, 1}}},
      {{.top_k = 3}, {{4101, 8}, {5, 6}, {4199, 3}}},
      {{.top_p = 0.69}, {{4101, 8}, {5, 6}}},
      {{.top_k = 4, .top_p = 0.71}, {{4101, 8}, {5, 6}, {4199, 3}}},
      {{.top_k = -1, .min_p = 0.2}, {{4101, 8}, {5, 6}, {4199, 3}, {0, 2}}},
      {{.top_p = 0}, {{4101, 1}}},
      {{.temperature = 0}, {{4101, 1}}},
  }));
  // The simulator is too slow for more than seeing which tokens come.
  const Device device = testing::device();
  const int draws = device == Device::cpu() || testing::is_real_gpu(device) ? 4000 : 4;
  CAPTURE(request.temperature, request.top_k, request.top_p, request.min_p);
  Shares shares = drawn(logits, request, draws);
  for (const auto& [token, share] : shares) CHECK(weights.contains(token));
  double total = 0;
  for (const auto& [token, weight] : weights) total += weight;
  for (const auto& [token, weight] : weights)
    CHECK(shares[token] == Approx(weight / total).margin(4 * std::sqrt(weight / total / draws)));
}

TEST_CASE("Greedy sampling takes the first of the likeliest tokens", "[sampling]") {
  CHECK(drawn({1, 3, NAN, 3}, {.temperature = 0}, 1) == Shares{{1, 1}});
  CHECK(drawn({1, 3, 2, 3}, {.top_k = 1}, 1) == Shares{{1, 1}});
  CHECK(drawn({1, 3, INFINITY}, {}, 1) == Shares{{2, 1}});
  CHECK(drawn({-INFINITY, NAN}, {}, 1) == Shares{{0, 1}});
}

}  // namespace
}  // namespace tilewright
