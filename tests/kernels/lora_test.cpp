#include "tilewright/lora.h"

#include <fmt/format.h>

#include <catch2/catch.hpp>
#include <numeric>

#include "kernels/lora/segments.h"
#include "runtime/config/file.h"
#include "tests/kernels/lora_case.h"
#include "tests/support/config_directory.h"
#include "tests/support/kernel_case.h"
#include "tilewright/error.h"
#include "tilewright/lora_pool.h"
#include "tuner/search/save.h"

namespace tilewright {
namespace {

using Catch::Contains;
using testing::Choices;
using testing::KernelCase;
using testing::Numbers;
using testing::TestAdapter;

/// One layer's weights in slots, with NaN wherever an adapter's rank leaves room.
class Layer {
 public:
  Layer(DType dtype, std::int64_t k, std::vector<std::int64_t> offsets, const std::vector<int>& ranks,
        int max_rank)
      : dtype_(dtype),
        k_(k),
        offsets_(std::move(offsets)),
        narrow_(std::int64_t{slices()} * max_rank),
        a_(stream.device(), dtype, {std::ssize(ranks), narrow_, k}),
        b_(stream.device(), dtype, {std::ssize(ranks), offsets_.back(), max_rank}) {
    Numbers a{std::ssize(ranks) * narrow_, k};
    Numbers b{std::ssize(ranks) * offsets_.back(), max_rank};
    for (const int rank : ranks) {
      const std::int64_t slot = std::ssize(slots);
      const TestAdapter& adapter = adapters_.emplace_back(TestAdapter::random(choices_, rank, k, offsets_));
      slots.push_back({rank, adapter.scaling});
      std::ranges::copy(adapter.a.values, a.values.begin() + slot * narrow_ * k);
      for (std::int64_t i = 0; i < std::ssize(adapter.b.values); ++i) {
        b.at(slot * offsets_.back() + i / rank, i % rank) = adapter.b.values[i];
      }
    }
    a.write_to(stream, a_);
    b.write_to(stream, b_);
  }

  struct Tensors {
    Tensor x, low_rank, out;
  };

  Tensors tensors(std::int64_t tokens) const {
    auto rows_of = [&](std::int64_t columns) { return Tensor(stream.device(), dtype_, {tokens, columns}); };
    return {rows_of(k_), rows_of(narrow_), rows_of(offsets_.back())};
  }

  void launch(const Tensors& t, const LoraBatchView& batch, const LoraOptions& shrinking = {},
              const LoraOptions& expanding = {}) const {
    lora_shrink(stream, t.x, a_, batch, slices(), t.low_rank, shrinking);
    lora_expand(stream, t.low_rank, b_, batch, offsets_, t.out, expanding);
  }

  /// Gives the tensors new content, calls `run`, and compares all of both outputs.
  void check(const Tensors& t, const std::vector<LoraRequest>& requests, const std::function<void()>& run) {
    const Numbers x = Numbers::random(choices_, t.x.shape()[0], k_);
    Numbers low_rank{x.rows, narrow_};
    Numbers out = Numbers::random(choices_, x.rows, offsets_.back());
    x.write_to(stream, t.x);
    low_rank.write_to(stream, t.low_rank);
    out.write_to(stream, t.out);
    run();
    std::int64_t row = 0;
    for (const auto& [slot, tokens] : requests) {
      for (const std::int64_t end = row + tokens; row < end; ++row) {
        if (slot == no_lora_slot) continue;
        adapters_[slot].shrink(dtype_, x, row, low_rank);
        adapters_[slot].expand(dtype_, low_rank, row, offsets_, out);
      }
    }
    low_rank.require_in(stream, t.low_rank);
    out.require_in(stream, t.out);
  }

  void check(const std::vector<LoraRequest>& requests, int chunk_size = 0, const LoraOptions& shrinking = {},
             const LoraOptions& expanding = {}) {
    std::int64_t tokens = 0;
    for (const LoraRequest& request : requests) tokens += request.tokens;
    LoraBatch batch(stream,
                    {tokens, static_cast<int>(slots.size()), static_cast<int>(b_.shape()[2]), chunk_size});
    batch.update(stream, requests, slots);
    const Tensors t = tensors(tokens);
    check(t, requests, [&] { launch(t, batch.view(), shrinking, expanding); });
  }

