"""vLLM's Python without its compiled libraries, on its CUDA platform. The CPU passes for an H100."""

import contextlib
import os
import sys
import tempfile
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from unittest import mock

import torch
from checkpoints import DEVICE

# The wheel's own DeepGEMM may load even with no GPU, and then cannot take a layer that we hand back.
if DEVICE == "cpu":
    os.environ["VLLM_USE_DEEP_GEMM"] = "0"

for name in (
    "vllm._C_stable_libtorch",
    "vllm.vllm_flash_attn._vllm_fa2_C",
    "vllm.vllm_flash_attn._vllm_fa3_C",
):
    sys.modules[name] = ModuleType(name)
# vLLM names its classes in annotations.
sys.modules["xgrammar"] = mock.MagicMock(__spec__=ModuleSpec("xgrammar", None))
for name in (
    "cutlass_scaled_mm_supports_fp8",
    "cutlass_scaled_mm_supports_block_fp8",
    "cutlass_group_gemm_supported",
):
    setattr(torch.ops._C, name, lambda capability: True)
torch.ops._C.cutlass_scaled_mm_supports_fp4 = lambda capability: False
torch.ops._C.static_scaled_fp8_quant = lambda out, x, scale, *_: out.copy_((x / scale).clamp(-448, 448))

import vllm.platforms
from vllm.platforms.cuda import NonNvmlCudaPlatform
from vllm.platforms.interface import DeviceCapability


class Hopper(NonNvmlCudaPlatform):
    device_type = DEVICE
    dispatch_key = DEVICE.upper()

    @classmethod
    def import_kernels(cls):
        pass

    @classmethod
    def get_device_capability(cls, device_id=0):
        return DeviceCapability(9, 0)

    @classmethod
    def get_device_name(cls, device_id=0):
        return "NVIDIA H100 80GB HBM3"


vllm.platforms.current_platform = Hopper()

from vllm.config import VllmConfig, set_current_vllm_config
from vllm.distributed import init_distributed_environment, initialize_model_parallel
from vllm.model_executor.layers.quantization import get_quantization_config
from vllm.plugins import load_general_plugins
from vllm.utils.torch_utils import set_default_torch_dtype
from vllm.v1.worker.workspace import init_workspace_manager


def start():
    load_general_plugins()
    with set_current_vllm_config(VllmConfig()), tempfile.TemporaryDirectory() as folder:
        init_distributed_environment(1, 0, f"file://{folder}/store", 0, backend="gloo")
        initialize_model_parallel()
    init_workspace_manager(torch.device(DEVICE))


@contextlib.contextmanager
def building(**kernel_options):
    """As while vLLM builds a model of bf16."""
    config = VllmConfig(kernel_config=kernel_options)
    config.compilation_config.custom_ops = ["none"]
    text = SimpleNamespace(model_type="llama")
    config.model_config = SimpleNamespace(
        dtype=torch.bfloat16, hf_text_config=text, hf_config=text, quantization_config=None
    )
    with set_current_vllm_config(config), set_default_torch_dtype(torch.bfloat16), torch.device(DEVICE):
        yield config


def quantisation(config):
    return config and get_quantization_config(config["quant_method"]).from_config(dict(config))
