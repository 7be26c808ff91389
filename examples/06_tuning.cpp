// Tunes the matmul of lesson 4.
#include "06_tuning.h"

#include "04_matmul.h"
#include "lesson.h"
#include "references.h"

namespace lessons {
namespace {

void lesson(const tw::Stream& stream) {
  const std::int64_t size = stream.device() == tw::Device::cpu() ? 256 : 1024;
  const Input a = random_input(stream, tw::bf16, {size, size}, 1);
  const Input b = random_input(stream, tw::bf16, {size, size}, 2);
  const Numbers expected = reference::matmul(a.values, b.values, size, size, size);
  const tw::Tensor out(stream.device(), tw::bf16, {size, size});

  const std::vector<MatmulKnobs> choices = {
      {.block_m = 64, .block_n = 64, .block_k = 64, .num_stages = 4},
      {.block_m = 64, .block_n = 128, .block_k = 64, .num_stages = 4},
      {.block_m = 128, .block_n = 128, .block_k = 64, .num_warps = 8},
      {.block_m = 128,
       .block_n = 256,
       .block_k = 64,
       .num_warps = 8,
       .num_stages = 8},  // Too large for a GPU.
  };
  std::vector<tw::Call> candidates;
  candidates.reserve(choices.size());
  for (const MatmulKnobs& knobs : choices) candidates.push_back(matmul(a.tensor, b.tensor, out, knobs));

  const std::vector<Trial> trials = try_candidates(stream, candidates, out, [&] {
    return find_mistake(out.to_values(stream), expected, {.relative = 4e-3, .absolute = 1e-3});
  });
  const std::optional<std::size_t> best = fastest(trials);
  for (std::size_t i = 0; i < trials.size(); ++i) {
    const MatmulKnobs& c = choices[i];
    std::printf("%d x %d x %d, %d warps, %d stages: ", c.block_m, c.block_n, c.block_k, c.num_warps,
                c.num_stages);
    if (trials[i].seconds) {
      std::printf("%.1f us, %d B of shared memory%s\n", *trials[i].seconds * 1e6,
                  trials[i].report.shared_bytes, i == best ? " (the fastest)" : "");
    } else {
      std::printf("rejected: %s\n", trials[i].rejection.c_str());
    }
  }
  if (!best) throw std::runtime_error("every candidate was rejected");
}

}  // namespace
}  // namespace lessons

int main(int argc, char** argv) { return lessons::run_lesson(argc, argv, lessons::lesson); }
