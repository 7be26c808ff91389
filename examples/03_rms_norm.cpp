// Runs RMSNorm, and checks it.
#include "03_rms_norm.h"

#include "lesson.h"
#include "references.h"

namespace lessons {
namespace {

void lesson(const tw::Stream& stream) {
  constexpr std::int64_t rows = 250;
  constexpr std::int64_t columns = 1536;
  const Input x = random_input(stream, tw::bf16, {rows, columns}, 1);
  const Input weight = random_input(stream, tw::bf16, {columns}, 2);
  const tw::Tensor out = poisoned_output(stream, tw::bf16, {rows, columns});

  // Only the first of these compiles anything.
  for (const float epsilon : {1e-6F, 0.5F}) {
    rms_norm(x.tensor, weight.tensor, epsilon, out, RmsNormKnobs::for_columns(columns)).launch(stream);
    check("RMSNorm with epsilon " + std::to_string(epsilon), out.to_values(stream),
          reference::rms_norm(x.values, weight.values, epsilon), {.relative = 4e-3});
  }
}

}  // namespace
}  // namespace lessons

int main(int argc, char** argv) { return lessons::run_lesson(argc, argv, lessons::lesson); }
