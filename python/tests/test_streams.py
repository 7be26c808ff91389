"""Arrays of libraries that have streams of their own."""

import contextlib

import numpy as np
import pytest

import tilewright as tw

CUDA, ROCM = 2, 10


class Recorder:
    """It claims to be on a GPU, and hands over the CPU's memory."""

    def __init__(self, device_type):
        self.device_type, self.array, self.streams = device_type, np.ones((8, 8), np.float16), []

    def __dlpack_device__(self):
        return self.device_type, 0

    def __dlpack__(self, *, stream=None, **keywords):
        self.streams.append(stream)
        return self.array.__dlpack__(**keywords)


class OldRecorder(Recorder):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


@pytest.mark.parametrize("kind", [Recorder, OldRecorder])
@pytest.mark.parametrize(
    ("device_type", "given", "expected"),
    [
        *((CUDA, given, expected) for given, expected in ((None, 1), (0, 1), (1, 1), (2, 2), (4096, 4096))),
        *((ROCM, given, expected) for given, expected in ((None, 0), (0, 0), (1, 0), (2, 0), (4096, 4096))),
        (1, None, None),
    ],
)
def test_every_array_is_told_the_stream_as_dlpack_names_it(kind, device_type, given, expected):
    arrays = [kind(device_type) for _ in range(3)]
    with pytest.raises(tw.InputError, match="no native streams") if given else contextlib.nullcontext():
        tw.matmul(*arrays, stream=given)
    assert [each.streams for each in arrays] == [[expected]] * 3
    assert (arrays[2].array == (1 if given else 8)).all()


def test_an_array_that_is_read_only_or_refuses_is_named():
    class Refusing(Recorder):
        def __dlpack__(self, **keywords):
            raise BufferError("it would have to be copied")

    a, out = Recorder(CUDA), Recorder(CUDA)
    with pytest.raises(tw.InputError, match="b: it would have to be copied"):
        tw.matmul(a, Refusing(CUDA), out)
    out.array.flags.writeable = False
    with pytest.raises(tw.InputError, match="out: it is read-only"):
        tw.matmul(a, a, out)


@pytest.mark.parametrize("first", ["cupy", "torch"])
def test_a_launch_comes_between_the_work_on_a_non_blocking_stream(torch, device, first):
    if device == "cpu":
        pytest.skip("needs a GPU, and TILEWRIGHT_TEST_DEVICE=cuda")
    cupy = pytest.importorskip("cupy")
    b, out = cupy.zeros((2048, 2048), "float16"), cupy.zeros((2048, 2048), "float16")
    a = cupy.ones_like(b) if first == "cupy" else torch.ones(b.shape, device=device).half()
    stream = cupy.cuda.Stream(non_blocking=True)
    for value in (1, 2):  # The first turn compiles and allocates, which would hide a race.
        torch.cuda.synchronize()
        with stream:
            with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
                torch.cuda._sleep(100_000_000)
            b.fill(value)
            tw.matmul(a, b, out)
            assert (out == 2048 * value).all()
