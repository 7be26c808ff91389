// Runs both forms of vector add, and checks them.
#include "01_vector_add.h"

#include "lesson.h"
#include "references.h"

namespace lessons {
namespace {

void lesson(const tw::Stream& stream) {
  constexpr std::int64_t length = 100'003;
  const Input x = random_input(stream, tw::f32, {length}, 1);
  const Input y = random_input(stream, tw::f32, {length}, 2);
  const Numbers expected = reference::add(x.values, y.values);

  // The first launch of a variant compiles it, or finds it in the cache on disk.
  const tw::Tensor out = poisoned_output(stream, tw::f32, {length});
  add(x.tensor, y.tensor, out).launch(stream);
  check("add", out.to_values(stream), expected, {.relative = 0x1p-24});

  const tw::Tensor second_out = poisoned_output(stream, tw::f32, {length});
  add_with_pointers(x.tensor, y.tensor, second_out).launch(stream);
  check("add with pointers", second_out.to_values(stream), expected, {.relative = 0x1p-24});
}

}  // namespace
}  // namespace lessons

int main(int argc, char** argv) { return lessons::run_lesson(argc, argv, lessons::lesson); }
