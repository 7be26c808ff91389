"""Times a whole step of a model that `tilewright.transformers` has switched, beside the floor and a peer.

The weights and the cache are random. The embedding and the output layer are left out. The exit status is 1
if a result is not finite or is far from the peer's, or if a peer did not run.
"""

import argparse
import gc
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

# Otherwise Inductor moves Triton's cache when it first runs, and what was compiled before is not found.
os.environ.setdefault("TRITON_CACHE_DIR", str(Path.home() / ".triton" / "cache"))
if "--rehearse" in sys.argv:
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it as it is imported.

import torch
from torch import Tensor

import harness  # noqa: F401 - It puts tilewright_tuner on the path.
import tilewright.torch
from tilewright.transformers import _decoder, switch
from tilewright_tuner.timing import capture, use_capturable_stream
from whole_model import attention, experts, linears, models, timing
from whole_model.peer import Peer

# Rounding adds up through the layers. Unrelated results differ by 1.4.
MOST_DIFFERENCE = {"bf16": 0.1, "int4": 0.1, "fp8": 0.35}
# Rounding changes some choices of experts, and those change others, so that right results differ by 0.9 after
# 48 layers. That bound catches only nonsense. The close one is for a run that is held to our choices.
MOST_WITH_OWN_ROUTING = 1.2
MOST_WITH_OUR_ROUTING_BY_ROOT_OF_LAYERS = 0.05


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", choices=models.SHAPES, default="Qwen3-8B")
    add("--format", choices=models.FORMATS, default="fp8", help="int4 leaves experts in bf16")
    add("--batch", type=int, nargs="*", default=[1, 32], help="of each decode step")
    add("--context", type=int, default=1024, help="tokens that a decode step's request sees")
    add("--prefill", type=int, nargs="?", const=4096, metavar="TOKENS", help="also time one request's")
    add("--layers", type=int, help="in place of the model's number")
    add("--peers", nargs="*", choices=attention.NAMES, default=["flashinfer"], help="by their attention")
    add("--experts", nargs="*", choices=experts.NAMES, default=[*experts.NAMES], help="the peers', in fp8")
    add("--sglang", type=Path, metavar="PATH", help="an unpacked wheel, which both of those need")
    add("--profile", action="store_true", help="list the kernels of each step")
    add("--rehearse", action="store_true", help="tiny sizes on the CPU. The times mean nothing")
    options = parser.parse_args()
    options.device = "cpu" if options.rehearse else "cuda"
    if options.rehearse:
        options.context, options.prefill = 16, options.prefill and 24
        options.peers = options.peers and ["sdpa"]
        options.experts = [each for each in options.experts if each != "humming"]
    if options.context < 3 or min([*options.batch, options.layers or 1]) < 1 or options.prefill == 1:
        parser.error("the least are a context of 3, a batch and layers of 1, and a prefill of 2")
    return options


class Ours(NamedTuple):
    x: Tensor
    hidden: Tensor
    cache: Any
    routes: list[Tensor]  # The experts that each layer's tokens chose.


class Run(NamedTuple):
    time: float
    name: str
    difference: str = ""


def run_ours(model: Any, x: Tensor, cache: Any) -> Ours:
    """With a cache it takes two steps, since the second is the one that is captured."""
    kernels: Any = tilewright.torch
    fused_moe, routes = kernels.fused_moe, []

    def noted(*arguments: Any, **keywords: Any) -> Any:
        routes.append(arguments[3])
        return fused_moe(*arguments, **keywords)

    with mock.patch.object(kernels, "fused_moe", noted):
        for _ in range(1 if cache is None else 2):
            result = model(inputs_embeds=x, cache=cache, use_cache=True)
    latest = [each.clone() for each in routes[-len(model.layers) :]]
    return Ours(x, result.last_hidden_state, result.cache, latest)


