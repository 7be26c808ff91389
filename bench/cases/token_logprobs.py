"""token_logprobs against torch.compile, whose program does not form the log-softmax either."""

import torch
from torch import Tensor

import tilewright
from harness.case import AGAINST_TORCH_COMPILE, Benchmark, Case, Operands, Outputs, Setup, Work
from harness.checking import Expected

# The model, its vocabulary, the logits' type, the rows and k.
SIZES = (
    ("DeepSeek-V3", 129280, torch.float32, 1, 0),
    ("DeepSeek-V3", 129280, torch.float32, 1, 20),
    ("DeepSeek-V3", 129280, torch.float32, 32, 0),
    ("DeepSeek-V3", 129280, torch.float32, 256, 20),
    ("Llama-3", 128256, torch.bfloat16, 32, 5),
    ("Llama-3", 128256, torch.bfloat16, 4096, 0),
    ("Llama-3", 128256, torch.bfloat16, 4096, 5),
)
REHEARSED_SIZES = (("Tiny", 1500, torch.float32, 1, 0), ("Tiny", 1500, torch.bfloat16, 6, 5))
REQUESTS = (3, 0, 1, 4)  # Of the rows, in turn.
CONFIGS = [
    {"BLOCK_SIZE_N": chunk, "num_warps": warps}
    for chunk, warps in ((1024, 1), (2048, 2), (2048, 4), (4096, 4), (8192, 4), (8192, 8), (16384, 8))
]


def _plain(logits: Tensor, temperatures: Tensor, rows: Tensor, ids: Tensor, k: int) -> list[Tensor]:
    is_nan = logits.isnan()
    clean = logits.masked_fill(is_nan, -1e5)
    total = (clean / temperatures[:, None]).logsumexp(1)
    requested = clean[rows, ids] / temperatures[rows] - total[rows]
    top, top_ids = clean.topk(k) if k else (logits.new_empty(len(logits), 0), ids.new_empty(len(logits), 0))
    return [requested, top / temperatures[:, None] - total[:, None], top_ids, is_nan.any(1).int()]


def _with_logits_for_ids(o: Operands, outputs: Outputs) -> Outputs:
    """PyTorch breaks ties as it likes."""
    requested, top, top_ids, had_nan = outputs
    return [requested, top, o.logits.gather(1, top_ids.long().clamp(0, o.logits.shape[1] - 1)), had_nan]


def _case(setup: Setup, model: str, vocabulary: int, dtype: torch.dtype, m: int, k: int) -> Case:
    def make_operands() -> Operands:
        counts = torch.tensor(REQUESTS).repeat(m)[:m]
        rows = torch.repeat_interleave(counts).to(setup.device)
        o = Operands(
            logits=setup.normal(m, vocabulary, dtype=dtype, scale=3),
            temperatures=setup.uniform(m, low=0.5, high=1.5),
            indptr=setup.integers([0, *counts.cumsum(0).tolist()]),
            ids=torch.randint_like(rows, vocabulary, dtype=torch.int32),
            requested=setup.empty(len(rows), dtype=torch.float32),
            top_logprobs=setup.empty(m, k, dtype=torch.float32),
            top_ids=setup.empty(m, k, dtype=torch.int32),
            had_nan=setup.empty(m, dtype=torch.int32),
            scratch=setup.empty(tilewright.token_logprobs_scratch_bytes(m, vocabulary), dtype=torch.int8),
        )
        o.rows = rows  # Of each request, made beforehand for PyTorch.
        return o

    def reference(o: Operands) -> Expected:
        logprobs = (o.logits / o.temperatures[:, None]).log_softmax(1)
        top, top_ids = o.logits.topk(k)
        return [
            (logprobs[o.rows, o.ids], 1e-4),
            (logprobs.gather(1, top_ids), 1e-4),
            (top.float(), 0),
            (torch.zeros_like(o.temperatures), 0),
        ]

    return Case(
        title=f"{model}, {str(dtype).removeprefix('torch.')}, {m} rows, top {k}",
        make_operands=make_operands,
        outputs=lambda o: [o.requested, o.top_logprobs, o.top_ids, o.had_nan],
        reference=reference,
        judged=_with_logits_for_ids,
        ours=tilewright.token_logprobs,
        configs=CONFIGS,
        peers={"torch.compile": lambda o: setup.compiled(_plain)(o.logits, o.temperatures, o.rows, o.ids, k)},
        work=Work(m * vocabulary * dtype.itemsize),
    )


def benchmark(setup: Setup) -> Benchmark:
    sizes = REHEARSED_SIZES if setup.rehearsal else SIZES
    return Benchmark([_case(setup, *each) for each in sizes], AGAINST_TORCH_COMPILE)
