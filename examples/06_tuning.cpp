// Tunes the matmul of lesson 4.
#include "06_tuning.h"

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

  tw::TunableCall call = tunable_matmul(a.tensor, b.tensor, out);
  // Optional. Without it, the configs only have to agree with each other.
  call.find_mistake = [&] {
    return find_mistake(out.to_values(stream), expected, {.relative = 4e-3, .absolute = 1e-3});
  };

  // Each key gets a winner of its own, which is stored for later runs.
  const tw::Autotuner tuner("lesson_matmul", matmul_configs());
  const std::string key = out.shape().to_string();
  const tw::TuningResult result = tuner.tune(stream, key, call);
  std::printf("%s is the fastest, at %.1f us\n", result.winner.to_json().c_str(), result.microseconds);
  for (const auto& [config, why] : result.rejected)
    std::printf("%s was rejected: %s\n", config.to_json().c_str(), why.c_str());

  // This launches the winner. It is all that a program needs: the first call with a new key tunes.
  tuner(stream, key, call);
  if (const std::string mistake = call.find_mistake(); !mistake.empty()) throw std::runtime_error(mistake);
}

}  // namespace
}  // namespace lessons

int main(int argc, char** argv) { return lessons::run_lesson(argc, argv, lessons::lesson); }