def difference(ours: Tensor, theirs: Tensor) -> float:
    return float((ours - theirs.float()).norm() / theirs.float().norm())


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

    def _peers(self, is_decode: bool) -> Iterator[tuple[str, str, str | None]]:
        """The name of each, its attention, and its experts."""
        options, library = self._options, linears.LIBRARIES[self._options.format]
        # FlashInfer's part here is its decode kernel.
        kinds = ["sdpa" if each == "flashinfer" and not is_decode else each for each in options.peers]
        for kind in dict.fromkeys(kinds):
            if not models.has_experts(self._model.config):
                yield f"{library} and {attention.NAMES[kind]}", kind, None
            elif options.format == "fp8":
                for each in options.experts:
                    yield f"{library}, {attention.NAMES[kind]} and {experts.NAMES[each]}", kind, each

    def _run(self, title: str, name: str, peer: Peer, is_dependent: bool, ours: Ours) -> Run:
        results = [peer(is_dependent)]

        def step() -> None:
            results[0] = peer(is_dependent)

        time = self._time(title, name, capture([step]).replay if ours.x.is_cuda else step)
        timed = difference(ours.hidden, results[0])
        if ours.routes:
            held = difference(ours.hidden, peer(is_dependent, ours.routes))
            most = MOST_WITH_OUR_ROUTING_BY_ROOT_OF_LAYERS * len(ours.routes) ** 0.5
            is_near, text = (
                held < most and timed < MOST_WITH_OWN_ROUTING,
                f"{held:.3f} ({timed:.3f} as timed)",
            )
        else:
            is_near, text = timed < MOST_DIFFERENCE[self._options.format], f"{timed:.3f}"
        self.is_right &= is_near
        if not is_near:
            print(f"| {title} | {name} is too far from ours | | | | | {text} |", flush=True)
        return Run(time, name, text)

    def _runs(self, title: str, name: str, ours: Ours, kind: str, moe: str | None) -> list[Run]:
        """Of one peer. A failure is a row of its own."""
        options, runs, variant = self._options, [], name
        try:
            peer = Peer(self._model, ours.x, ours.cache, options.sglang, kind, moe)
            for is_dependent in (False,) if options.rehearse or options.format == "bf16" else (False, True):
                variant = name + ", with dependent launch" * is_dependent
                runs.append(self._run(title, variant, peer, is_dependent, ours))
        except Exception as error:  # Each peer has errors of its own.
            traceback.print_exc()
            self.is_right = False
            print(f"| {title} | {variant} did not run: {type(error).__name__} | | | | | |", flush=True)
        return runs

    def add(self, batch: int, new_tokens: int) -> None:
        options, model, config = self._options, self._model, self._model.config
        is_decode = new_tokens == 1
        title = f"decode, batch {batch}" if is_decode else f"prefill of {new_tokens}"
        context = options.context if is_decode else new_tokens
        x = torch.randn(batch, new_tokens, config.hidden_size, dtype=torch.bfloat16, device=options.device)
        cache = models.random_cache(config, batch, context - 2, options.device) if is_decode else None
        ours = run_ours(model, x, cache)

        def call() -> Any:
            return model(inputs_embeds=x, cache=cache, use_cache=True)

        self.is_right &= bool(ours.hidden.isfinite().all())
        shares = [len(each.unique()) / config.num_experts for each in ours.routes]
        floor = models.floor(model, batch, new_tokens, context, sum(shares) / max(len(shares), 1))
        our_time = self._time(title, "ours", (is_decode and _decoder._GRAPHS[cache].replay) or call)

        def show(run: Run) -> None:
            figures = f"{run.time:.0f} | {floor:.0f} | {floor / run.time:.2f} | {run.time / our_time:.2f}"
            print(f"| {title} | {run.name} | {figures} | {run.difference} |", flush=True)

        show(Run(our_time, "Our graph" if is_decode else "Our `forward`"))
        torch.compiler.reset()  # It compiles a function for only so many shapes.
        if models.has_experts(config) and options.format != "fp8":
            print(f"| {title} | No peer: its experts are block FP8 | | | | | |")
        for name, kind, moe in self._peers(is_decode):
            if runs := self._runs(title, name, ours, kind, moe):
                show(min(runs))
            # There is no room for two peers' copies of the weights.
            gc.collect()
            torch.cuda.empty_cache()
        if is_decode:
            show(Run(timing.on_host(call, options.device), "Our `forward`, waited for"))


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
