#include <catch2/catch.hpp>
#include <cmath>
#include <limits>

#include "kernels/sampling/token_logprobs/reference.h"
#include "tests/support/choices.h"
#include "tests/support/kernel_case.h"
#include "tilewright/logprobs.h"

namespace tilewright {
namespace {

using Catch::Contains;
using testing::KernelCase;
using Values = std::vector<double>;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();
/// The workload's, so that the tests share their variants.
constexpr std::int64_t vocabulary = 2000;

struct Answers {
  Values requested, top_logprobs, top_ids, had_nan;
};

/// What is not written stays 7.
Answers answers(const std::vector<Values>& rows, const Values& temperatures, const Values& indptr,
                const Values& ids, std::int64_t k) {
  const Stream stream(testing::device());
  const std::int64_t m = std::ssize(rows), v = std::ssize(rows[0]);
  const auto vector = [&](DType dtype, const Values& values) {
    return Tensor::from_values(stream, dtype, {std::ssize(values)}, values);
  };
  const Tensor logits = testing::matrix_of(stream, f32, m, v, [&](auto i, auto j) { return rows[i][j]; });
  const Tensor requested = testing::filled(stream, f32, {std::ssize(ids)}, 7);
  const Tensor top = testing::filled(stream, f32, {m, k}, 7),
               top_ids = testing::filled(stream, i32, {m, k}, 7);
  const Tensor had_nan = testing::filled(stream, i32, {m}, 7);
  const Tensor scratch(stream.device(), i8, {static_cast<std::int64_t>(token_logprobs_scratch_bytes(m, v))});
  const Tensor heat = vector(f32, temperatures), starts = vector(i32, indptr), tokens = vector(i32, ids);
  token_logprobs(stream, logits, heat, {starts, tokens}, {requested, top, top_ids, had_nan}, scratch);
  return {requested.to_values(stream), top.to_values(stream), top_ids.to_values(stream),
          had_nan.to_values(stream)};
}

Values row_of(double usual, const std::map<int, double>& others) {
  Values row(vocabulary, usual);
  for (const auto& [token, logit] : others) row[token] = logit;
  return row;
}

void check_near(const Values& actual, const Values& expected) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    CAPTURE(i, actual[i], expected[i]);
    const double tolerance = std::isinf(expected[i]) ? 0 : 2e-5 + std::abs(expected[i]) * 1e-6;
    CHECK((actual[i] == expected[i] || std::abs(actual[i] - expected[i]) <= tolerance));
  }
}

TEST_CASE("Log-probabilities of NaN and infinite logits", "[token_logprobs][memcheck]") {
  const double half = -std::numbers::ln2, even = -std::log(vocabulary);
  const Answers got = answers({row_of(-infinity, {{1999, 3}, {1500, 3}, {700, nan}}), row_of(-infinity, {}),
                               row_of(nan, {}), row_of(-1, {{5, infinity}, {1030, infinity}})},
                              {2, 1, 1, 0.5}, {0, 2, 3, 4, 5}, {700, 0, 9, 9, 1030}, 3);
  CHECK(got.had_nan == Values{1, 0, 1, 0});
  CHECK(got.top_ids == Values{1500, 1999, 700, 0, 1, 2, 0, 1, 2, 5, 1030, 0});
  check_near(got.requested, {-50001.5 + half, -infinity, -infinity, even, half});
  check_near(got.top_logprobs, {half, half, -50001.5 + half, -infinity, -infinity, -infinity, even, even,
                                even, half, half, -infinity});
}

TEST_CASE("A temperature that cannot divide counts as 1, and zeros of either sign tie",
          "[token_logprobs][memcheck]") {
  const Values row = row_of(-infinity, {{3, -0.0}, {4, 0.0}, {1100, std::numbers::ln2}});
  const Answers got = answers({row, row, row, row}, {0, -1, nan, infinity}, {}, {}, 2);
  const double half = -std::numbers::ln2, third = -std::log(3);
  check_near(got.top_logprobs, {half, 2 * half, half, 2 * half, half, 2 * half, third, third});
  CHECK(got.top_ids == Values{1100, 3, 1100, 3, 1100, 3, 1100, 3});
}

