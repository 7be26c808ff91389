// What prefill and decode attention share: pages, FP8 caches, windows, sinks and the log-sum-exp. Results are
// held to a plain softmax here, with NaN in every slot that no request uses.
#include <catch2/catch.hpp>
#include <cmath>
#include <numeric>

#include "tests/support/kernel_case.h"
#include "tilewright/attention.h"
#include "tilewright/error.h"

namespace tilewright {
namespace {

using Catch::Contains;
using Catch::Equals;
using Numbers = std::vector<double>;
using testing::filled;
using testing::KernelCase;

constexpr std::int64_t heads = 6, kv_heads = 2, size = 32;

struct Lengths {
  int queries, tokens;
};

/// Small multiples of a quarter, which every type holds exactly.
double element(std::int64_t seed, std::int64_t index) {
  return (static_cast<double>(Random((seed << 32) + index).next() % 13) - 6) / 4;
}

struct Batch {
  std::vector<Lengths> requests;
  int page_size = 1;  ///< 0 for packed keys, with no table.
  DType cache = f16;
  int window = 0;
  bool has_sinks = false;
  bool causal = true;
  int padding = 0;    ///< Rows of q past the requests'.
  int leading = 0;    ///< And before them.
  int hole = -1;      ///< A page of each request that the table gives as -1.
  int sharpness = 1;  ///< Multiplies the queries.
  Config config = {};
  bool batch_invariant = false;

  float scale() const { return cache == f16 ? 1 : 0.5; }
  static double sink(std::int64_t head) { return static_cast<double>(head) - 1; }
  /// Contents depend on a request's length, and not on its place in the batch.
  static double key(const Lengths& request, std::int64_t i) { return element(request.tokens, i); }
  static double value(const Lengths& request, std::int64_t i) { return element(request.tokens + 9000, i); }
  double query(const Lengths& request, std::int64_t i) const {
    return sharpness * element(request.tokens + 18000, i);
  }
};

struct Result {
  Numbers out, lse;
};

void append_row(const Batch& batch, const Lengths& request, int query, std::int64_t head, Result& result) {
  const int own = request.tokens - request.queries + query;
  const std::int64_t kv_head = head / (heads / kv_heads);
  double total = batch.has_sinks ? std::exp(Batch::sink(head)) : 0;
  Numbers sums(size);
  for (int token = 0; token < request.tokens; ++token) {
    if ((batch.causal && token > own) || (batch.window > 0 && token <= own - batch.window)) continue;
    if (batch.hole >= 0 && token / batch.page_size == batch.hole) continue;
    const std::int64_t first = ((token * kv_heads) + kv_head) * size;
    double score = 0;
    for (int i = 0; i < size; ++i)
      score += batch.query(request, (((query * heads) + head) * size) + i) * Batch::key(request, first + i);
    const double weight = std::exp(score * batch.scale() / std::sqrt(size));
    total += weight;
    for (int i = 0; i < size; ++i) sums[i] += weight * Batch::value(request, first + i) * batch.scale();
  }
  for (const double sum : sums) result.out.push_back(total > 0 ? sum / total : 0);
  result.lse.push_back(std::log(total));
}

Result expected(Batch batch) {
  Result result;
  batch.requests.insert(batch.requests.begin(), {batch.leading, 0});
  batch.requests.push_back({batch.padding, 0});
  for (const Lengths& request : batch.requests) {
    for (std::int64_t row = 0; row < request.queries * heads; ++row)
      append_row(batch, request, static_cast<int>(row / heads), row % heads, result);
  }
  return result;
}

/// Each request has a spare page, and pages are taken from the pool's end backwards.
struct Contents {
  explicit Contents(const Batch& batch) {
    constexpr std::int64_t row = kv_heads * size;
    const std::int64_t page = std::max(batch.page_size, 1);
    const auto pages_of = [&](const Lengths& request) { return (request.tokens / page) + 2; };
    std::int64_t pages = 0;
    for (const Lengths& request : batch.requests) pages += pages_of(request);
    slots = pages * page;
    k = v = Numbers(slots * row, NAN);
    q.resize(batch.leading * heads * size, 1);
    qo_indptr[0] = batch.leading;
    for (const Lengths& request : batch.requests) {
      const auto start = static_cast<std::int64_t>(kv_indptr.back());
      const auto page_at = [&](std::int64_t i) {
        return batch.page_size > 0 ? pages - 1 - start - i : start + i;
      };
      for (std::int64_t i = 0; i < pages_of(request); ++i)
        table.push_back(i == batch.hole ? -1 : static_cast<double>(page_at(i)));
      for (std::int64_t i = 0; i < request.tokens * row; ++i) {
        const std::int64_t at = (page_at(i / row / page) * page * row) + (i % (page * row));
        k[at] = Batch::key(request, i);
        const bool is_forgotten =
            batch.window > 0 && i / row <= request.tokens - request.queries - batch.window;
        v[at] = is_forgotten ? NAN : Batch::value(request, i);
      }
      for (std::int64_t i = 0; i < request.queries * heads * size; ++i) q.push_back(batch.query(request, i));
      kv_indptr.push_back(
          static_cast<double>(start + (batch.page_size > 0 ? pages_of(request) : request.tokens)));
      qo_indptr.push_back(qo_indptr.back() + request.queries);
      lengths.push_back(request.tokens);
    }
    q.resize(q.size() + (batch.padding * heads * size), 1);
  }