  Stream stream{testing::device()};
  std::vector<LoraSlot> slots;

 private:
  int slices() const { return static_cast<int>(offsets_.size()) - 1; }

  Choices choices_{1};
  DType dtype_;
  std::int64_t k_;
  std::vector<std::int64_t> offsets_;
  std::int64_t narrow_;
  Tensor a_, b_;
  std::vector<TestAdapter> adapters_;
};

bool is_simulated() { return testing::device() != Device::cpu() && !testing::is_real_gpu(testing::device()); }

Tensor integers(const Stream& stream, const std::vector<double>& values) {
  return Tensor::from_values(stream, i32, {std::ssize(values)}, values);
}

TEST_CASE("Tokens are sorted stably by slot and cut into chunks", "[lora]") {
  const std::vector<LoraRequest> requests = {{2, 3}, {no_lora_slot, 1}, {0, 1}, {2, 2}, {1, 0}};
  const LoraSegments segments = kernels::segments_of(requests, 3, 2);
  CHECK(segments.permutation == std::vector{4, 0, 1, 2, 5, 6, 3});
  CHECK(segments.seg_indptr == std::vector{0, 1, 3, 5, 6});
  CHECK(segments.weight_indices == std::vector{0, 2, 2, 2});
}

TEST_CASE("Mixed ranks use only their own storage, and rank 0 changes nothing", "[lora][memcheck]") {
  Layer layer(GENERATE(bf16, f16), 136, {0, 128, 168, 208}, {0, 4, 12, 64}, 64);
  layer.check({{0, 3}, {1, 1}, {2, 17}, {3, 2}});
}

TEST_CASE("A batch with no segment count uses every segment", "[lora][memcheck]") {
  Layer layer(bf16, 136, {0, 128}, {4, 16}, 16);
  const std::vector<LoraRequest> requests = {{0, 3}, {1, 17}};
  LoraBatch batch(layer.stream, {.max_tokens = 20, .slots = 2, .max_rank = 16, .max_segments = 3});
  batch.update(layer.stream, requests, layer.slots);
  LoraBatchView view = batch.view();
  view.segment_count = TensorView(layer.stream.device(), nullptr, i32, {0});
  const Layer::Tensors tensors = layer.tensors(20);
  layer.check(tensors, requests, [&] { layer.launch(tensors, view); });
}

TEST_CASE("LoRA takes odd ranks, odd widths and the greatest rank", "[lora][memcheck]") {
  Layer(bf16, 37, {0, 33, 33, 70}, {7, 1, 5}, 7).check({{2, 5}, {no_lora_slot, 2}, {0, 20}, {1, 1}, {2, 1}});
  Layer(f16, 64, {0, 40, 72}, {256, 255, 3}, 256).check({{1, 2}, {0, 3}, {2, 1}});
}

TEST_CASE("A LoRA tile need not be the size of a chunk", "[lora][memcheck]") {
  const auto [chunk_size, block_m, block_n, warps, spread] = GENERATE(table<int, int, int, int, int>(
      {{128, 64, 64, 4, 3}, {128, 128, 32, 8, 2}, {48, 32, 64, 2, 1}, {5, 16, 24, 4, 8}}));
  CAPTURE(chunk_size, block_m, block_n, warps, spread);
  Config shrinking = {{"BLOCK_M", block_m}, {"BLOCK_N", block_n}, {"BLOCK_K", 32}, {"num_warps", warps}};
  Config expanding = shrinking;
  shrinking.set("SPLIT_K", spread);
  expanding.set("COLUMN_STEPS", spread);
  Layer(bf16, 200, {0, 200, 264}, {24, 10, 16}, 24)
      .check({{0, 70}, {1, 9}, {0, 71}, {2, 1}}, chunk_size, {shrinking}, {expanding});
}

TEST_CASE("One graph serves batches with other numbers of segments", "[lora]") {
  Layer layer(bf16, 256, {0, 256}, {16, 16, 16, 16}, 16);
  LoraBatch batch(layer.stream, {.max_tokens = 8, .slots = 4, .max_rank = 16});
  batch.update(layer.stream, std::vector<LoraRequest>{{0, 8}}, layer.slots);
  const Layer::Tensors t = layer.tensors(8);
  const Graph graph = Graph::capture(layer.stream, [&] { layer.launch(t, batch.view()); });
  for (const std::vector<LoraRequest>& requests : std::vector<std::vector<LoraRequest>>{
           {{3, 2}, {1, 2}, {0, 2}, {2, 2}}, {{1, 3}, {2, 4}, {1, 1}}, {{2, 3}}, {}}) {
    batch.update(layer.stream, requests, layer.slots);
    layer.check(t, requests, [&] { graph.replay(layer.stream); });
    layer.check(t, requests, [&] { layer.launch(t, batch.view()); });
  }
}

TEST_CASE("Segments past the count, and indices out of range on the device, are passed over",
          "[lora][memcheck]") {
  Layer layer(bf16, 256, {0, 256}, {16, 16, 16, 16}, 16);
  const Stream& stream = layer.stream;
  const Tensor permutation = integers(stream, {2, 99, -7, 0, 3, 1});
  const Tensor edges = integers(stream, {0, 0, 4, 5, 6});
  const Tensor slots = integers(stream, {0, 1, 77, 2});
  const Tensor count = integers(stream, {3});
  const Tensor ranks = integers(stream, {16, 900, 16, 16});
  const Tensor scalings = testing::filled(stream, f32, {4}, layer.slots[1].scaling);
  const Layer::Tensors t = layer.tensors(4);
  layer.check(t, {{1, 1}, {no_lora_slot, 1}, {1, 1}},
              [&] { layer.launch(t, {permutation, edges, slots, count, ranks, scalings}); });
}

TEST_CASE("There may be more segments than a grid's later axes hold", "[lora]") {
  constexpr int segments = 66'000;
  Layer layer(bf16, 16, {0, 16}, {8, 3}, 8);
  // A simulated program costs too much for them all to have work.
  const int tokens = is_simulated() ? 4 : segments;
  LoraSegments info{std::vector<int>(tokens), std::vector<int>(segments + 1), std::vector<int>(segments)};
  std::iota(info.permutation.begin(), info.permutation.end(), 0);
  std::iota(info.seg_indptr.end() - tokens, info.seg_indptr.end(), 1);
  std::vector<LoraRequest> requests;
  for (int token = 0; token < tokens; ++token) {
    requests.push_back({token % 2});
    info.weight_indices[segments - tokens + token] = token % 2;
  }
  LoraBatch batch(layer.stream, {tokens, 2, 8, 16, segments});
  batch.update(layer.stream, info, layer.slots);
  const Layer::Tensors t = layer.tensors(tokens);
  layer.check(t, requests, [&] { layer.launch(t, batch.view()); });
}

TEST_CASE("LoRA reaches rows past 2^31 elements", "[lora][gpu]") {
  const Stream stream(testing::device());
  constexpr std::int64_t width = 4096;
  constexpr std::int64_t tokens = (std::int64_t{1} << 19) + 3;
  const Tensor rows(stream.device(), bf16, {tokens, width});
  rows.fill_bytes(stream, std::byte{0});
  const Tensor ones = testing::filled(stream, bf16, {width}, 1);
  std::vector<std::byte> row(ones.size_in_bytes());
  ones.read(stream, row);
  rows.write(stream, row, (tokens - 1) * row.size());
  LoraBatch batch(stream, {tokens, 1, 8});
  batch.update(stream, std::vector<LoraRequest>{{0, tokens}}, std::vector<LoraSlot>{{8, 0x1p-15F}});
  const Tensor low_rank(stream.device(), bf16, {tokens, 8});
  const Tensor a = testing::filled(stream, bf16, {1, 8, width}, 1);
  const Tensor b = testing::filled(stream, bf16, {1, width, 8}, 1);
  lora_shrink(stream, rows, a, batch.view(), 1, low_rank);
  lora_expand(stream, low_rank, b, batch.view(), {0, width}, rows);
  for (const auto& [token, expected] : {std::pair{tokens - 1, 2.0}, {tokens - 2, 0.0}, {2, 0.0}}) {
    rows.read(stream, row, token * row.size());
    ones.write(stream, row);
    CHECK(ones.to_values(stream) == std::vector(width, expected));
  }
}

TEST_CASE("Shrink gives the same bits on every run", "[lora]") {
  const auto workload = tuner::library_kernel("lora_shrink").workload({{"K", "4096"}, {"R", "32"}});
  const Stream stream(testing::device());
  tuner::InputPool pool(stream);
  const tuner::Problem problem(*workload, pool, 1, tuner::Purpose::checking);
  const Tensor out(stream.device(), bf16, {1, 32});
  auto run = [&](std::span<const TensorView> given) {
    std::vector<TensorView> views(given.begin(), given.end());
    const Config config = workload->default_config(stream.device().properties(), 1, {{"SPLIT_K", 8}});
    workload->bind(config, 1, views).launch(stream);
    views.back() = out;
    std::vector<double> first;
    for (int i = 0; i < (is_simulated() ? 3 : 100); ++i) {
      out.fill_bytes(stream, std::byte{0xff});
      workload->bind(config, 1, views).launch(stream);
      if (i == 0) first = out.to_values(stream);
      REQUIRE(out.to_values(stream) == first);
    }
  };
  CHECK(problem.check(run, tuner::Coverage::all_rows).fault.empty());
}

TEST_CASE("With batch_invariant a row's bits do not depend on the batch", "[lora]") {
  const Stream stream(testing::device());
  constexpr std::int64_t k = 2048;
  Choices choices(5);
  // Large terms that cancel leave a result that shows in which order they were added.
  const Tensor x = testing::matrix_of(stream, bf16, 1, k, [&](auto, auto column) {
    return column % 256 == 0 ? (column < k / 2 ? 0x1p20 : -0x1p20) : choices.between(-100, 100) / 64.0;
  });
  const Tensor a = testing::matrix_of(stream, bf16, 16, k, [&](auto, auto column) {
    return column % 256 == 0 ? 1 : choices.between(-100, 100) / 1024.0;
  });
  auto first_row_of = [&](std::int64_t tokens) {
    LoraBatch batch(stream, {tokens, 1, 16});
    batch.update(stream, std::vector<LoraRequest>{{0, std::min<std::int64_t>(tokens, 3)}},
                 std::vector<LoraSlot>{{16}});
    const Tensor out(stream.device(), bf16, {tokens, 16});
    lora_shrink(stream, {x.device(), x.data(), bf16, {tokens, k}, {0, 1}},
                {a.device(), a.data(), bf16, {1, 16, k}}, batch.view(), 1, out, {.batch_invariant = true});
    std::vector<double> values = out.to_values(stream);
    values.resize(16);
    return values;
  };
  CHECK(first_row_of(1) == first_row_of(4096));
}

TEST_CASE("LoRA operands may have any strides and alignment", "[lora][memcheck]") {
  const std::string kernel = GENERATE("lora_shrink", "lora_expand");
  const tuner::Layout layout =
      GENERATE(tuner::Layout{.padding = 8}, tuner::Layout{.padding = 3, .offset = 1}, tuner::Layout{true, 1});
  CAPTURE(kernel, layout.column_major, layout.padding);
  const KernelCase strided{
      kernel,
      37,
      {{"K", "136"}, {"S", "2"}},
      {},
      {{"x", layout}, {"weights", layout}, {"out", layout}, {"permutation", layout}, {"seg_indptr", layout}}};
  CHECK_THAT(strided.fault(), Catch::Equals(""));
}

TEST_CASE("Bad batch info is refused, and the batch stays as it was", "[lora]") {
  Layer layer(bf16, 256, {0, 256}, {16, 16, 16, 16}, 16);
  LoraBatch batch(layer.stream, {.max_tokens = 4, .slots = 4, .max_rank = 16, .chunk_size = 3});
  const std::vector<LoraRequest> good = {{1, 1}, {3, 3}};
  batch.update(layer.stream, good, layer.slots);
  auto segments = [&](const LoraSegments& given) { batch.update(layer.stream, given, layer.slots); };
  auto requests = [&](const std::vector<LoraRequest>& given) {
    batch.update(layer.stream, given, layer.slots);
  };
  auto slots = [&](const std::vector<LoraSlot>& given) { batch.update(layer.stream, good, given); };
  CHECK_THROWS_WITH(segments({{0, 1, 2, 3}, {0, 3, 2, 4}, {0, 1, 2}}),
                    Contains("segment 1 runs from 3 to 2"));
  CHECK_THROWS_WITH(segments({{0, 1}, {0, 3}, {0}}), Contains("at most the 2 tokens"));
  CHECK_THROWS_WITH(segments({{0, 1, 2, 3}, {0, 4}, {0}}), Contains("chunk_size is 3"));
  CHECK_THROWS_WITH(segments({{0, 1}, {0, 2}, {4}}), Contains("segment 0 uses slot 4"));
  CHECK_THROWS_WITH(segments({{1, 1}, {0, 2}, {0}}), Contains("each row from 0 to 1 once"));
  CHECK_THROWS_WITH(segments({{0}, {}, {}}), Contains("one more than"));
  CHECK_THROWS_WITH(segments({{0}, {0, 0, 0, 0, 0, 1}, {0, 0, 0, 0, 0}}), Contains("max_segments is 4"));
  CHECK_THROWS_WITH(requests({{0, 1}, {-2, 1}}), Contains("request 1 uses slot -2"));
  CHECK_THROWS_WITH(requests({{0, -1}}), Contains("-1 tokens"));
  CHECK_THROWS_WITH(requests({{0, 2}, {1, INT64_MAX}}), Contains("past max_tokens"));
  CHECK_THROWS_WITH(slots({{16}, {17}}), Contains("slot 1 has rank 17"));
  CHECK_THROWS_WITH(slots({{16, NAN}}), Contains("not finite"));
  CHECK_THROWS_WITH(slots(std::vector<LoraSlot>(5)), Contains("made for 4"));
  CHECK_THROWS_WITH(LoraBatch(layer.stream, {4, 4, 257}), Contains("max_rank is 257"));
  const Layer::Tensors t = layer.tensors(4);
  layer.check(t, good, [&] { layer.launch(t, batch.view()); });
}

TEST_CASE("Wrong LoRA operands are named", "[lora]") {
  const Stream stream(testing::device());
  LoraBatch batch(stream, {4, 2, 16});
  batch.update(stream, std::vector<LoraRequest>{{0, 4}}, std::vector<LoraSlot>{{16}});
  auto of = [](const Shape& shape) { return TensorView::placeholder(bf16, shape); };
  auto shrink = [&](const Shape& x, const Shape& weights, int slices, const Shape& out) {
    lora_shrink(stream, of(x), of(weights), batch.view(), slices, of(out));
  };
  auto expand = [&](const std::vector<std::int64_t>& offsets) {
    lora_expand(stream, of({4, 32}), of({2, 64, 16}), batch.view(), offsets, of({4, 64}));
  };
  CHECK_THROWS_WITH(shrink({3, 8}, {2, 16, 8}, 1, {3, 16}), Contains("has 4 tokens, but x has only 3"));
  CHECK_THROWS_WITH(shrink({4, 8}, {2, 16, 8}, 2, {4, 16}), Contains("weights hold only 8"));
  CHECK_THROWS_WITH(shrink({4, 8}, {3, 16, 8}, 1, {4, 16}),
                    Contains("lora_ranks is 2, but must be [adapters] = 3"));
  CHECK_THROWS_WITH(shrink({4, 8}, {2, 16, 8}, 0, {4, 16}), Contains("S is 0"));
  CHECK_THROWS_WITH(shrink({4, 8}, {16, 8}, 1, {4, 16}), Contains("[adapters, S * R, K]"));
  CHECK_THROWS_WITH(shrink({4, 8}, {2, 264, 8}, 1, {4, 264}),
                    Contains("R is 264, but must be from 0 to 256"));
  CHECK_THROWS_WITH(expand({0, 70, 64}), Contains("must ascend from 0 to N = 64"));
  CHECK_THROWS_WITH(expand({0, 64}), Contains("x is 4x32"));
  CHECK_THROWS_WITH(expand({}), Contains("0 slices"));
}

TEST_CASE("SGLang's LoRA files are keyed by chunk size, and companions by tokens", "[lora]") {
  const testing::ConfigDirectory directory;
  const Device device = testing::device();
  const auto workload = tuner::library_kernel("lora_expand").workload({{"K", "72"}, {"R", "64"}, {"S", "2"}});
  const std::string name = workload->file_name(device.properties());
  CHECK(workload->file_name({.name = "NVIDIA H200"}) == "lora_expand,K=72,R=64,S=2,device=NVIDIA_H200.json");
  auto width_at = [&](std::int64_t m) { return workload->chosen_config(device, m).config.find("BLOCK_N"); };

  directory.write("csgmv_configs/triton_3_5_1/" + name,
                  R"({"16": {"BLOCK_N": 64, "BLOCK_K": 32, "num_warps": 4, "num_stages": 2, "maxnreg": 112},
                      "128": {"BLOCK_N": 32, "BLOCK_K": 16}})");
  CHECK(width_at(128) == 64);
  CHECK(width_at(4096) == 32);
  Layer(bf16, 32, {0, 32, 72}, {64, 9}, 64).check({{0, 3}, {1, 18}});

