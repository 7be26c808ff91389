"""A user's C++, built by the system's compiler, shares one C++ runtime with the package. No PyTorch."""

import numpy as np
import pytest

import tilewright as tw

SOURCE = """
#include <tilewright/operation.h>
#include <stdexcept>
namespace tw = tilewright;

struct Own : tw::ResourceError { using ResourceError::ResourceError; };

void twice_kernel(int fault, tw::View x, tw::View y) {
  if (fault == 1) throw std::out_of_range("thrown while tracing");
  for (auto [m, n] : tw::tiles_of(y, {4, 8})) y.store({m, n}, x.load({m, n}, {4, 8}) * 2.0f);
}

const tw::Operation twice({
    .name = "twice",
    .operands = {tw::input("x", {"M", "N"}, tw::f32), tw::output("y", {"M", "N"}, tw::f32)},
    .options = {{.name = "fault", .usual = 0, .least = 0}},
    .bind = [](const tw::Operands& x, const tw::Knobs&) {
      if (x.size("fault") == 2) throw Own("a class of ours");
      if (x.size("fault") == 3) throw 3;
      try {
        if (x.size("fault") == 4) x["missing"];
      } catch (const tw::InputError&) {
        if (std::uncaught_exceptions() != 0) throw std::logic_error("there are two runtimes");
        std::rethrow_exception(std::current_exception());
      }
      static const auto kernel = tw::kernel("twice", twice_kernel);
      return kernel.bind({}, x.size("fault"), x["x"], x["y"]);
    }});
TILEWRIGHT_EXPORT(twice);
"""


def test_exceptions_pass_both_ways(tmp_path):
    (tmp_path / "twice.cpp").write_text(SOURCE)
    twice = tw.load(tmp_path / "twice.cpp").twice
    x, y = np.ones((5, 9), np.float32), np.zeros((5, 9), np.float32)
    for fault, error, message in [
        (1, IndexError, "while tracing"),
        (2, tw.ResourceError, "a class of ours"),
        (3, SystemError, "not a std::exception"),
        (4, tw.InputError, "missing"),
    ]:
        with pytest.raises(error, match=message):
            twice(x, y, fault=fault)
    twice(x, y)
    assert (y == 2).all()
