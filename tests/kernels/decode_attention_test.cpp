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
using testing::filled;
using testing::KernelCase;
using Flags = std::map<std::string, std::string>;

Flags sizes(int heads, int kv_heads, int key_size, int value_size, Flags more = {}) {
  more.insert({{"heads", std::to_string(heads)},
               {"kv-heads", std::to_string(kv_heads)},
               {"key-size", std::to_string(key_size)},
               {"value-size", std::to_string(value_size)}});
  return more;
}

/// Requests of just these lengths, which must add up to a multiple of their number.
std::string fault_with(Flags flags, const std::vector<double>& lengths, const Config& config) {
  const std::int64_t m = std::ssize(lengths);
  std::vector<double> starts(m + 1);
  std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
  flags["length"] = std::to_string(static_cast<std::int64_t>(starts.back()) / m);
  const auto workload = tuner::library_kernel("decode_attention").workload(flags);
  std::vector<tuner::Operand> operands = workload->operands(m);
  std::ranges::find(operands, "kv_indptr", &tuner::Operand::name)->content = starts;
  tuner::InputPool pool{Stream(testing::device())};
  return tuner::Problem(*workload, pool, m, tuner::Purpose::checking, operands)
      .check(workload->default_config(testing::device().properties(), m, config), tuner::Coverage::all_rows)
      .fault;
}

/// Two requests, with two heads of 16. Every key is the same, and each value is its slot's number.
struct SmallCase {
  static constexpr std::int64_t slots = 200;

  static Tensor numbered(const Stream& stream) {
    std::vector<double> values(slots * 16);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i >> 4);
    return Tensor::from_values(stream, f16, {slots, 1, 16}, values);
  }
  Tensor integers(const std::vector<double>& values) const {
    return Tensor::from_values(stream, i32, {std::ssize(values)}, values);
  }
  /// One element of each request's result.
  std::vector<double> means(const std::vector<double>& indptr, const std::vector<double>& indices) const {
    out.fill_bytes(stream, std::byte{0xff});
    const Tensor starts = integers(indptr);
    const Tensor pages = integers(indices);
    decode_attention(stream, q, {k, v, starts, pages}, out, scratch, {.config = Config{{"PARTS", 3}}});
    const std::vector<double> values = out.to_values(stream);
    return {values.front(), values.back()};
  }

  Stream stream{testing::device()};
  Tensor q = filled(stream, f16, {2, 2, 16}, 0);
  Tensor k = filled(stream, f16, {slots, 1, 16}, 1);
  Tensor v = numbered(stream);
  Tensor out{stream.device(), f16, {2, 2, 16}};
  Tensor scratch{stream.device(), i8, {decode_attention_scratch_bytes(2, 16)}};
};

TEST_CASE("Decode attention is right wherever the parts cut the requests", "[attention][memcheck]") {
  const Flags flags = sizes(4, 2, 32, 32);
  for (const int parts : {1, 2, 5, 40}) {
    CAPTURE(parts);
    const Config config = {{"PARTS", parts}, {"MERGE_PARTS", 4}};
    CHECK_THAT(fault_with(flags, {0, 1, 500, 0, 0, 64, 128, 3}, config), Equals(""));
  }
  CHECK_THAT(fault_with(flags, {700, 20}, {{"PARTS", 40}, {"MERGE_PARTS", 4}, {"LEAST_STEPS", 3}}),
             Equals(""));
}