  std::int64_t slots;
  Numbers q, k, v, table, lengths, kv_indptr = {0}, qo_indptr = {0};
};

enum class Phase : std::uint8_t { prefill, decode };

Result run(Phase phase, const Batch& batch) {
  const Stream stream(testing::device());
  const Contents host(batch);
  const auto vector = [&](DType dtype, const Numbers& values) {
    return Tensor::from_values(stream, dtype, {std::ssize(values)}, values);
  };
  const std::int64_t rows = std::ssize(host.q) / heads / size;
  const Tensor q = Tensor::from_values(stream, f16, {rows, heads, size}, host.q);
  const Tensor k = Tensor::from_values(stream, batch.cache, {host.slots, kv_heads, size}, host.k);
  const Tensor v = Tensor::from_values(stream, batch.cache, k.shape(), host.v);
  const Tensor qo_indptr = vector(i32, host.qo_indptr), kv_indptr = vector(i32, host.kv_indptr);
  const Tensor table = vector(i32, host.table), lengths = vector(i32, host.lengths);
  const Tensor all_sinks = vector(bf16, {-1, 0, 1, 2, 3, 4});
  const std::optional<TensorView> sinks =
      batch.has_sinks ? std::optional<TensorView>(all_sinks) : std::nullopt;
  const Tensor out = filled(stream, f16, q.shape(), NAN), lse = filled(stream, f32, {rows, heads}, NAN);
  const PagedKv cache{k, v, kv_indptr, table, lengths, batch.page_size, batch.scale()};
  const PrefillAttentionOptions options{.window = batch.window,
                                        .sinks = sinks,
                                        .lse = lse,
                                        .causal = batch.causal,
                                        .batch_invariant = batch.batch_invariant,
                                        .config = batch.config};
  const Tensor scratch(stream.device(), i8, {decode_attention_scratch_bytes(heads, size)});
  if (phase == Phase::decode) {
    decode_attention(stream, q, cache, out, scratch,
                     {.window = batch.window,
                      .sinks = sinks,
                      .lse = lse,
                      .queries = batch.requests[0].queries,
                      .batch_invariant = batch.batch_invariant,
                      .config = batch.config});
  } else if (batch.page_size > 0) {
    prefill_attention(stream, q, qo_indptr, cache, out, options);
  } else {
    prefill_attention(stream, q, qo_indptr, {k, v, kv_indptr}, out, options);
  }
  return {out.to_values(stream), lse.to_values(stream)};
}

void check_close(const Numbers& got, const Numbers& wanted, double tolerance) {
  REQUIRE(got.size() == wanted.size());
  const auto [first, second] = std::ranges::mismatch(
      got, wanted, [&](double a, double b) { return a == b || std::abs(a - b) <= tolerance; });
  if (first != got.end())
    FAIL_CHECK("element " << first - got.begin() << " is " << *first << ", not " << *second);
  SUCCEED();
}

void check(Phase phase, const Batch& batch) {
  const Result got = run(phase, batch), wanted = expected(batch);
  check_close(got.out, wanted.out, 2e-3);
  check_close(got.lse, wanted.lse, 1e-4);
}

/// With more queries than tokens, the first of them see nothing.
std::vector<Lengths> ragged() { return {{50, 50}, {0, 9}, {3, 140}, {4, 0}, {5, 2}, {23, 150}}; }
std::vector<Lengths> decoding(int queries) {
  return {{queries, 200}, {queries, 0}, {queries, 2}, {queries, 64}, {queries, 131}};
}

TEST_CASE("Prefill takes ragged requests, packed or in pages of any size", "[attention][memcheck]") {
  const int page_size = GENERATE(0, 1, 24, 64);
  CAPTURE(page_size);
  check(Phase::prefill, {.requests = ragged(), .page_size = page_size, .padding = 3});
}

TEST_CASE("Prefill gives zeros for rows before the first request", "[attention]") {
  check(Phase::prefill, {.requests = ragged(), .page_size = 0, .padding = 70, .leading = 45});
}

TEST_CASE("Attention is right where later keys outscore earlier ones by far", "[attention]") {
  const int sharpness = GENERATE(4, 16);
  const Config short_steps = {{"BLOCK_M", 64}, {"BLOCK_N", 16}, {"num_warps", 4}};
  check(Phase::prefill, {.requests = ragged(), .sharpness = sharpness, .config = short_steps});
  check(Phase::prefill, {.requests = {{30, 700}}, .page_size = 0, .sharpness = sharpness});
  check(Phase::decode, {.requests = {{1, 700}}, .sharpness = sharpness, .config = {{"PARTS", 1}}});
}

TEST_CASE("Prefill gives NaN for a row whose scores are too large to weigh", "[attention]") {
  const Stream stream(testing::device());
  const Tensor x = filled(stream, f16, {1, 1, size}, 30000), out = filled(stream, f16, x.shape(), 0);
  const Tensor edges = Tensor::from_values(stream, i32, {2}, Numbers{0, 1});
  prefill_attention(stream, x, edges, {x, x, edges}, out);
  CHECK(std::isnan(out.to_values(stream).front()));
}

TEST_CASE("Prefill need not be causal", "[attention]") {
  const int page_size = GENERATE(0, 128);
  check(Phase::prefill, {.requests = ragged(), .page_size = page_size, .causal = false});
}

TEST_CASE("Prefill takes a window, sinks and an FP8 cache", "[attention][memcheck]") {
  const int page_size = GENERATE(1, 32);
  check(Phase::prefill, {.requests = ragged(),
                         .page_size = page_size,
                         .cache = e4m3fn,
                         .window = 70,
                         .has_sinks = true,
                         .padding = 1,
                         .config = {{"BLOCK_M", 64}, {"BLOCK_N", 16}, {"num_warps", 4}}});
}

TEST_CASE("Prefill finds its requests among hundreds", "[attention]") {
  std::vector<Lengths> requests(140, {0, 0});
  requests[127] = {2, 5};
  requests[128] = {1, 3};
  requests[139] = {4, 4};
  check(Phase::prefill, {.requests = requests, .page_size = 0, .padding = 2});
}

TEST_CASE("Decode takes pages of any size, and several queries of a request", "[attention][memcheck]") {
  const auto [page_size, queries] = GENERATE(table<int, int>({{1, 3}, {24, 1}, {64, 1}, {128, 4}}));
  CAPTURE(page_size, queries);
  check(Phase::decode, {.requests = decoding(queries), .page_size = page_size, .config = {{"PARTS", 7}}});
}

TEST_CASE("Decode takes a window, sinks and an FP8 cache", "[attention][memcheck]") {
  const auto [page_size, queries] = GENERATE(table<int, int>({{1, 1}, {64, 2}}));
  check(Phase::decode, {.requests = decoding(queries),
                        .page_size = page_size,
                        .cache = e4m3fn,
                        .window = 100,
                        .has_sinks = true,
                        .config = {{"PARTS", 9}}});
}

TEST_CASE("Attention skips a page that lies outside the pool", "[attention][memcheck]") {
  const int page_size = GENERATE(1, 24, 64);
  CAPTURE(page_size);
  check(Phase::prefill, {.requests = {{2, 300}}, .page_size = page_size, .hole = 1});
  check(Phase::decode, {.requests = {{1, 300}}, .page_size = page_size, .hole = 1, .config = {{"PARTS", 7}}});
}

TEST_CASE("A batch-invariant request has the same bits among any others", "[attention]") {
  const Phase phase = GENERATE(Phase::prefill, Phase::decode);
  Batch batch{.requests = {{1, 300}}, .page_size = 64, .batch_invariant = true};
  if (phase == Phase::decode) batch.config = {{"PARTS", 5}};
  const Result alone = run(phase, batch);
  batch.requests = {{1, 100}, {1, 0}, {1, 500}, {1, 300}};
  check(phase, batch);
  const Result among = run(phase, batch);
  CHECK(Numbers(among.out.end() - std::ssize(alone.out), among.out.end()) == alone.out);
  CHECK(Numbers(among.lse.end() - heads, among.lse.end()) == alone.lse);
}

TEST_CASE("Prefill's default fits the device at models' head sizes", "[attention]") {
  const auto [keys, values] =
      GENERATE(table<int, int>({{64, 64}, {128, 128}, {192, 128}, {256, 256}, {13, 40}}));
  const std::string paged = keys % 128 == 0 ? "0" : "1";
  CHECK_THAT((KernelCase{"prefill_attention",
                         20,
                         {{"heads", "1"},
                          {"kv-heads", "1"},
                          {"key-size", std::to_string(keys)},
                          {"value-size", std::to_string(values)},
                          {"prefix", "120"},
                          {"paged", paged}}}
                  .fault()),
             Equals(""));
}

TEST_CASE("The tuner's references know every form of attention", "[attention]") {
  std::map<std::string, std::string> flags = {{"heads", "4"},       {"key-size", "32"}, {"value-size", "32"},
                                              {"length", "40"},     {"spread", "9"},    {"page-size", "16"},
                                              {"window", "30"},     {"sinks", "f32"},   {"lse", "1"},
                                              {"kv-dtype", "e5m2"}, {"k-scale", "0.7"}, {"logit-cap", "3"}};
  CHECK_THAT((KernelCase{"prefill_attention", 70, flags, {}, {{"q", {.padding = 1}}, {"out", {.offset = 1}}}}
                  .fault()),
             Equals(""));
  flags["queries"] = "2";
  CHECK_THAT((KernelCase{"decode_attention", 5, flags, {{"PARTS", 3}}}.fault()), Equals(""));
  CHECK_THAT((KernelCase{"merge_attention", 3, {{"heads", "11"}, {"value-size", "40"}}}.fault()), Equals(""));
  CHECK_THAT((KernelCase{"prefill_attention", 0}.fault()), Equals(""));
}

TEST_CASE("A merge passes over a part that saw no key", "[attention][memcheck]") {
  const Stream stream(testing::device());
  const auto column = [&](const Shape& shape, const Numbers& values) {
    return Tensor::from_values(stream, f32, shape, values);
  };
  const Tensor a = column({1, 3, 1}, {NAN, 2, NAN}), a_lse = column({1, 3}, {-HUGE_VAL, 1000, -HUGE_VAL});
  const Tensor b = column({1, 3, 1}, {5, NAN, NAN}), b_lse = column({1, 3}, {-7, HUGE_VAL, -HUGE_VAL});
  const Tensor out(stream.device(), f32, a.shape()), lse(stream.device(), f32, {1, 3});
  merge_attention(stream, {a, a_lse}, {b, b_lse}, {out, lse});
  check_close(out.to_values(stream), {5, 2, 0}, 1e-6);
  check_close(lse.to_values(stream), {-7, 1000, -HUGE_VAL}, 1e-6);
}

TEST_CASE("Attention says what is wrong with its cache", "[attention]") {
  const Stream stream(testing::device());
  const Tensor q = filled(stream, f16, {3, 1, 16}, 0), out = filled(stream, f16, {3, 1, 16}, 0);
  const Tensor k = filled(stream, f16, {20, 1, 16}, 0);
  const Tensor two = filled(stream, i32, {2}, 0), one = filled(stream, i32, {1}, 0);
  const auto prefill = [&](const PagedKv& cache, const PrefillAttentionOptions& options = {}) {
    prefill_attention(stream, q, two, cache, out, options);
  };
  CHECK_THROWS_WITH(prefill({k, k, two, one, {}, 4}), Contains("kv_lengths"));
  CHECK_THROWS_WITH(prefill({k, k, two, one, one, 8}), Contains("not a whole number of pages"));
  CHECK_THROWS_WITH(prefill({k, k, two, one, two, 4}), Contains("kv_lengths is 2"));
  CHECK_THROWS_WITH(prefill({k, k, two, one, {}, 1, 2}), Contains("for an FP8 cache"));
  CHECK_THROWS_WITH(prefill({k, k, two, one}, {.window = 5, .causal = false}), Contains("needs causal"));
  CHECK_THROWS_WITH(prefill({k, k, two, one}, {.scale = 0}), Contains("must be positive"));
  const Tensor scratch(stream.device(), i8, {decode_attention_scratch_bytes(1, 16)});
  CHECK_THROWS_WITH(decode_attention(stream, q, {k, k, two, one}, out, scratch, {.queries = 2}),
                    Contains("not 2 queries for each request"));
}

TEST_CASE("Prefill reaches slots past 2^31 elements", "[attention]") {
  const Stream stream(testing::device());
  constexpr std::int64_t slots = 17'000'000 / 128 * 128;
  const Tensor pool(stream.device(), bf16, {slots, 1, 128});
  const Tensor ones = filled(stream, bf16, {128}, 1);
  std::vector<std::byte> row(ones.size_in_bytes());
  // The rest of the pool is never touched, and so takes no memory on a host.
  pool.write(stream, std::vector<std::byte>(128 * row.size()), (slots - 128) * row.size());
  ones.read(stream, row);
  pool.write(stream, row, (slots - 1) * row.size());
  const auto integers = [&](const Numbers& values) {
    return Tensor::from_values(stream, i32, {std::ssize(values)}, values);
  };
  const Tensor q = filled(stream, bf16, {1, 1, 128}, 0), out = filled(stream, bf16, {1, 1, 128}, NAN);
  const Tensor indptr = integers({0, 1}), page = integers({(slots / 128.0) - 1}), length = integers({128});
  prefill_attention(stream, q, indptr, {pool, pool, indptr, page, length, 128}, out);
  CHECK(out.to_values(stream) == Numbers(128, 1.0 / 128));
}

}  // namespace
}  // namespace tilewright
