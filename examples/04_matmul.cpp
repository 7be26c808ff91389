// Runs both forms of matmul, checks them and prints the compiler's remarks.
#include "04_matmul.h"

#include "lesson.h"
#include "references.h"

namespace lessons {
namespace {

void lesson(const tw::Stream& stream) {
  constexpr std::int64_t m = 300;
  constexpr std::int64_t n = 520;
  constexpr std::int64_t k = 200;
  const Input a = random_input(stream, tw::bf16, {m, k}, 1);
  const Input b = random_input(stream, tw::bf16, {k, n}, 2);
  const Numbers expected = reference::matmul(a.values, b.values, m, n, k);
  const MatmulKnobs large = MatmulKnobs::for_device(stream.device().properties());

  for (const auto& [name, bind, knobs] :
       {std::tuple("matmul", &matmul, large),
        std::tuple("matmul with pointers", &matmul_with_pointers, MatmulKnobs{})}) {
    const tw::Tensor out = poisoned_output(stream, tw::bf16, {m, n});
    const tw::Call call = bind(a.tensor, b.tensor, out, knobs);
    call.launch(stream);
    check(name, out.to_values(stream), expected, {.relative = 4e-3, .absolute = 1e-3});
    // The compiler says where it took a slower path. It compiles for a GPU even with none at hand.
    for (const std::string& remark : call.compile("sm_90a", tw::Stage::gpu).report.remarks) {
      std::printf("  for sm_90a: %s\n", remark.c_str());
    }
  }
}

}  // namespace
}  // namespace lessons

int main(int argc, char** argv) { return lessons::run_lesson(argc, argv, lessons::lesson); }