TEST_CASE("Quantised decode attention gives each head of the plain result a scale", "[attention][memcheck]") {
  const auto [size, queries, merge_parts] = GENERATE(table<int, int, int>({{128, 1, 64}, {40, 2, 4}}));
  constexpr int heads = 4, slots = 300;
  const Stream stream(testing::device());
  const auto varied = [&](const Shape& shape, double step) {
    std::vector<double> values(shape.size());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(step * static_cast<double>(i * i));
    return Tensor::from_values(stream, f16, shape, values);
  };
  std::vector<double> pages(slots);
  std::iota(pages.rbegin(), pages.rend(), 0);
  // One request is finished in its part, one is merged, and one is empty.
  const Tensor starts = Tensor::from_values(stream, i32, {4}, std::vector<double>{0, 9, slots, slots});
  const Tensor table = Tensor::from_values(stream, i32, {slots}, pages);
  const Tensor q = varied({3 * queries, heads, size}, 1), k = varied({slots, 2, size}, 2),
               v = varied(k.shape(), 3);
  const Tensor plain = filled(stream, f16, q.shape(), NAN), out = filled(stream, e4m3fn, q.shape(), NAN);
  const Tensor scales = filled(stream, f32, {3 * queries, heads}, NAN);
  const Tensor scratch(stream.device(), i8, {decode_attention_scratch_bytes(heads, size)});
  const Config config = {{"PARTS", 4}, {"MERGE_PARTS", merge_parts}};
  decode_attention(stream, q, {k, v, starts, table}, plain, scratch, {.queries = queries, .config = config});
  stream.synchronize();
  decode_attention_quant(stream, q, {k, v, starts, table}, out, scales, scratch,
                         {.queries = queries, .config = config, .constant_tables = true});

  const std::vector<double> wanted = plain.to_values(stream), codes = out.to_values(stream);
  for (std::size_t head = 0; const double scale : scales.to_values(stream)) {
    CAPTURE(size, head);
    double largest = 1e-10;
    for (std::size_t i = head * size; i < (head + 1) * size; ++i) {
      largest = std::max(largest, std::abs(wanted[i]));
      REQUIRE(std::abs((codes[i] * scale) - wanted[i]) <= (0.064 * std::abs(wanted[i])) + (scale / 512));
    }
    REQUIRE(scale == Approx(largest / 448).epsilon(1e-3));
    ++head;
  }
}

TEST_CASE_METHOD(SmallCase, "Keys beside the values do not set a quantised head's scale", "[attention]") {
  std::vector<double> latent(16, 1000);
  std::fill_n(latent.begin(), 8, 7);
  const Tensor keys = Tensor::from_values(stream, f16, {1, 1, 16}, latent);
  const Tensor codes = filled(stream, e4m3fn, {2, 2, 8}, 0), scales = filled(stream, f32, {2, 2}, 0);
  const Tensor starts = integers({0, 1, 2}), pages = integers({0, 0});
  decode_attention_quant(stream, q, {keys, keys.slice(2, 0, 8), starts, pages}, codes, scales, scratch);
  CHECK_THAT(scales.to_values(stream), Catch::Approx(std::vector(4, 7.0 / 448)));
  CHECK(codes.to_values(stream) == std::vector(32, 448.0));
}

TEST_CASE("Decode attention finds its requests among hundreds", "[attention]") {
  std::vector<double> lengths(260);
  lengths[255] = 60;
  lengths[258] = 200;
  CHECK_THAT(fault_with(sizes(2, 1, 16, 16), lengths, {{"PARTS", 3}}), Equals(""));
}

TEST_CASE("Decode attention takes any group and head size", "[attention][memcheck]") {
  const Flags flags =
      GENERATE(sizes(2, 2, 64, 64, {{"dtype", "f16"}, {"logit-cap", "2"}}),
               sizes(20, 1, 13, 13, {{"index-dtype", "i64"}}), sizes(6, 2, 80, 40, {{"mla", "1"}}));
  CAPTURE(flags);
  CHECK_THAT(fault_with(flags, {5, 145}, {{"PARTS", 3}}), Equals(""));
}

TEST_CASE("Decode attention takes any tile", "[attention]") {
  const auto [block_h, block_n, warps] = GENERATE(table<int, int, int>({{3, 24, 1}, {64, 128, 4}}));
  const Config config = {
      {"BLOCK_H", block_h}, {"BLOCK_N", block_n}, {"num_warps", warps}, {"PARTS", 3}, {"MERGE_PARTS", 3}};
  CHECK_THAT(fault_with(sizes(8, 1, 48, 32, {{"mla", "1"}}), {5, 295}, config), Equals(""));
}

TEST_CASE("MLA's default config fits the device", "[attention][memcheck]") {
  const auto [heads, requests] = GENERATE(table<int, int>({{16, 2}, {64, 10}}));
  std::vector<double> lengths = {5, 135};
  lengths.resize(requests);
  CHECK_THAT(fault_with(sizes(heads, 1, 576, 512, {{"mla", "1"}}), lengths, {{"PARTS", 2}}), Equals(""));
}

TEST_CASE("Decode attention takes strided and unaligned operands", "[attention][memcheck]") {
  const KernelCase strided{"decode_attention",
                           2,
                           sizes(4, 2, 32, 32, {{"length", "70"}}),
                           {{"PARTS", 3}},
                           {{"q", {.column_major = true}},
                            {"k", {.padding = 2, .offset = 2}},
                            {"v", {.padding = 1}},
                            {"kv_indices", {.column_major = true, .padding = 1}},
                            {"out", {.padding = 3, .offset = 1}}}};
  CHECK_THAT(strided.fault(), Equals(""));
}

