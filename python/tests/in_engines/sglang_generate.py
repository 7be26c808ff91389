"""Runs a whole SGLang: `sglang_generate.py JOB.json`. It adds its results to that file.

The job has the engine's `options`, `prompts` of token ids with their `adapters`, and a number of `new_tokens`
to generate. Any `continuations` of the prompts are scored too.
"""

import functools
import json
import sys
from pathlib import Path

import sglang_alone  # noqa: F401
import sglang_traffic  # noqa: F401
import torch


def _unpinned(make, *arguments, pin_memory=False, **keywords):
    return make(*arguments, **keywords)


# Each of the engine's processes imports this file.
if not torch.cuda.is_available():
    for _name in ("tensor", "empty", "zeros", "ones", "full", "arange"):
        setattr(torch, _name, functools.partial(_unpinned, getattr(torch, _name)))
    torch.Tensor.pin_memory = lambda tensor: tensor


def main(file):
    import sglang

    job = json.loads(file.read_text())
    engine = sglang.Engine(**job["options"])

    def generate(prompts, count, **options):
        sampling = {"temperature": 0, "max_new_tokens": count, "ignore_eos": True}
        adapters = job["adapters"] if any(job["adapters"]) else None
        results = engine.generate(
            input_ids=prompts, sampling_params=sampling, lora_path=adapters, return_logprob=True, **options
        )
        return [each["meta_info"] for each in results]

    try:
        if job["new_tokens"]:
            chosen = [each["output_token_logprobs"] for each in generate(job["prompts"], job["new_tokens"])]
            job["tokens"] = [[token for _, token, _ in each] for each in chosen]
            job["logprobs"] = [[logprob for logprob, _, _ in each] for each in chosen]
        if tails := job.get("continuations"):
            whole = [head + tail for head, tail in zip(job["prompts"], tails, strict=True)]
            scored = [each["input_token_logprobs"] for each in generate(whole, 1, logprob_start_len=0)]
            job["scores"] = [[logprob for logprob, _, _ in each[-len(tails[0]) :]] for each in scored]
    finally:
        engine.shutdown()
    file.write_text(json.dumps(job))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
