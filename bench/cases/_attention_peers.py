"""FlashAttention-3, FlashInfer and FlashMLA on our attention's operands. Only their first call plans."""

import functools
import importlib.metadata
from collections.abc import Callable
from typing import Any

import torch

from harness.case import Launcher, Operands, Variants

Planned = Callable[[], torch.Tensor]
WORKSPACE_BYTES = 2**28
XQA_GROUP = 4  # Query heads for each KV head. XQA takes a build for each such number.


def _planning(plan: Callable[..., Planned], *options: Any) -> Launcher:
    def launch(o: Operands) -> torch.Tensor:
        plans: dict[object, Planned] = vars(o).setdefault("plans", {})
        if launch not in plans:
            plans[launch] = plan(o, *options)
        return plans[launch]()

    return launch


def block_table(o: Operands) -> torch.Tensor:
    pages = o.kv_indices.split(o.kv_indptr.diff().tolist())
    return torch.nn.utils.rnn.pad_sequence(list(pages), batch_first=True)


def _pages(o: Operands, pool: torch.Tensor) -> torch.Tensor:
    return pool.unflatten(0, (-1, o.page_size))


def _fa3(o: Operands, pack_gqa: bool | None, num_splits: int) -> Planned:
    import flash_attn_interface as fa3

    is_paged, is_prefill = "kv_indices" in o.arguments, "qo_indptr" in o.arguments
    lengths = o.kv_lengths if is_paged else o.kv_indptr.diff()
    q, k, v, latent = o.q if is_prefill else o.q[:, None], o.k, o.v, _latent_columns(o)
    shared = {"causal": is_prefill and o.causal, "pack_gqa": pack_gqa, "num_splits": num_splits}
    shared |= {"cu_seqlens_q": o.qo_indptr} if is_prefill else {}
    longest = int(o.qo_indptr.diff().max()) if is_prefill else 1
    own = {"softmax_scale": q.shape[-1] ** -0.5, "max_seqlen_q": longest}
    if latent:
        own["qv"], q, k = q[..., :latent], q[..., latent:], k[..., latent:]
    if is_paged:
        table = block_table(o)
        own |= {"page_table": table, "seqused_k": lengths}
        k, v, most = _pages(o, k), _pages(o, v), table.shape[1] * o.page_size
    else:
        most = int(lengths.max())
        own |= {"cu_seqlens_k": o.kv_indptr, "max_seqlen_k": most}
    sizes = len(lengths), longest, most, q.shape[-2], k.shape[-2], q.shape[-1]
    own["scheduler_metadata"] = fa3.get_scheduler_metadata(
        *sizes, lengths, q.dtype, v.shape[-1], page_size=o.page_size if is_paged else None, **shared
    )
    return lambda: fa3._flash_attn_forward(q, k, v, **shared, **own)[0].view(o.out.shape)


def _fa3_dense(o: Operands, pack_gqa: bool) -> torch.Tensor:
    import flash_attn_interface as fa3

    q, k, v = (each.transpose(1, 2) for each in o.unpaged)
    out: torch.Tensor = fa3.flash_attn_func(q, k, v, causal=o.causal, pack_gqa=pack_gqa)
    return out.flatten(0, 1)


def _latent_columns(o: Operands) -> int:
    """Of MLA's keys, those that are also its values. Otherwise 0."""
    return int(o.v.shape[-1]) if o.v.data_ptr() == o.k.data_ptr() else 0


@functools.cache
def _workspace(_user: str) -> torch.Tensor:
    return torch.zeros(WORKSPACE_BYTES, dtype=torch.uint8, device="cuda")


def _flashinfer(o: Operands) -> Planned:
    import flashinfer

    wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(
        _workspace("decode"), use_tensor_cores=True, backend="fa2"
    )
    last_lengths = (o.kv_lengths - 1) % o.page_size + 1
    sizes = o.q.shape[1], *o.k.shape[1:], o.page_size
    wrapper.plan(o.kv_indptr, o.kv_indices, last_lengths, *sizes, q_data_type=o.q.dtype)
    return functools.partial(wrapper.run, o.q, (_pages(o, o.k), _pages(o, o.v)))


def _xqa(o: Operands) -> Planned:
    from flashinfer.decode import xqa_batch_decode_with_kv_cache as decode

    table, pools = block_table(o), (_pages(o, o.k), _pages(o, o.v))
    most, scale = table.shape[1] * o.page_size, o.q.shape[-1] ** -0.5
    return functools.partial(decode, o.q, pools, _workspace("xqa"), table, o.kv_lengths, most, scale)


def _flashinfer_mla(o: Operands) -> Planned:
    from flashinfer import mla

    requests, heads, size = o.q.shape
    wrapper = mla.BatchMLAPagedAttentionWrapper(_workspace("mla"), backend="fa3")
    rows = torch.arange(requests + 1).to(o.kv_indptr)
    wrapper.plan(
        metadata=mla.MLAPlanMetadata.csr(rows, o.kv_indptr, o.kv_indices, o.kv_lengths),
        num_heads=heads,
        head_dim_ckv=_latent_columns(o),
        head_dim_kpe=size - _latent_columns(o),
        page_size=o.page_size,
        causal=False,
        sm_scale=size**-0.5,
        q_data_type=o.q.dtype,
        kv_data_type=o.k.dtype,
    )
    return functools.partial(wrapper.run, query=o.q, kv_cache=_pages(o, o.k[:, 0]))


def _flash_mla(o: Operands) -> Planned:
    # The package's other library, which has no kernel for Hopper, needs a newer PyTorch.
    library = importlib.metadata.distribution("sgl-flash-mla").locate_file("flash_mla/_C_legacy.abi3.so")
    torch.ops.load_library(str(library))
    given = (
        o.q[:, None],
        _pages(o, o.k),
        _latent_columns(o),
        o.kv_lengths,
        block_table(o),
        o.q.shape[-1] ** -0.5,
    )
    decode = functools.partial(torch.ops.flash_mla_legacy.dense_decode_fwd, *given, False)
    plan = decode(None, None)[2:]
    return lambda: decode(*plan)[0][:, 0]


def for_prefill(is_dense: bool, is_paged: bool) -> dict[str, Variants]:
    """With pages FA3 always packs a group's heads into one tile."""
    packings = (True,) if is_paged else (False, True)
    variants = {f"pack_gqa={each}": _planning(_fa3, each, 1) for each in packings}
    if is_dense:
        variants |= {
            f"dense, pack_gqa={each}": functools.partial(_fa3_dense, pack_gqa=each) for each in packings
        }
    return {"FA3": variants}


def for_decode(is_mla: bool, group: int) -> dict[str, Variants | Launcher]:
    peers: dict[str, Variants | Launcher] = {"FA3": _planning(_fa3, None, 0)}
    if is_mla:
        return peers | {"FlashMLA": _planning(_flash_mla), "FlashInfer": _planning(_flashinfer_mla)}
    xqa = {"XQA": _planning(_xqa)} if group == XQA_GROUP else {}
    return peers | {"FlashInfer": {"tensor cores": _planning(_flashinfer), **xqa}}