  auto winners = [&](std::int64_t m, int block_n) {
    const Config best = workload->default_config(device.properties(), m, {{"BLOCK_N", block_n}});
    return tuner::Winners{m, {best, 1}, {{{"BLOCK_N", block_n / 2}, {"BLOCK_K", 16}}, 2}};
  };
  tuner::save_winners(*workload, device.properties(), {winners(1, 256)},
                      directory.path() / "csgmv_configs/triton_3_5_1");
  set_config_directories({directory.path()});
  CHECK(width_at(2) == 256);
  CHECK(width_at(8) == 64);
  CHECK(width_at(4096) == 32);

  const auto path =
      tuner::save_winners(*workload, device.properties(),
                          {winners(8, 32), winners(100, 128), winners(4096, 256)}, directory.path());
  const ConfigTable portable = read_config_file(path).own.rows;
  REQUIRE(portable.size() == 2);
  CHECK((portable[0].m == 16 && portable[0].config.find("BLOCK_N") == 64 && portable[1].m == 128));
  set_config_directories({directory.path()});
  CHECK(width_at(16) == 32);
  CHECK(width_at(128) == 128);
}

/// A pool of two layers, whose adapters are named "0", "1" and so on. The odd ones change only the first
/// layer.
class Server {
 public:
  Server(int slots, LoraEviction eviction)
      : pool(stream, {bf16, {{k, {32, 8}}, {k, {32, 8}}}, slots, 16, tokens, eviction},
             [this](const std::string& id) { return fetch(id); }) {
    for (const int rank : {16, 3, 8, 12, 17, 1})
      adapters_.push_back(TestAdapter::random(choices_, rank, k, offsets_));
  }