TEST_CASE("Requests may be long, or lie outside the vocabulary or their list", "[token_logprobs][memcheck]") {
  Values ids(700, 1), expected(700, -std::log(vocabulary));
  for (const auto& [place, id] : {std::pair{0, -1}, {600, 2000}, {699, 2'147'483'647}}) {
    ids[place] = id;
    expected[place] = -infinity;
  }
  const Values flat = row_of(1, {});
  check_near(answers({flat, flat, flat}, {1, 1, 1}, {-9, 650, 650, 2'147'483'647}, ids, 1).requested,
             expected);
  check_near(answers({flat}, {1}, {1, 2}, {1, 1, 1}, 1).requested, {7, expected[1], 7});
}

TEST_CASE("The top 64 are right however they lie", "[token_logprobs][memcheck]") {
  constexpr std::int64_t size = 20'001, k = 64;
  testing::Choices choices(1);
  std::vector<Values> rows(2, Values(size));
  for (std::int64_t token = 0; token < size; ++token) {
    rows[0][token] = choices.between(-4000, 4000) / 256.0;
    // Those of the ragged last group, and many of the one before it.
    rows[1][token] = static_cast<double>(token - size - choices.below(3)) / 64;
  }
  const Answers got = answers(rows, {0.75, 0.75}, {}, {}, k);
  Values ids, logprobs;
  for (const Values& row : rows) {
    const kernels::LogprobsReference reference(row, 0.75);
    for (const std::int64_t token : reference.top(k)) {
      ids.push_back(static_cast<double>(token));
      logprobs.push_back(reference.logprob(token).value);
    }
  }
  CHECK(got.top_ids == ids);
  check_near(got.top_logprobs, logprobs);
}

TEST_CASE("Log-probabilities take empty, ragged and strided operands", "[token_logprobs][memcheck]") {
  const KernelCase test = GENERATE(
      KernelCase{"token_logprobs", 0}, KernelCase{"token_logprobs", 6},
      KernelCase{"token_logprobs",
                 2,
                 {{"vocab", "9000"}, {"top-k", "20"}, {"dtype", "bf16"}},
                 {{"BLOCK_SIZE_N", 8192}}},
      KernelCase{"token_logprobs",
                 3,
                 {{"vocab", "5003"}, {"top-k", "0"}, {"dtype", "bf16"}},
                 {{"BLOCK_SIZE_N", 4096}},
                 {{"logits", {.padding = 3, .offset = 1}}}},
      KernelCase{"token_logprobs",
                 5,
                 {{"vocab", "7"}, {"top-k", "7"}, {"dtype", "f16"}},
                 {},
                 {{"logits", {.column_major = true}}, {"top_ids", {.column_major = true, .padding = 1}}}});
  CAPTURE(test.m);
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("Log-probabilities of the largest vocabulary, and of over 2^31 logits", "[token_logprobs][gpu]") {
  const auto [m, size, k] = GENERATE(table<int, int, int>({{2, 1 << 20, 64}, {8400, 256'000, 20}}));
  const KernelCase test{"token_logprobs",
                        m,
                        {{"vocab", std::to_string(size)}, {"top-k", std::to_string(k)}, {"dtype", "bf16"}}};
  CHECK_THAT(test.fault(), Catch::Equals(""));
}

TEST_CASE("token_logprobs says what is wrong with its operands", "[token_logprobs]") {
  const Stream stream(testing::device());
  const auto view = TensorView::placeholder;
  const auto run = [&](std::int64_t v, std::int64_t k, std::int64_t starts, std::int64_t bytes, int chunk) {
    token_logprobs(stream, view(f32, {2, v}), view(f32, {2}), {view(i32, {starts}), view(i32, {5})},
                   {view(f32, {5}), view(f32, {2, k}), view(i32, {2, k}), view(i32, {2})}, view(i8, {bytes}),
                   {.config = Config{{"BLOCK_SIZE_N", chunk}}});
  };
  CHECK_THROWS_WITH(run(100, 65, 3, 32, 1024), Contains("k is 65, but must be from 0 to 64"));
  CHECK_THROWS_WITH(run(3, 4, 3, 32, 1024), Contains("k is 4, but must be from 0 to 3"));
  CHECK_THROWS_WITH(run(100, 4, 0, 32, 1024), Contains("M + 1 = 3"));
  CHECK_THROWS_WITH(run(100, 4, 3, 31, 1024), Contains("at least 32 i8"));
  CHECK_THROWS_WITH(run(100, 4, 3, 32, 512), Contains("\"BLOCK_SIZE_N\" is 512"));
  CHECK_THROWS_WITH(run((1 << 20) + 1, 4, 3, 32, 1024), Contains("vocab is 1048577"));
}

}  // namespace
}  // namespace tilewright
