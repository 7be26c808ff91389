#include "tilewright/grouped_gemm.h"

#include <catch2/catch.hpp>

#include "tests/kernels/lora_case.h"
#include "tests/support/kernel_case.h"

namespace tilewright {
namespace {

using Catch::Contains;
using testing::Choices;
using testing::Numbers;
using testing::TestAdapter;

/// Addresses are below 2^53, so a double holds them.
double address_of(const TensorView& tensor) {
  return static_cast<double>(reinterpret_cast<std::uintptr_t>(tensor.data()));
}

struct Size {
  std::int64_t m, n, k;
  std::int64_t margin = 0;  ///< Columns of NaN to the left of each matrix.
};

Numbers with_margin(const Numbers& numbers, std::int64_t margin, bool transposed = false) {
  Numbers wider = transposed ? Numbers{numbers.columns, numbers.rows + margin}
                             : Numbers{numbers.rows, numbers.columns + margin};
  for (std::int64_t i = 0; i < std::ssize(numbers.values); ++i) {
    const auto [row, column] = std::div(i, numbers.columns);
    (transposed ? wider.at(column, row + margin) : wider.at(row, column + margin)) = numbers.values[i];
  }
  return wider;
}

void check_grouped_gemm(DType dtype, const std::vector<Size>& all, const GroupedGemmOptions& options) {
  const Stream stream(testing::device());
  Choices choices(3);
  std::vector<Tensor> matrices;
  std::vector<Numbers> expected;
  Numbers sizes{std::ssize(all), 3, {}};
  Numbers addresses = sizes;
  Numbers leading_dimensions = sizes;
  for (const auto& [m, n, k, margin] : all) {
    const Numbers a = Numbers::random(choices, m, k);
    const Numbers b = Numbers::random(choices, n, k);
    Numbers c{m, n};
    for (const Numbers& stored :
         {with_margin(a, margin), with_margin(b, margin, options.b_is_k_by_n), with_margin(c, margin)}) {
      addresses.values.push_back(address_of(matrices.emplace_back(stored.on(stream, dtype))) +
                                 2 * static_cast<double>(margin));
      leading_dimensions.values.push_back(static_cast<double>(stored.columns));
    }
    for (const std::int64_t size : {m, n, k}) sizes.values.push_back(static_cast<double>(size));
    for (std::int64_t i = 0; i < m * n; ++i)
      c.values[i] = testing::rounded(dtype, a.dot(i / n, 0, k, b, i % n));
    expected.push_back(with_margin(c, margin));
  }
  const std::array tables = {sizes.on(stream, i32), addresses.on(stream, i64),
                             leading_dimensions.on(stream, i64)};
  grouped_gemm(stream, {dtype, tables[0], tables[1], tables[2]}, options);
  for (std::size_t problem = 0; problem < all.size(); ++problem) {
    CAPTURE(problem);
    expected[problem].require_in(stream, matrices[3 * problem + 2]);
  }
}

TEST_CASE("Groups may be short or empty", "[grouped_gemm][memcheck]") {
  std::vector<Size> sizes;
  for (const int m : {0, 1, 8, 63, 0, 129}) sizes.push_back({m, 256, 256});
  check_grouped_gemm(bf16, sizes, {64, 256, 256});
  check_grouped_gemm(bf16, {}, {64, 256, 256});

  const Stream stream(testing::device());
  const Numbers untouched{4, 256};
  const Tensor memory = untouched.on(stream, bf16);
  const Tensor empty =
      testing::matrix_of(stream, i32, 6, 3, [](auto, auto column) { return column == 0 ? 0 : 256; });
  const Tensor addresses = testing::filled(stream, i64, {6, 3}, address_of(memory));
  const Tensor leading_dimensions = testing::filled(stream, i64, {6, 3}, 256);
  grouped_gemm(stream, {bf16, empty, addresses, leading_dimensions}, {64, 256, 256});
  untouched.require_in(stream, memory);
}

TEST_CASE("Problems of one launch may differ in every size and in alignment", "[grouped_gemm][memcheck]") {
  const auto [dtype, options] = GENERATE(table<DType, GroupedGemmOptions>({
      {f16, {16, 64, 16}},
      {bf16, {64, 64, 64, true}},
      {bf16, {16, 16, 4096}},
      {f16, {64, 64, 64, false, Config{{"SPLIT_K", 3}, {"BLOCK_SIZE_K", 32}}}},
  }));
  CAPTURE(options.typical_m, options.typical_k, options.b_is_k_by_n);
  check_grouped_gemm(
      dtype, {{70, 72, 136, 8}, {5, 33, 7}, {3, 40, 0}, {9, 0, 8}, {17, 16, 24, 1}, {2, 13, 200}, {1, 8, 8}},
      options);
}

TEST_CASE("There may be more problems than one launch takes", "[grouped_gemm]") {
  std::vector<Size> sizes(1030, {0, 8, 8});
  for (const int problem : {0, 700, 1023, 1024, 1029}) sizes[problem].m = 3;
  check_grouped_gemm(f16, sizes, {16, 64, 16});
}

TEST_CASE("The grouped GEMM's workload passes its reference", "[grouped_gemm]") {
  CHECK_THAT((testing::KernelCase{"grouped_gemm", 19, {{"G", "4"}}}.fault()), Catch::Equals(""));
}

TEST_CASE("Wrong problem tables are named", "[grouped_gemm]") {
  const Stream stream(testing::device());
  const TensorView narrow = TensorView::placeholder(i32, {4, 3});
  const TensorView wide = TensorView::placeholder(i64, {4, 3});
  CHECK_THROWS_WITH(grouped_gemm(stream, {f32, narrow, wide, wide}), Contains("bf16 or f16"));
  CHECK_THROWS_WITH(grouped_gemm(stream, {f16, narrow, narrow, wide}), Contains("addresses is i32"));
  CHECK_THROWS_WITH(grouped_gemm(stream, {f16, narrow, wide, wide.slice(0, 0, 3)}),
                    Contains("leading_dimensions is 3x3"));
  CHECK_THROWS_WITH(grouped_gemm(stream, {f16, narrow, wide, wide}, {.typical_m = -1}), Contains("M is -1"));
}

/// Two modules with weights for four slots. Each matrix is the second of two, so the weight index must be 1.
class Modules {
 public:
  explicit Modules(std::int64_t tokens)
      : x_(Numbers::random(choices_, tokens, k)),
        x(x_.on(stream, bf16)),
        workspace(stream.device(), i8,
                  {static_cast<std::int64_t>(lora_grouped_gemm_workspace_bytes({tokens, k, 2, 16, 600}))}) {
    for (int module = 0; module < 2; ++module) {
      outs.emplace_back(out_tensors_.emplace_back(stream.device(), bf16, Shape{tokens, widths[module]}));
      for (const int rank : module == 0 ? std::array{16, 5, 0, 8} : std::array{8, 0, 12, 8}) {
        TestAdapter& adapter =
            adapters_[module].emplace_back(TestAdapter::random(choices_, rank, k, {0, widths[module]}));
        adapter.scaling = 1;
        weights[module].push_back({rank, second_of_two(adapter.a), second_of_two(adapter.b)});
      }
    }
  }

