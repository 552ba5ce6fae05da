"""Portable programs give PyTorch's answers under stock ExecuTorch, where its kernels would not."""

import math

import arenite
import pytest

torch = pytest.importorskip("torch")
runtime = pytest.importorskip("executorch.runtime")
pytest.importorskip("torch.ao.quantization.fx._decomposed")
pytest.importorskip("executorch.kernels.quantized")

F, Dim, quantized = torch.nn.functional, torch.export.Dim, torch.ops.quantized_decomposed
torch.manual_seed(0)
GAPS = torch.randn(1, 2, 8, 8).masked_fill(torch.rand(1, 2, 8, 8) < 0.1, math.nan)
LEVELS, SCALES = torch.randint(-9, 9, (3, 4), dtype=torch.int8), torch.rand(3)
INT8 = (-128, 127, torch.int8)


class Function(torch.nn.Module):
    def __init__(self, function, **buffers):
        super().__init__()
        self.function = function
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def narrow(x, start):
    start = start.item()
    torch._check(start >= -5)
    torch._check(start <= 3)
    return x.narrow(0, start, 2)


def segment_sums(x, index):
    zeros = x.new_zeros(2, 2)
    return zeros.index_add(0, index, x), zeros.scatter_add(0, index[:, None].expand_as(x), x)


def sized(*shape, axis, sizes):
    calls = [(torch.randn(*shape[:axis], size, *shape[axis:]),) for size in sizes]
    return calls, {"inputs": ({axis: Dim.DYNAMIC(max=80)},)}


def fixed(*inputs):
    return [inputs], None


CASES = {
    "max_pool1d": (lambda x: F.max_pool1d(x, 3, 1, 1, return_indices=True), fixed(GAPS[0])),
    "max_pool3d": (lambda x: F.max_pool3d(x, 2), fixed(GAPS[None])),
    "sign": (torch.sign, fixed(GAPS)),
    "empty_product": (lambda x: x.T @ x, sized(3, axis=0, sizes=(4, 0))),
    "empty_batch_product": (lambda x: x.mT @ x, sized(2, 3, axis=1, sizes=(4, 0))),
    "nearest": (lambda x: F.interpolate(x, None, (2.1, 1.1)), fixed(torch.randn(1, 2, 7, 9))),
    "nearest_dynamic": (
        lambda x: F.interpolate(x, None, 2.1),
        sized(1, 2, 9, axis=2, sizes=(7, 3, 12, 70)),
    ),
    "narrow": (narrow, ([(torch.randn(5), torch.tensor(start)) for start in (1, -3)], None)),
    "segment_sums": (segment_sums, fixed(torch.ones(600, 2).bfloat16(), torch.zeros(600).long())),
    "int8_zero_points": (
        lambda q, s, z: quantized.dequantize_per_channel(q, s, z, 0, *INT8),
        fixed(LEVELS, SCALES, LEVELS[:, 0].clone()),
    ),
    "float32_scales": (
        lambda x, s, z: quantized.quantize_per_channel(x, s, z, 0, *INT8),
        fixed(torch.randn(3, 4), SCALES, LEVELS[:, 0].clone()),
    ),
    "choose_qparams": (
        lambda x: quantized.choose_qparams.tensor(x, -128, 127, 1e-7, torch.int8),
        fixed(torch.tensor([-1.0, 254.0]).half()),
    ),
    "to_bfloat16": (
        lambda q: quantized.dequantize_per_tensor(q, 0.1, 1, *INT8, out_dtype=torch.bfloat16),
        fixed(LEVELS),
    ),
}


def in_stock(program):
    return runtime.Runtime.get().load_program(bytes(program))


@pytest.mark.parametrize("name", CASES)
def test_a_call_that_stock_gets_wrong_is_respelled(name):
    function, (calls, sizes) = CASES[name]
    module = Function(lambda _, *inputs: function(*inputs))
    program = arenite.compile(torch.export.export(module, calls[0], dynamic_shapes=sizes))
    stock = in_stock(program)
    method = stock.load_method("forward")
    for call in calls:
        wanted = torch.utils._pytree.tree_leaves(function(*call))
        for given in method.execute(list(call)), torch.utils._pytree.tree_leaves(program(*call)):
            torch.testing.assert_close(list(given), wanted, equal_nan=True)


def methods(start, **functions):
    x = torch.zeros(3)
    exports = {
        name: torch.export.export(Function(function, total=torch.full((3,), start)), (x,))
        for name, function in functions.items()
    }
    return in_stock(arenite.compile(exports))


def test_a_method_without_state_leaves_anothers_alone():
    program = methods(0.0, add=lambda m, x: m.total.add_(x) * 1, other=lambda _, x: x.sin().exp())
    x, add = torch.tensor([1.0, 2.0, 3.0]), program.load_method("add")
    add.execute([x])
    program.load_method("other").execute([x])
    assert add.execute([x])[0].tolist() == [2, 4, 6]


@pytest.mark.parametrize("start", [0.0, 100.0])
def test_loading_a_method_leaves_shared_state_alone(start):
    program = methods(start, add=lambda m, x: m.total.add_(x) * 1, peek=lambda m, x: m.total + x)
    x = torch.tensor([1.0, 2.0, 3.0])
    program.load_method("add").execute([x * 10])
    assert (program.load_method("peek").execute([x])[0] - start).tolist() == [11, 22, 33]
