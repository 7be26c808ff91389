#include "tests/tuner/rigged_workload.h"
#include "tuner/workers/worker.h"

int main() {
  using namespace tilewright;
  tuner::serve([](const tuner::Subject& /*subject*/) { return std::make_unique<testing::RiggedWorkload>(); });
}
