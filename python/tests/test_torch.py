"""Exports, torch's tensors and containers, and comparing with eager PyTorch."""

import dataclasses
import subprocess
import sys
from collections import OrderedDict
from typing import NamedTuple

import arenite
import numpy as np
import pytest
from support import DIGITS, command

torch = pytest.importorskip("torch", reason="torch is not installed; `.ci/run torch` installs it")
nn = torch.nn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def compiled(function, *args, **options):
    return arenite.compile(torch.export.export(Function(function), args, **options))


class Smoother(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Linear(4, 8), nn.Sequential(nn.Tanh(), nn.Linear(8, 2))
        self.register_buffer("level", torch.ones(8))

    def forward(self, X, *, gain=1.0, shift=None):
        self.level.mul_(0.5).add_(self.embed(X))
        return self.head(self.level) * gain + (0 if shift is None else shift)


def test_tensors_in_give_tensors_out_and_arrays_give_arrays():
    module, x = Smoother().eval(), torch.randn(4)
    program = arenite.compile(torch.export.export(module, (x,)))
    torch.testing.assert_close(program(X=x), module(x))
    np.testing.assert_allclose(program(x.numpy()), module(x).detach().numpy(), rtol=1e-5)
    assert type(program(x.numpy())) is np.ndarray
    program.set_state({"level": module.level})
    torch.testing.assert_close(program(x), module(x))


def test_a_tensor_is_read_by_its_values_in_any_form():
    x = torch.randn(1, 2, 3, 4)
    program = compiled(lambda x: x + 1, x)
    for form in (
        x.to(memory_format=torch.channels_last),
        x.repeat_interleave(2, dim=3)[..., 1::2],
        x[:, :1].expand_as(x),
        x.clone().requires_grad_(),
        nn.Parameter(x),
        torch.complex(x, x).conj().imag,
        torch._neg_view(x),
        torch.cat([x * 2, x])[1:],
    ):
        assert torch.equal(program(form), form + 1)
    for dtype in (torch.bfloat16, torch.float64):
        with pytest.raises(arenite.CallError, match=f"given {str(dtype)[6:]} elements"):
            program(x.to(dtype))


def test_a_tensor_without_elements_at_hand_is_never_read():
    program = compiled(lambda x: x + 1, torch.ones(2))
    for form in (torch.ones(2, device="meta"), torch.ones(2).to_sparse(), torch.ones(2).cfloat()):
        with pytest.raises((TypeError, NotImplementedError)):
            program(form)


def test_tensors_may_be_empty_and_outlive_their_program():
    shapes = (({0: torch.export.Dim("rows", max=4)},),)
    program = compiled(lambda x: x + 1, torch.ones(3, 2), dynamic_shapes=shapes)
    some, none = program(torch.ones(4, 2)), program(torch.ones(0, 2))
    del program
    assert (some.add_(1).tolist(), none.shape) == ([[3, 3]] * 4, (0, 2))


def test_a_torch_without_dlpacks_exchange_works_too():
    script = f"""
import arenite, torch
del torch.Tensor.__dlpack_c_exchange_api__
assert type(arenite.load({str(DIGITS)!r})(torch.ones(8, 8))["digit"]) is torch.Tensor
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "int32", "int64"])
def test_integers_keep_their_dtype(dtype):
    x = torch.arange(6).view(2, 3).to(getattr(torch, dtype))
    torch.testing.assert_close(compiled(lambda x: x.t().clone(), x)(x), x.t(), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_floats_keep_their_dtype(dtype):
    x = torch.randn(3, 3).to(getattr(torch, dtype))
    program = compiled(lambda x: (x * 2, x[0, 0]), x)
    torch.testing.assert_close(program(x.t()), (x.t() * 2, x[0, 0]), rtol=0, atol=0)


def test_float32_stands_for_bfloat16_in_numpy():
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3, dtype=torch.bfloat16))

        def forward(self, x):
            return self.total.add_(x).sum()

    program = arenite.compile(torch.export.export(Total(), (torch.ones(3).bfloat16(),)))
    result = program(np.float32([1, 2, -0.5]))
    assert (result.dtype, result) == (np.float32, 2.5)
    other = program.instance()
    other.set_state(program.state())
    assert other.state()["total"].tolist() == [1, 2, -0.5]


def test_the_bfloat16_of_ml_dtypes_is_understood():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    program = compiled(lambda x: x * 2, torch.ones(2, 2).bfloat16())
    x = np.array([[1, 2], [3, -4.5]], bfloat16).T
    assert program(x).tolist() == [[2, 6], [4, -9]]


class Pair(NamedTuple):
    low: torch.Tensor
    high: torch.Tensor


@dataclasses.dataclass
class Reading:
    value: torch.Tensor
    error: torch.Tensor | None = None
    weight: torch.Tensor | None = None


torch.export.register_dataclass(Reading, serialized_type_name="tests.Reading")

RESULTS = {
    "one in a tuple": lambda x: (x + 1,),
    "nothing": lambda x: None,
    "nested": lambda x: [x + 1, {"a": (x * 2, None), 3: []}, 7, "text"],
    "ordered": lambda x: OrderedDict(b=x + 1, a=x * 2),
    "tuple keys": lambda x: {("a",): x + 1, ("b", 1): x * 2},
    "named tuple": lambda x: Pair(x - 1, x + 1),
    "torch's own": lambda x: x.max(0),
    "dataclass": lambda x: Reading(x + 1, weight=x * 2),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_the_result_has_the_modules_structure(kind):
    x = torch.arange(3.0)
    assert repr(compiled(RESULTS[kind], x)(x)) == repr(RESULTS[kind](x))


def test_arguments_may_be_named_tuples_and_dataclasses():
    a, b = torch.randn(2, 3)
    program = compiled(
        lambda p, r: p.low - p.high * r.weight, Pair(a, b), Reading(a + 1, None, b + 1)
    )
    torch.testing.assert_close(program(Pair(b, a), Reading(a, None, b)), b - a * b)
    with pytest.raises(arenite.CallError, match="must have the keys"):
        program(Pair(b, a), Reading(a, b, None))


def test_a_dynamic_integer_is_given_and_returned_as_an_int():
    shapes = ((None, torch.export.Dim.DYNAMIC),)
    program = compiled(lambda x, n: (x * n, n + 1), torch.ones(2), 5, dynamic_shapes=shapes)
    assert repr(program(torch.ones(2), 7)) == repr((torch.full((2,), 7.0), 8))


def test_a_tensor_that_the_model_changes_is_changed_in_place():
    program, whole = compiled(lambda x: x.add_(1).sum(), torch.zeros(2)), torch.zeros(4)
    assert (program(whole[::2]), whole.tolist()) == (2, [1, 0, 1, 0])


def test_a_module_is_not_taken_for_an_export():
    with pytest.raises(TypeError, match="torch.export.export"):
        arenite.compile(Smoother())


@pytest.mark.parametrize("target", ["portable", "host", "mcu"])
def test_check_gives_a_fresh_program_and_leaves_the_module_alone(target):
    module = Smoother().eval()
    calls = [arenite.Call(x, shift=x[:2], gain=2.0) for x in torch.randn(4, 4)]
    program = arenite.check(module, calls, target=target)
    assert module.level.tolist() == program.state()["level"].tolist() == [1] * 8


def test_check_takes_dynamic_shapes():
    calls, rows = [torch.randn(n, 4) for n in (3, 8, 1)], torch.export.Dim("rows", max=8)
    program = arenite.check(nn.Linear(4, 2), calls, dynamic_shapes=({0: rows},))
    assert program(torch.randn(5, 4)).shape == (5, 2)


@pytest.fixture
def spoiled(monkeypatch):
    """Makes the compiler wrong: it doubles the named weight."""

    def spoil(name):
        def wrong_compile(export, **options):
            weight = export.state_dict[name].data
            weight *= 2
            program = arenite.compile(export, **options)
            weight /= 2
            return program

        monkeypatch.setattr("arenite._eager.compile", wrong_compile)

    return spoil


@pytest.mark.parametrize("target", ["portable", "host"])
def test_check_names_the_first_layer_that_the_program_gets_wrong(spoiled, target):
    convolutions = [nn.Conv2d(3, 3, 1), nn.MaxPool2d(2), nn.Conv2d(3, 5, 1), nn.MaxPool2d(2)]
    module = nn.Sequential(nn.Sequential(*convolutions), nn.Flatten(), nn.Linear(20, 2))
    spoiled("0.2.weight")
    with pytest.raises(arenite.MismatchError, match=r"layer '0.2' \(Conv2d\)") as caught:
        arenite.check(module, [torch.randn(1, 3, 8, 8)], target=target)
    assert (caught.value.call, caught.value.layer, caught.value.node) == (0, "0.2", "conv2d_1")


def test_check_finds_a_wrong_layer_in_an_arm_that_a_later_call_takes(spoiled):
    class Gated(nn.Module):
        def __init__(self):
            super().__init__()
            self.rare, self.head = nn.Linear(4, 4), nn.Linear(4, 2)

        def forward(self, x):
            return self.head(torch.cond(x.sum() > 0, lambda x: self.rare(x), torch.neg, (x,)))

    spoiled("rare.weight")
    with pytest.raises(arenite.MismatchError) as caught:
        arenite.check(Gated(), [-torch.ones(4), -torch.ones(4), torch.ones(4)])
    assert (caught.value.call, caught.value.layer) == (2, "rare")


def test_check_finds_a_wrong_layer_in_a_loop(spoiled):
    class Repeated(nn.Module):
        def __init__(self):
            super().__init__()
            self.step = nn.Linear(4, 4, bias=False)

        def forward(self, x):
            def body(i, x):
                return i + 1, self.step(x * i) + 1

            return torch.while_loop(lambda i, x: i < 3, body, (torch.tensor(0), x))[1]

    spoiled("step.weight")
    with pytest.raises(arenite.MismatchError, match=r"is linear\[1\]") as caught:
        arenite.check(Repeated(), [torch.ones(4)])
    assert caught.value.layer == "step"


def test_check_sees_wrong_state_before_it_reaches_an_output(spoiled):
    class Delay(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Linear(4, 4)
            self.register_buffer("last", torch.zeros(4))

        def forward(self, x):
            before = self.last.clone()
            self.last.copy_(self.embed(x))
            return before

    spoiled("embed.bias")
    with pytest.raises(arenite.MismatchError, match="call 0: the state 'last' differs") as caught:
        arenite.check(Delay(), [torch.ones(4)])
    assert caught.value.layer == "embed"


@pytest.mark.filterwarnings("ignore")
def test_check_names_the_layer_whose_python_state_the_export_froze():
    class Counter(nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    module = nn.Sequential(nn.Linear(4, 4), Counter(), nn.Linear(4, 2))
    with pytest.raises(arenite.MismatchError, match="The export itself differs") as caught:
        arenite.check(module, [torch.ones(4)] * 3)
    assert (caught.value.call, caught.value.layer, caught.value.node) == (1, "1", None)


def test_record_writes_calls_that_the_command_accepts(tmp_path):
    class Mixed(Smoother):
        def forward(self, x, label, *, gain, shift):
            return super().forward(x.add_(1), gain=gain, shift=shift), None, x.bfloat16(), 2

    module, (a, b) = Mixed().eval(), torch.randn(2, 4)
    calls = [
        arenite.Call(a, "left", gain=0.1, shift=a[:2].clone()),
        arenite.Call(b, "left", shift=b[:2].clone(), gain=0.1),
    ]
    arenite.record(module, calls, tmp_path / "calls.npz")
    arenite.check(module, calls).save(tmp_path / "model.pte")
    said = command("run", tmp_path / "model.pte", "--calls", tmp_path / "calls.npz")
    assert "match: all 8 recorded outputs" in said.stderr


def test_record_numbers_the_keys_of_every_call_as_those_of_the_first(tmp_path):
    module, (a, b) = Function(lambda it: it["a"] - it["b"]), torch.randn(2, 3)
    with torch.inference_mode():
        arenite.record(module, [({"a": a, "b": b},), ({"b": b, "a": a},)], tmp_path / "calls.npz")
    assert np.load(tmp_path / "calls.npz")["call1.in0"].tolist() == a.tolist()
    with pytest.raises(ValueError, match="call 1 has other arguments"):
        arenite.record(module, [({"a": a, "b": b},), ({"a": a},)], tmp_path / "calls.npz")


def test_one_array_as_two_inputs_is_refused_if_the_model_changes_it():
    class Bump(torch.nn.Module):
        def forward(self, x, y):
            x.add_(1)
            return y * 2

    program = arenite.compile(torch.export.export(Bump(), (torch.zeros(2), torch.zeros(2))))
    x = torch.zeros(4)
    assert program(x[::2], x[1::2]).tolist() == [0, 0]
    for first, second in (x[:2], x[:2]), (x[:2], x[1:3]), (x.numpy()[:2], x[:2]):
        with pytest.raises(arenite.CallError, match="shares its memory with input 1"):
            program(first, second)
