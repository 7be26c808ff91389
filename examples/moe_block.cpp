// One graph for a block of a model: a projection with LoRA, a router, and a mixture of experts. The build
// prebuilds its kernels, so that it compiles nothing.
#include "lesson.h"
#include "tilewright/cache.h"
#include "tilewright/kernels.h"
#include "tilewright/lora.h"
#include "tilewright/moe.h"

namespace lessons {
namespace {

constexpr std::int64_t tokens = 8, hidden = 256, experts = 8, intermediate = 128, slots = 2, rank = 16;

/// Each token's two best experts, and the softmax of their logits.
void choose_two(const tw::View& logits, const tw::View& chosen, const tw::View& shares) {
  for (const auto& [m] : tw::tiles_of({logits.extent(0)}, {16})) {
    const tw::Tile scores = logits.load({m, 0}, {16, experts});
    const tw::Tile first = tw::argmax(scores, 1, tw::keep_axis);
    const tw::Tile others = tw::select(tw::arange(experts) == first, -INFINITY, scores);
    const tw::Tile share =
        1 / (1 + tw::exp(tw::max(others, 1, tw::keep_axis) - tw::max(scores, 1, tw::keep_axis)));
    chosen.store({m, 0}, tw::concatenate({first, tw::argmax(others, 1, tw::keep_axis)}, 1));
    shares.store({m, 0}, tw::concatenate({share, 1 - share}, 1));
  }
}

struct Weights {
  Input projection, lora_a, lora_b, router, w1, w2;
};

/// `rows` rows of a matrix, from `first` on, times a vector.
Numbers times(const Input& matrix, std::int64_t first, std::int64_t rows, const Numbers& vector) {
  Numbers product(rows);
  for (std::int64_t i = 0; i < rows; ++i) {
    for (std::size_t k = 0; k < vector.size(); ++k)
      product[i] += matrix.values[(first + i) * vector.size() + k] * vector[k];
  }
  return product;
}

Numbers reference(const Weights& w, const Numbers& x, int slot) {
  Numbers h = times(w.projection, 0, hidden, x);
  if (slot != tw::no_lora_slot) {
    const Numbers update = times(w.lora_b, slot * hidden, hidden, times(w.lora_a, slot * rank, rank, x));
    for (int i = 0; i < hidden; ++i) h[i] += update[i];
  }
  const Numbers logits = times(w.router, 0, experts, h);
  std::vector<int> order = {0, 1, 2, 3, 4, 5, 6, 7};
  std::ranges::sort(order, std::greater(), [&](int expert) { return logits[expert]; });
  Numbers out(hidden);
  for (const auto& [expert, other] : {std::pair(order[0], order[1]), std::pair(order[1], order[0])}) {
    Numbers gate = times(w.w1, 2 * expert * intermediate, intermediate, h);
    const Numbers up = times(w.w1, (2 * expert + 1) * intermediate, intermediate, h);
    for (int i = 0; i < intermediate; ++i) gate[i] *= up[i] / (1 + std::exp(-gate[i]));
    const Numbers down = times(w.w2, expert * hidden, hidden, gate);
    for (int i = 0; i < hidden; ++i) out[i] += down[i] / (1 + std::exp(logits[other] - logits[expert]));
  }
  return out;
}

void serve(const tw::Stream& stream) {
  unsigned seed = 0;
  const auto random = [&](const tw::Shape& shape) {
    return random_input(stream, tw::f16, shape, ++seed, 0.15);
  };
  const auto room = [&](tw::DType dtype, const tw::Shape& shape) {
    return poisoned_output(stream, dtype, shape);
  };
  const Weights w{random({hidden, hidden}),
                  random({slots, rank, hidden}),
                  random({slots, hidden, rank}),
                  random({experts, hidden}),
                  random({experts, 2 * intermediate, hidden}),
                  random({experts, hidden, intermediate})};
  const tw::MoeWeights mixture{w.w1.tensor, w.w2.tensor};
  const Input x = random_input(stream, tw::f16, {tokens, hidden}, 100);
  const tw::Tensor low_rank = room(tw::f16, {tokens, rank}), h = room(tw::f16, {tokens, hidden});
  const tw::Tensor logits = room(tw::f32, {tokens, experts}), out = room(tw::f16, {tokens, hidden});
  const tw::Tensor chosen = room(tw::i32, {tokens, 2}), shares = room(tw::f32, {tokens, 2});
  const tw::Tensor scratch = room(tw::i8, {tw::fused_moe_scratch_bytes(mixture, tokens, 2)});
  tw::LoraBatch batch(stream, {.max_tokens = tokens, .slots = slots, .max_rank = rank});

  const auto route = tw::kernel("choose_two", choose_two);
  const tw::Graph block = tw::Graph::capture(stream, [&] {
    tw::matmul(stream, x.tensor, w.projection.tensor.t(), h);
    tw::lora_shrink(stream, x.tensor, w.lora_a.tensor, batch.view(), 1, low_rank);
    tw::lora_expand(stream, low_rank, w.lora_b.tensor, batch.view(), {0, hidden}, h);
    tw::router_gemm(stream, h, w.router.tensor, logits);
    route(stream, {}, logits, chosen, shares);
    tw::fused_moe(stream, h, mixture, {chosen, shares}, out, scratch);
  });

  for (const int step : {0, 1}) {
    std::vector<tw::LoraRequest> requests;
    Numbers expected;
    for (int token = 0; token < tokens; ++token) {
      requests.push_back({(token + step) % 3 - 1});
      const auto row = x.values.begin() + token * hidden;
      std::ranges::copy(reference(w, {row, row + hidden}, requests.back().slot),
                        std::back_inserter(expected));
    }
    batch.update(stream, requests, std::vector<tw::LoraSlot>(slots, {rank}));
    block.replay(stream);
    check("step " + std::to_string(step), out.to_values(stream), expected,
          {.relative = 5e-3, .absolute = 5e-3});
  }
  std::printf("%lld compiles\n", static_cast<long long>(tw::cache_counters().compiles));
}

}  // namespace
}  // namespace lessons

int main(int argc, char** argv) { return lessons::run_lesson(argc, argv, lessons::serve); }
