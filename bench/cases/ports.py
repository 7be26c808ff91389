"""A corpus of users' kernels, each beside the same algorithm in Triton."""

from cases import _dot_ports as dots
from cases import _row_ports as rows
from harness.case import Benchmark, Setup, Size, Target


def benchmark(setup: Setup) -> Benchmark:
    def either(real: int, tiny: int) -> int:
        return tiny if setup.rehearsal else real

    side = either(4096, 128)
    square = Size(side, side, side)
    layer = Size(either(2048, 128), either(6144, 128), either(4096, 128))
    cases = [
        rows.layer_norm(setup, either(4096, 2), 7168),
        rows.softmax(setup, either(4096, 2), 6000),
        rows.dropout(setup, either(2**25, 3000)),
        rows.routing(setup, either(4096, 5), 128),
        rows.sampling(setup, either(128, 2), either(151936, 3000)),
        dots.pointer_matmul(setup, square, "K x N"),
        dots.pointer_matmul(setup, layer, "N x K"),
        dots.persistent_matmul(setup, layer._replace(k=either(1024, 128))),
        dots.grouped_matmul(
            setup, Size(either(8192, 256), either(1536, 128), either(2048, 128)), either(32, 2)
        ),
        dots.weight_only_matmul(setup, layer._replace(m=16)),
        dots.weight_only_matmul(setup, layer),
        dots.paged_attention(setup, either(32, 1), either(2000, 70)),
        dots.gated_delta_rule(setup, either(32, 1), either(4096, 128)),
    ]
    return Benchmark(cases, Target(1.2, 0.95))
