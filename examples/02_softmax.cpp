// Runs softmax, and checks it.
#include "02_softmax.h"

#include "lesson.h"
#include "references.h"

namespace lessons {
namespace {

void lesson(const tw::Stream& stream) {
  constexpr std::int64_t rows = 250;
  constexpr std::int64_t columns = 1000;
  const Input x = random_input(stream, tw::f32, {rows, columns}, 1, 10);
  const tw::Tensor out = poisoned_output(stream, tw::f32, {rows, columns});

  softmax(x.tensor, out, SoftmaxKnobs::for_columns(columns)).launch(stream);
  check("softmax", out.to_values(stream), reference::softmax(x.values, columns), {.relative = 1e-5});
}

}  // namespace
}  // namespace lessons

int main(int argc, char** argv) { return lessons::run_lesson(argc, argv, lessons::lesson); }
