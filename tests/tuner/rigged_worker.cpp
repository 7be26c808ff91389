#include "tests/tuner/rigged_workload.h"
#include "tuner/worker.h"

int main() {
  using namespace tilewright;
  tuner::serve([](const tuner::Subject& /*subject*/) { return std::make_unique<testing::RiggedWorkload>(); });
}