  void set_batch(const std::vector<LoraPoolRequest>& requests) {
    pool.set_batch(stream, requests);
    requests_ = requests;
  }

  void apply() {
    for (int layer = 0; layer < 2; ++layer) pool.apply(stream, layer, x_tensor_, out_tensor_);
  }

  /// What the output will hold, once the current batch has been applied.
  void expect() {
    Numbers low_rank{tokens, 32};
    std::int64_t row = 0;
    for (const auto& [id, count] : requests_) {
      for (const std::int64_t end = row + count; row < end; ++row) {
        for (int layer = 0; !id.empty() && layer < 2 - std::stoi(id) % 2; ++layer) {
          adapters_[std::stoi(id) + layer].shrink(bf16, x_, row, low_rank);
          adapters_[std::stoi(id) + layer].expand(bf16, low_rank, row, offsets_, out_);
        }
      }
    }
  }

  void check() const { out_.require_in(stream, out_tensor_); }

  std::string resident() const {
    std::string ids;
    for (const char* id : {"0", "1", "2", "3", "4"}) ids += pool.slot_of(id) ? id : "";
    return ids;
  }

  static constexpr std::int64_t k = 24;
  static constexpr std::int64_t tokens = 6;
  Stream stream{testing::device()};
  LoraPool pool;
  int fetches = 0;