  LoraGemmRequest request(LoraRequestType type, std::int64_t length, int slot) const {
    return {type, length, {weights[0][slot], weights[1][slot]}};
  }

  /// Rows past the requests get zeros.
  void check(const std::vector<LoraRequest>& requests, const std::function<void()>& run) const {
    for (const Tensor& out : out_tensors_) out.fill_bytes(stream, std::byte{0xff});
    run();
    for (int module = 0; module < 2; ++module) {
      Numbers low_rank{x_.rows, 16};
      Numbers out{x_.rows, widths[module], std::vector(x_.rows * widths[module], 0.0)};
      std::int64_t row = 0;
      for (const auto& [slot, tokens] : requests) {
        for (const std::int64_t end = row + tokens; row < end; ++row) {
          if (slot == no_lora_slot) continue;
          adapters_[module][slot].shrink(bf16, x_, row, low_rank);
          adapters_[module][slot].expand(bf16, low_rank, row, {0, out.columns}, out);
        }
      }
      CAPTURE(module);
      out.require_in(stream, out_tensors_[module]);
    }
  }

  static constexpr std::int64_t k = 1032;
  static constexpr std::array<std::int64_t, 2> widths = {72, 35};
  static constexpr LoraGroupedGemmOptions options{.max_rank = 16, .weight_index = 1};
  Stream stream{testing::device()};

 private:
  const void* second_of_two(const Numbers& matrix) {
    Numbers both{2 * matrix.rows, matrix.columns};
    std::ranges::copy(matrix.values, both.values.begin() + std::ssize(matrix.values));
    return storage_.emplace_back(both.on(stream, bf16)).data();
  }

