// Runs causal attention, and checks it.
#include "05_attention.h"

#include "lesson.h"
#include "references.h"

namespace lessons {
namespace {

void lesson(const tw::Stream& stream) {
  constexpr std::int64_t tokens = 300;
  constexpr std::int64_t head_size = 128;
  const tw::Shape shape = {2, 3, tokens, head_size};
  const Input q = random_input(stream, tw::bf16, shape, 1, 3);
  const Input k = random_input(stream, tw::bf16, shape, 2, 3);
  const Input v = random_input(stream, tw::bf16, shape, 3);
  const tw::Tensor out = poisoned_output(stream, tw::bf16, shape);

  const AttentionKnobs knobs = AttentionKnobs::for_device(stream.device().properties());
  causal_attention(q.tensor, k.tensor, v.tensor, out, knobs).launch(stream);
  // Each weight is rounded to bf16 before it meets a value of up to 1, and the result is rounded again.
  check("causal attention", out.to_values(stream),
        reference::causal_attention(q.values, k.values, v.values, tokens, head_size),
        {.relative = 4e-3, .absolute = 4e-3});
}

}  // namespace
}  // namespace lessons

int main(int argc, char** argv) { return lessons::run_lesson(argc, argv, lessons::lesson); }
