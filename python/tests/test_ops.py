"""Every function of `tilewright.torch` behaves as PyTorch's own ops do, whatever follows the call."""

import pytest

pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("torch")

import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode

import tilewright as tw
from calls import NAMES, assert_same, call, caller, operands
from tilewright import torch as kernels

every_function = pytest.mark.parametrize("name", NAMES)


class Layer(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


TRACERS = {
    "make_fx": lambda function, tensors: make_fx(function)(*tensors),
    "make_fx before dispatch": lambda function, tensors: make_fx(function, pre_dispatch=True)(*tensors),
    "make_fx with symbols": lambda function, tensors: make_fx(function, tracing_mode="symbolic")(*tensors),
    "functionalize": lambda function, tensors: make_fx(torch.func.functionalize(function))(*tensors),
    "jit": lambda function, tensors: torch.jit.trace(function, tensors, check_trace=False),
    "export": lambda function, tensors: torch.export.export(Layer(function), tensors).module(),
}


def negated(tensor):
    """The same values, in memory that holds their negatives."""
    return torch._neg_view(-tensor)


def total(results):
    return sum(each.float().sum() for each in results if each.dtype.itemsize > 1)


@every_function
@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.filterwarnings("ignore:`torch.jit.trace` is deprecated")
def test_a_traced_graph_holds_the_op(device, name, tracer):
    if name in ("lora_expand", "rope_cache") and tracer == "functionalize":
        with pytest.raises(RuntimeError, match="alias annotations"):  # As for every custom op that writes.
            TRACERS[tracer](caller(name), operands(name, device))
        return
    traced = TRACERS[tracer](caller(name), operands(name, device))
    others = operands(name, device)
    assert_same(traced(*others), call(name, *others))


@every_function
def test_a_dispatch_mode_sees_the_op(device, name):
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            seen.append(str(function))
            return function(*arguments, **keywords or {})

    seen, tensors = [], operands(name, device)
    with Recorder():
        results = call(name, *tensors)
    assert seen[-1] == f"tilewright.{name}.default"
    assert_same(results, call(name, *tensors))


@every_function
def test_tensors_with_no_memory_give_results_of_the_right_layout(device, name):
    def layouts(tensors):
        return [(each.shape, each.stride(), each.dtype) for each in call(name, *tensors)]

    tensors = operands(name, device)
    fakes = torch._subclasses.FakeTensorMode()
    assert layouts([fakes.from_tensor(each) for each in tensors]) == layouts(tensors)
    assert layouts([each.to("meta") for each in tensors]) == layouts(tensors)


@every_function
def test_a_subclass_gets_the_call(device, name):
    class Tagged(torch.Tensor):
        pass

    first, second = operands(name, device), operands(name, device)
    results = call(name, *(each.as_subclass(Tagged) for each in first))
    assert {type(each) for each in results} == {Tagged}
    assert_same(results, call(name, *first))
    pairs = call(name, *map(TwoTensor, first, second))
    assert_same([each.b for each in pairs], call(name, *second))


@every_function
def test_the_negative_bit_counts_in_any_operand(device, name):
    tensors = operands(name, device)
    expected = call(name, *tensors)
    for i, each in enumerate(tensors):
        if each.dtype.itemsize > 1:
            assert_same(call(name, *tensors[:i], negated(each), *tensors[i + 1 :]), expected)


@every_function
def test_a_derivative_is_an_error(device, name):
    first, *rest = operands(name, device)
    expected = call(name, first, *rest)
    with forward_ad.dual_level(), pytest.raises(tw.Error, match=f"{name}.* has no derivative"):
        call(name, forward_ad.make_dual(first, torch.ones_like(first)), *rest)
    with pytest.raises(RuntimeError):
        torch.func.grad(lambda each: total(call(name, each, *rest)))(first)

    first.requires_grad_()
    with torch.no_grad():
        assert not any(each.requires_grad for each in call(name, first, *rest))
    torch.compiler.reset()
    for function in (caller(name), torch.compile(caller(name), fullgraph=True, backend="aot_eager")):
        results = function(first, *rest)
        assert_same(results, expected)
        if name == "sample_tokens":  # Integers have none to lose.
            continue
        with pytest.raises(tw.Error, match=f"{name}.* has no gradient"):
            (total(results) + first.sum()).backward()


@every_function
def test_one_compiled_graph_serves_every_batch(device, name):
    torch.compiler.reset()
    compiled = torch.compile(caller(name), fullgraph=True, backend="aot_eager")
    for m in (5, 2, 8, 19):
        tensors = operands(name, device, m)
        for each, larger in zip(tensors, operands(name, device, m + 1), strict=True):
            if each.shape != larger.shape:
                torch._dynamo.mark_dynamic(each, 0)
        with torch._dynamo.config.patch(error_on_recompile=True):
            assert_same(compiled(*tensors), call(name, *tensors))


@every_function
def test_a_config_reaches_the_kernel_through_the_op(device, name):
    torch.compiler.reset()
    function = caller(name, config={"num_warps": 4, "NO_SUCH_KNOB": 1})
    for each in (function, torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")):
        with pytest.raises(tw.InputError, match="NO_SUCH_KNOB"):
            each(*operands(name, device))


def test_a_misspelt_option_is_refused_under_a_tracer(device):
    with pytest.raises(TypeError, match="confg"):
        make_fx(caller("matmul", confg={}))(*operands("matmul", device))


def test_vmap_and_the_symbolic_tracer_take_a_function(device):
    a, b = operands("matmul", device)
    assert torch.equal(torch.vmap(kernels.matmul, (0, None))(a[:, None], b)[:, 0], kernels.matmul(a, b))
    traced = torch.fx.symbolic_trace(lambda left, right: kernels.matmul(left, right))
    assert torch.equal(traced(a, b), kernels.matmul(a, b))


@pytest.mark.parametrize("name", ["matmul", "block_fp8_linear", "group_quant", "token_quant", "router_gemm"])
def test_leading_axes_may_have_any_strides(device, name):
    x, *rest = operands(name, device, 6)
    crossed = x.view(2, 3, -1).transpose(0, 1)
    assert_same(call(name, crossed, *rest), call(name, crossed.contiguous(), *rest))


@pytest.mark.parametrize("padding", [1, 4])
@pytest.mark.parametrize("name", ["block_fp8_matmul", "block_int8_matmul"])
def test_the_column_major_scales_of_several_matrices_can_be_multiplied(device, name, padding):
    _, _, b, b_scale = operands(name, device)
    x = torch.randn(2, 3, 256, device=device).half()
    (q, padded), (_, plain) = (kernels.group_quant(x, 128, b.dtype, each) for each in (padding, 0))
    assert_same(call(name, padded, q, b, b_scale), call(name, plain, q, b, b_scale))


class TestWritingInPlace:
    @pytest.fixture(params=["function", "op", "arrays"])
    def expand(self, request, device):
        """Adds to the tensor that it is given."""
        x, weights, *batch, offsets, _ = operands("lora_expand", device)
        if request.param == "arrays":
            batch = tw.LoraBatch(*batch[:3], None, *batch[3:])
            return lambda out: tw.lora_expand(x, weights, batch, offsets.tolist(), out)
        function = (kernels if request.param == "function" else torch.ops.tilewright).lora_expand
        return lambda out: function(x, weights, *batch, 16, offsets, out)

    @pytest.fixture
    def out(self, device):
        return torch.ones(5, 24, device=device).half()

    def test_autograd_notices_if_it_had_saved_the_tensor(self, expand, out):
        product = torch.ones_like(out, requires_grad=True) * out
        expand(out[:])
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            product.sum().backward()

    def test_a_leaf_is_refused_and_stays_as_it_was(self, expand, out):
        with pytest.raises(RuntimeError, match=r"leaf|requires gradients"):
            expand(out.requires_grad_())
        assert (out == 1).all()

    def test_it_works_in_inference_mode(self, expand, out):
        with torch.inference_mode():
            made_there = out.clone()
            expand(made_there)
        expand(out)
        assert torch.equal(made_there, out)

    @pytest.mark.parametrize("expand", ["function", "op"], indirect=True)
    def test_the_gradient_of_what_is_added_to_passes_through(self, expand, out):
        tripled = 3 * out.requires_grad_()
        expand(tripled[:])
        tripled.sum().backward()
        assert (out.grad == 3).all()

    @pytest.mark.parametrize("expand", ["function", "op"], indirect=True)
    def test_the_output_may_have_the_negative_bit(self, expand, out):
        flipped = negated(out)
        expand(flipped)
        expand(out)
        assert torch.equal(flipped, out)


def test_offsets_count_as_they_are_now(device):
    *tensors, offsets, out = operands("lora_expand", device)
    for edge in (16, 8):
        offsets[1] = edge
        expected = call("lora_expand", *tensors, [0, edge, 24], out)
        assert_same(call("lora_expand", *tensors, offsets, out), expected)
        traced = make_fx(lambda *each, edge=edge: call("lora_expand", *each, [0, edge, 24], out))(*tensors)
        assert_same(traced(*tensors), expected)


def test_the_array_functions_refuse_what_they_cannot_honour(device):
    a, b = operands("matmul", device)
    out, weight = torch.zeros_like(a), torch.nn.Parameter(b)
    with pytest.raises(tw.InputError, match="a: it has the negative bit"):
        tw.matmul(negated(a), b, out)
    with pytest.raises(tw.InputError, match="b: it requires gradients"):
        tw.matmul(a, weight, out)
    with forward_ad.dual_level(), pytest.raises(tw.InputError, match="a: it requires gradients"):
        tw.matmul(forward_ad.make_dual(a, a), b, out)
    for tracer in ("make_fx", "make_fx before dispatch", "jit"):
        with pytest.raises(tw.InputError, match=r"Use tilewright\.torch"):
            TRACERS[tracer](lambda each: tw.matmul(each, b, out), (a,))
    with pytest.raises(tw.InputError, match="b: "):
        tw.matmul(a, TwoTensor(b, b), out)
    assert not out.any()
    with torch.no_grad():
        tw.matmul(a, weight, out)
    assert torch.equal(out, kernels.matmul(a, b))


class Subclass(torch.Tensor):
    pass


@pytest.mark.parametrize("kind", [torch.Tensor, Subclass])
def test_libtorch_and_python_give_the_same_answers(device, kind):
    """A plain tensor is asked about in C++, and a subclass through Python."""
    a, b = operands("matmul", device)
    out = torch.zeros_like(a).as_subclass(kind)
    version = out._version
    tw.matmul(a.as_subclass(kind), b, out)
    assert out._version == version + 1
    for wrong, message in [
        (negated(a), "a: it has the negative bit"),
        (a.clone().requires_grad_(), "a: it requires gradients"),
        (a.to("meta"), "a: .*meta"),
    ]:
        with pytest.raises(tw.InputError, match=message):
            tw.matmul(wrong.as_subclass(kind), b, out)
    with torch.inference_mode():
        unversioned = torch.zeros_like(a).as_subclass(kind)
    tw.matmul(a, b, unversioned)
    assert torch.equal(unversioned, out)


@pytest.mark.skipif(torch.__version__ < "2.10", reason="its libtorch lacks a function")
def test_a_warm_call_asks_python_nothing_about_plain_tensors(device):
    class Refusing(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, *_, **__):
            raise AssertionError(f"{function} was called, so python/libtorch.cpp does not suit this PyTorch")

    a, b = operands("matmul", device)
    out = torch.zeros_like(a)
    tw.matmul(a, b, out)
    with Refusing():
        tw.matmul(a, b, out)