TEST_CASE("Decode attention takes no requests, and no tokens", "[attention][memcheck]") {
  CHECK_THAT((KernelCase{"decode_attention", 0}.fault()), Equals(""));
  CHECK(SmallCase().means({0, 0, 0}, {}) == std::vector{0.0, 0.0});
}

TEST_CASE("Wild page tables cause no stray access", "[attention][memcheck]") {
  const SmallCase small;
  // A slot outside the pool is skipped, and a request ends where kv_indices does.
  CHECK(small.means({1, 3, 2e9}, {99, 10, -5, 2e9, 8, 200, 16}) == std::vector{10.0, 12.0});
  CHECK(small.means({-2e9, 2, 2}, {3, 5}) == std::vector{4.0, 0.0});
  CHECK(small.means({190, 0, 150}, std::vector(200, 1.0)) == std::vector{0.0, 1.0});
}

TEST_CASE("Padding slots take no weight, even where they fill whole steps and parts",
          "[attention][memcheck]") {
  const SmallCase small;
  std::vector<double> slots(64, -1);
  std::fill_n(slots.begin(), 4, 1);
  CHECK(small.means({0, 64, 64}, slots) == std::vector{1.0, 0.0});
  slots.assign(1500, -1);
  slots[700] = 8;
  slots[701] = 16;
  CHECK(small.means({0, 1000, 1500}, slots) == std::vector{12.0, 0.0});
}

TEST_CASE("A request depends only on its own two entries of kv_indptr", "[attention][memcheck]") {
  using Numbers = std::vector<double>;
  const auto [indptr, means] =
      GENERATE(table<Numbers, Numbers>({{{0, 2000, 4000, 0, 0}, {49.5, 149.5, 0, 0}},
                                        {{2000, 4000, 0, 4000, 3000, 3200}, {149.5, 0, 99.5, 0, 154.5}}}));
  const SmallCase s;
  const std::int64_t batch = std::ssize(means);
  Numbers slots(4000);
  for (int i = 0; i < 4000; ++i) slots[i] = std::floor(i / 20.0);
  const Tensor q = filled(s.stream, f16, {batch, 2, 16}, 0), starts = s.integers(indptr),
               pages = s.integers(slots);
  for (const int parts : {1, 3, 20}) {
    const Tensor out = filled(s.stream, f16, q.shape(), NAN);
    s.scratch.fill_bytes(s.stream, std::byte{1});
    decode_attention(s.stream, q, {s.k, s.v, starts, pages}, out, s.scratch,
                     {.config = Config{{"PARTS", parts}}});
    Numbers expected;
    for (const double mean : means) expected.insert(expected.end(), 32, mean);
    CAPTURE(indptr, parts);
    CHECK(out.to_values(s.stream) == expected);
  }
}

TEST_CASE("Decode attention gives the same bits on every run", "[attention]") {
  const Stream stream(testing::device());
  const auto workload = tuner::library_kernel("decode_attention").workload(sizes(4, 2, 32, 32));
  tuner::InputPool pool(stream);
  const tuner::Problem problem(*workload, pool, 1, tuner::Purpose::checking);
  const Config config =
      workload->default_config(stream.device().properties(), 1, {{"PARTS", 5}, {"MERGE_PARTS", 4}});
  const Tensor out(stream.device(), bf16, {4, 32});
  std::vector<std::vector<double>> results;
  const auto run = [&](std::span<const TensorView> given) {
    workload->bind(config, 1, given).launch(stream);
    std::vector<TensorView> views(given.begin(), given.end());
    views[views.size() - 2] = out;
    workload->bind(config, 1, views).launch(stream);
    results.push_back(out.to_values(stream));
  };
  for (int i = 0; i < 3; ++i) CHECK(problem.check(run, tuner::Coverage::all_rows).passed());
  CHECK(std::ranges::count(results, results.front()) == 3);
}

