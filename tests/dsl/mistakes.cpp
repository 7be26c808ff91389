// Each of these must fail to compile, with a message that says what to write. See CMakeLists.txt.
#include "tilewright/tilewright.h"

using namespace tilewright;

void launch(const Stream& stream, const TensorView& x) {
  const auto clear = kernel("clear", [](int rows, const View& out) { out.store({0}, zeros({rows}, f32)); });
#if defined(TOO_FEW)
  clear(stream, {}, x);
#elif defined(TOO_MANY)
  clear(stream, {}, 8, x, x);
#elif defined(BRANCH_ON_TILE)
  kernel("branch", [](const View& out) {
    if (program_id(0) == 0) out.store({0}, zeros({8}, f32));
  })(stream, {}, x);
#else
  clear(stream, {}, 8, x);
#endif
}