 private:
  LoraAdapter fetch(const std::string& id) {
    ++fetches;
    if (id == "greedy") pool.unpin("0");
    const Stream host(Device::cpu());
    const auto tensors = std::make_shared<std::vector<Tensor>>();
    LoraAdapter adapter{.owner = tensors};
    for (int layer = 0; layer < 2 - std::stoi(id) % 2; ++layer) {
      const TestAdapter& given = adapters_.at(std::stoi(id) + layer);
      const Tensor b_by_columns =
          testing::matrix_of(host, bf16, given.rank, 40, [&](auto r, auto n) { return given.b.at(n, r); });
      tensors->insert(tensors->end(), {b_by_columns, given.a.on(host, bf16)});
      adapter.by_layer.emplace(layer,
                               LoraAdapter::Matrices{tensors->back(), b_by_columns.t(), given.scaling});
    }
    return adapter;
  }

  Choices choices_{2};
  std::vector<std::int64_t> offsets_ = {0, 32, 40};
  std::vector<TestAdapter> adapters_;
  std::vector<LoraPoolRequest> requests_;
  Numbers x_ = Numbers::random(choices_, tokens, k);
  Numbers out_ = Numbers::random(choices_, tokens, 40);
  Tensor x_tensor_ = x_.on(stream, bf16);
  Tensor out_tensor_ = out_.on(stream, bf16);
};

TEST_CASE("A pool fills empty slots, and then evicts in its order", "[lora]") {
  const auto [eviction, survivors] = GENERATE(table<LoraEviction, std::string>(
      {{LoraEviction::least_recently_used, "023"}, {LoraEviction::first_in_first_out, "123"}}));
  Server server(3, eviction);
  for (const char* id : {"0", "1", "2", "0"}) server.pool.load(server.stream, id);
  CHECK(server.fetches == 3);
  server.pool.load(server.stream, "3");
  CHECK(server.resident() == survivors);
  const std::optional<int> emptied = server.pool.slot_of("3");
  server.pool.unload("3");
  CHECK(server.pool.load(server.stream, survivors[0] == '0' ? "1" : "0") == emptied);
  CHECK(server.resident() == "012");
}

TEST_CASE("A pool keeps pinned adapters and the batch's, and a refusal changes nothing", "[lora]") {
  Server server(2, LoraEviction::least_recently_used);
  server.pool.pin(server.stream, "0");
  server.set_batch({{"1", 2}, {"", 1}, {"0", 1}});
  CHECK_THROWS_AS(server.pool.load(server.stream, "2"), ResourceError);
  CHECK_THROWS_WITH(server.set_batch({{"2"}, {"3"}}),
                    Contains("no slot for \"3\"") && Contains("1 are pinned"));
  CHECK_THROWS_WITH(server.set_batch({{"2"}, {"1"}}), Contains("no slot for \"2\""));
  CHECK_THROWS_WITH(server.set_batch({{"4"}}), Contains("adapter \"4\", layer 0: the rank is 17"));
  CHECK_THROWS_WITH(server.set_batch({{"greedy"}}), Contains("fetch cannot change the pool"));
  CHECK_THROWS_WITH(server.set_batch({{"2", 7}}), Contains("max_tokens"));
  CHECK_THROWS_AS(server.set_batch({{"9"}}), std::out_of_range);
  CHECK_THROWS_WITH(server.pool.unload("0"), Contains("pinned"));
  CHECK_THROWS_WITH(server.pool.unload("1"), Contains("current batch"));
  CHECK(server.resident() == "01");
  server.apply();
  server.expect();
  server.check();

  server.set_batch({{"2"}});
  CHECK(server.resident() == "02");
  server.pool.unpin("0");
  server.pool.load(server.stream, "3");
  CHECK(server.resident() == "23");
}

TEST_CASE("A pool's graph is right while slots change behind launches that were not waited for",
          "[lora][memcheck]") {
  Server server(2, LoraEviction::first_in_first_out);
  const Graph graph = Graph::capture(server.stream, [&] { server.apply(); });
  for (const std::vector<LoraPoolRequest>& requests : std::vector<std::vector<LoraPoolRequest>>{
           {{"0", 4}, {"2", 2}}, {{"1", 1}, {"", 2}, {"3", 3}}, {{"3", 2}, {"0", 1}}, {}, {{"2", 6}}}) {
    server.stream = Stream(testing::device());
    server.set_batch(requests);
    graph.replay(server.stream);
    server.expect();
  }
  server.check();
}

}  // namespace
}  // namespace tilewright