  Choices choices_{4};
  Numbers x_;
  std::array<std::vector<TestAdapter>, 2> adapters_;
  std::vector<Tensor> storage_, out_tensors_;

 public:
  Tensor x, workspace;
  std::vector<TensorView> outs;
  std::array<std::vector<LoraWeights>, 2> weights;
};

TEST_CASE("The LoRA grouped GEMM takes packed and padded requests", "[grouped_gemm][memcheck]") {
  using enum LoraRequestType;
  Modules m(23);
  LoraGroupedGemmOptions options = Modules::options;
  std::vector requests = {m.request(context, 17, 0),   m.request(context, 3, 1),
                          m.request(context, 0, 0),    m.request(generation, 9, 2),
                          m.request(generation, 9, 3), m.request(generation, 9, 3)};
  auto run = [&] { lora_grouped_gemm(m.stream, m.x, requests, m.outs, m.workspace, options); };
  m.check({{0, 17}, {1, 3}, {2, 1}, {3, 2}}, run);

  options.padded_length = 11;
  options.batch_invariant = true;
  requests = {m.request(context, 2, 3), m.request(context, 11, 1), m.request(generation, 0, 0)};
  m.check({{3, 11}, {1, 11}, {0, 1}}, [&] {
    run();
    requests[1].modules[1].rank = 17;
    CHECK_THROWS_WITH(run(), Contains("request 1 has rank 17"));
    requests[1].modules[1] = {4, nullptr, nullptr};
    CHECK_THROWS_WITH(run(), Contains("null or odd"));
    requests[1].modules.pop_back();
    CHECK_THROWS_WITH(run(), Contains("weights for 1 modules"));
    requests[1] = m.request(context, 12, 0);
    CHECK_THROWS_WITH(run(), Contains("length 12"));
    requests[1] = m.request(generation, 0, 0);
    CHECK_THROWS_WITH(run(), Contains("13 tokens, but x has 23 rows"));
    requests[1] = m.request(context, 1, 0);
    CHECK_THROWS_WITH(
        lora_grouped_gemm(m.stream, m.x, requests, m.outs, m.workspace.slice(0, 0, 999), options),
        Contains("workspace is 999"));
    const auto write_to = [&](const TensorView& second) {
      lora_grouped_gemm(m.stream, m.x, requests, std::array{m.outs[0], second}, m.workspace, options);
    };
    CHECK_THROWS_WITH(write_to(m.outs[0]), Contains("an output overlaps another"));
    CHECK_THROWS_WITH(write_to({m.x.device(), m.workspace.data(), m.x.dtype(), m.outs[1].shape()}),
                      Contains("an output overlaps the workspace"));
  });
}

TEST_CASE("One graph of the LoRA grouped GEMM serves changing batches", "[grouped_gemm][memcheck]") {
  Modules m(23);
  const Tensor ranks = testing::matrix_of(
      m.stream, i32, 2, 4, [&](auto module, auto slot) { return m.weights[module][slot].rank; });
  std::vector<double> pointers;
  for (const auto& module : m.weights) {
    for (const auto& [rank, a, b] : module) {
      for (const void* pointer : {a, b})
        pointers.push_back(static_cast<double>(reinterpret_cast<std::uintptr_t>(pointer)));
    }
  }
  const Tensor addresses = Tensor::from_values(m.stream, i64, {2, 4, 2}, pointers);
  // With the second, the tables take several programs to fill and two launches to run.
  const int max_segments = GENERATE(0, 600);
  LoraBatch batch(m.stream, {.max_tokens = 23, .slots = 4, .max_rank = 16, .max_segments = max_segments});
  CHECK_THROWS_WITH(lora_grouped_gemm(m.stream, m.x, batch.view(), {ranks, addresses}, m.outs, m.workspace,
                                      {.max_rank = 8}),
                    Contains("the batch allows rank 16"));
  const Graph graph = Graph::capture(m.stream, [&] {
    lora_grouped_gemm(m.stream, m.x, batch.view(), {ranks, addresses}, m.outs, m.workspace, Modules::options);
  });
  for (const std::vector<LoraRequest>& requests : std::vector<std::vector<LoraRequest>>{
           {{3, 1}, {0, 9}, {1, 2}, {no_lora_slot, 1}, {2, 1}, {0, 9}}, {{1, 3}, {3, 2}}, {}}) {
    batch.update(m.stream, requests, std::vector<LoraSlot>(4));
    m.check(requests, [&] { graph.replay(m.stream); });
  }
}

}  // namespace
}  // namespace tilewright
