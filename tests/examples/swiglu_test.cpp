#include <catch2/catch.hpp>

#include "tests/support/device.h"
#include "tests/support/environment.h"
#include "tilewright/operation.h"
#include "tuner/measure/problem.h"
#include "tuner/operations/catalog.h"

namespace tilewright {
namespace {

TEST_CASE("lesson: the SwiGLU operation agrees with the CPU, with short, tall and clustered tiles",
          "[examples]") {
  const auto [m, config] = GENERATE(table<int, Config>(
      {{5, Config{}}, {150, Config{}}, {270, Config{{"columns", 112}, {"cluster", 2}, {"num_stages", 2}}}}));
  CAPTURE(m);
  const OperationLibrary lesson =
      load_operations(testing::installation_root() / "lib/liblesson-07-swiglu.so");
  const auto workload = tuner::LibraryKernel(lesson.operations.at(0)).workload({{"N", "136"}, {"K", "200"}});
  tuner::InputPool pool{Stream(testing::device())};
  const tuner::Problem problem(*workload, pool, m, tuner::Purpose::checking);
  const Config whole = workload->default_config(testing::device().properties(), m, config);
  CHECK_THAT(problem.check(whole, tuner::Coverage::all_rows).fault, Catch::Equals(""));
}

}  // namespace
}  // namespace tilewright