TEST_CASE("Decode attention says what is wrong with its operands", "[attention]") {
  const SmallCase s;
  const Tensor indptr = s.integers({0, 0, 0});
  const PagedKv cache{s.k, s.v, indptr, indptr};
  const auto refusal = [&](const TensorView& q, const PagedKv& given, const TensorView& out,
                           const DecodeAttentionOptions& options = {}) -> std::string {
    try {
      decode_attention(s.stream, q, given, out, s.scratch, options);
    } catch (const InputError& error) {
      return error.what();
    }
    return "";
  };
  const auto like = [](const Shape& shape, DType dtype = f16) {
    return TensorView::placeholder(dtype, shape);
  };
  CHECK_THAT(refusal(like({2, 2, 16}, f32), cache, s.out), Contains("must be bf16 or f16"));
  CHECK_THAT(refusal(like({2, 2, 16}, bf16), cache, like({2, 2, 16}, bf16)),
             Contains("k is f16, but must be bf16"));
  CHECK_THAT(refusal(like({2, 32}), cache, s.out), Contains("[M, heads, key_size]"));
  CHECK_THAT(refusal(like({2, 2, 8}), cache, s.out), Contains("k is 200x1x16"));
  CHECK_THAT(refusal(s.q, cache, like({2, 2, 8})), Contains("= 2x2x16"));
  CHECK_THAT(refusal(s.q, {like({9, 3, 16}), like({9, 3, 16}), indptr, indptr}, s.out),
             Contains("not a multiple"));
  CHECK_THAT(refusal(s.q, {s.k, s.v, like({2}, i32), indptr}, s.out), Contains("[M / queries + 1] = 3"));
  CHECK_THAT(refusal(s.q, {s.k, s.v, indptr, like({1 << 30}, i32)}, s.out), Contains("tokens is 1073741824"));
  CHECK_THAT(refusal(like({2, 4, 16}), cache, like({2, 4, 16})), Contains("decode_attention_scratch_bytes"));
  CHECK_THAT(refusal(s.q, cache, {s.out.device(), s.out.data(), f16, {2, 2, 16}, {16, 16, 1}}),
             Contains("overlap"));
  CHECK_THAT(refusal(s.q, cache, s.q), Contains("overlap"));
  CHECK_THAT(refusal(s.q, cache, s.out, {.scale = NAN}), Contains("scale is nan"));
  CHECK_THAT(refusal(s.q, cache, s.out, {.logit_cap = -1}), Contains("logit_cap is -1"));
  CHECK_THROWS_WITH(decode_attention_scratch_bytes(5000, 128), Contains("from 1 to 1024"));
}

TEST_CASE("Decode attention is right at models' sizes", "[attention][gpu]") {
  const Flags flags =
      GENERATE(sizes(16, 16, 64, 64), sizes(64, 1, 13, 13), sizes(128, 1, 80, 80), sizes(128, 2, 512, 512),
               sizes(32, 8, 128, 128, {{"logit-cap", "30"}}), sizes(16, 1, 576, 512, {{"mla", "1"}}),
               sizes(128, 1, 576, 512, {{"mla", "1"}}));
  CAPTURE(flags);
  std::vector<double> lengths = {5, 100, 0, 128, 500, 5267};
  lengths.resize(GENERATE(6, 10));  // Small batches may have another tile.
  CHECK_THAT(fault_with(flags, lengths, {}), Equals(""));
}

TEST_CASE("Decode attention reaches slots past 2^31 elements", "[attention]") {
  const Stream stream(testing::device());
  constexpr std::int64_t slots = 3'800'000;
  const Tensor pool(stream.device(), bf16, {slots, 1, 576});
  const Tensor ones = filled(stream, bf16, {576}, 1);
  std::vector<std::byte> row(ones.size_in_bytes());
  // The rest of the pool is never touched, and so takes no memory on a host.
  pool.write(stream, std::vector<std::byte>(256 * row.size()), (slots - 256) * row.size());
  ones.read(stream, row);
  pool.write(stream, row, (slots - 1) * row.size());
  std::vector<double> last_slots(256);
  std::iota(last_slots.begin(), last_slots.end(), slots - 256);
  const Tensor indices = Tensor::from_values(stream, i32, {256}, last_slots);
  const Tensor indptr = Tensor::from_values(stream, i32, {2}, std::vector{0.0, 256.0});
  const Tensor q = filled(stream, bf16, {1, 16, 576}, 0);
  const Tensor out(stream.device(), bf16, {1, 16, 512});
  const Tensor scratch(stream.device(), i8, {decode_attention_scratch_bytes(16, 512)});
  decode_attention(stream, q, {pool, pool.slice(2, 0, 512), indptr, indices}, out, scratch);
  CHECK(out.to_values(stream) == std::vector(out.shape().size(), 1.0 / 256));
}

}  // namespace
}  // namespace tilewright
