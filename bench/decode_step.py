"""Times a whole step of a model that `tilewright.transformers` has switched, beside the floor and a peer.

The weights and the cache are random. The embedding and the output layer are left out. The exit status is 1
if a result is not finite, or is far from the peer's.
"""

import argparse
import sys
import traceback
from typing import Any
from unittest import mock

import torch
from torch import Tensor

import harness  # noqa: F401 - It puts tilewright_tuner on the path.
import tilewright.torch
from tilewright.transformers import _decoder, switch
from tilewright_tuner.timing import capture, use_capturable_stream
from whole_model import models, peer, timing

# FP8's rounding adds up through the layers. Unrelated results differ by 1.4.
MOST_DIFFERENCE = {"bf16": 0.1, "fp8": 0.35}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", choices=models.SHAPES, default="Qwen3-8B")
    add("--format", choices=models.FORMATS, default="fp8", help="int4 leaves experts in bf16")
    add("--batch", type=int, nargs="*", default=[1, 32], help="of each decode step")
    add("--context", type=int, default=1024, help="tokens that a decode step's request sees")
    add("--prefill", type=int, nargs="?", const=4096, metavar="TOKENS", help="also time one request's")
    add("--layers", type=int, help="in place of the model's number")
    add("--peers", nargs="*", choices=peer.ATTENTIONS, default=["flashinfer"], help="by their attention")
    add("--profile", action="store_true", help="list the kernels of each step")
    add("--rehearse", action="store_true", help="tiny sizes on the CPU. The times mean nothing")
    options = parser.parse_args()
    options.device = "cpu" if options.rehearse else "cuda"
    if options.rehearse:
        options.context, options.prefill = 16, options.prefill and 24
        options.peers = options.peers and ["sdpa"]
    if options.context < 3 or min([*options.batch, options.layers or 1]) < 1 or options.prefill == 1:
        parser.error("the least are a context of 3, a batch and layers of 1, and a prefill of 2")
    return options


def first_call(model: Any, x: Tensor, cache: Any) -> tuple[Any, float]:
    """The result, and the share of the experts that it read."""
    kernels: Any = tilewright.torch
    with mock.patch.object(kernels, "fused_moe", wraps=kernels.fused_moe) as moe:
        result = model(inputs_embeds=x, cache=cache, use_cache=True)
    shares = [len(call.args[3].unique()) / len(call.args[1]) for call in moe.call_args_list]
    return result, sum(shares) / max(len(shares), 1)


class Table:
    def __init__(self, options: argparse.Namespace, model: Any) -> None:
        self._options, self._model = options, model
        self.profiles: list[str] = []
        self.is_right = True
        print("| Step | Run by | us | Floor, us | Floor / time | Time / ours | Differs by |")
        print("|---|---|--:|--:|--:|--:|--:|")

    def _time(self, title: str, name: str, step: timing.Step) -> float:
        time = timing.on_device(step, self._options.device)
        if self._options.profile:
            self.profiles += ["", f"{title}: {name}", "", *timing.profiled(step, self._options.device)]
        return time

    def _peer(self, title: str, x: Tensor, result: Any, attention: str) -> tuple[float, float]:
        """Its best time, and the relative difference of its result from ours."""
        times, differences = [], []
        for is_dependent in (False, True) if self._options.format == "fp8" else (False,):
            step = peer.peer_step(self._model, x, result.cache, attention, is_dependent)
            theirs = step().float()
            differences.append(float((result.last_hidden_state - theirs).norm() / theirs.norm()))
            name = f"the peer on {attention}" + ", with DeepGEMM's dependent launch" * is_dependent
            times.append(self._time(title, name, capture([step]).replay if x.is_cuda else step))
        return min(times), max(differences)

    def add(self, batch: int, new_tokens: int) -> None:
        options, model, config = self._options, self._model, self._model.config
        is_decode = new_tokens == 1
        title = f"decode, batch {batch}" if is_decode else f"prefill of {new_tokens}"
        context = options.context if is_decode else new_tokens
        x = torch.randn(batch, new_tokens, config.hidden_size, dtype=torch.bfloat16, device=options.device)
        # A cache's second step is the one that is captured.
        cache = models.random_cache(config, batch, context - 2, options.device) if is_decode else None
        result, experts_read = first_call(model, x, cache)

        def call() -> Any:
            return model(inputs_embeds=x, cache=cache, use_cache=True)

        result = call() if is_decode else result
        self.is_right &= bool(result.last_hidden_state.isfinite().all())
        floor = models.floor(model, batch, new_tokens, context, experts_read)
        ours = self._time(title, "ours", (is_decode and _decoder._GRAPHS[cache].replay) or call)

        def show(name: str, time: float, difference: str = "") -> None:
            figures = f"{time:.0f} | {floor:.0f} | {floor / time:.2f} | {time / ours:.2f} | {difference}"
            print(f"| {title} | {name} | {figures} |", flush=True)

        show("Our graph" if is_decode else "Our `forward`", ours)
        torch.compiler.reset()  # It compiles a function for only so many shapes.
        has_peer = config.model_type == "qwen3" and options.format in MOST_DIFFERENCE
        # FlashInfer's part here is its decode kernel.
        attentions = ["sdpa" if each == "flashinfer" and not is_decode else each for each in options.peers]
        for attention in dict.fromkeys(attentions) if has_peer else ():
            name = f"{'DeepGEMM' if options.format == 'fp8' else 'cuBLAS'} and {peer.ATTENTIONS[attention]}"
            try:
                time, difference = self._peer(title, x, result, attention)
            except Exception as error:  # Each peer has errors of its own.
                traceback.print_exc()
                print(f"| {title} | {name} did not run: {type(error).__name__} | | | | | |", flush=True)
                continue
            self.is_right &= difference < MOST_DIFFERENCE[options.format]
            show(name, time, f"{difference:.3f}")
        if is_decode:
            show("Our `forward`, waited for", timing.on_host(call, options.device))


def main() -> int:
    options = parse()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    if not options.rehearse:
        use_capturable_stream()
    config = models.config_of(options.model, options.layers, options.rehearse)
    model = switch(models.random_model(config, options.format, options.device))
    place = "a rehearsal" if options.rehearse else torch.cuda.get_device_name()
    print(f"{options.model}, {config.num_hidden_layers} layers, {options.format}, ", end="")
    print(f"{options.context} tokens of context: {place}\n")
    table = Table(options, model)
    for batch in options.batch:
        table.add(batch, 1)
    if options.prefill:
        table.add(1, options.prefill)
    print(*table.profiles, sep="\n")
    return 0 if table.is_right else 1


if __name__ == "__main__":
    sys.exit(main())
