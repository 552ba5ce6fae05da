"""Calling a program with NumPy arrays."""

import inspect
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import arenite
import numpy as np
import pytest
from support import DIGITS, FORMS, SAMPLE, assert_close, recorded

IMAGES = [image for (image,), _ in recorded(SAMPLE)]
COUNTDOWN = FORMS / "pt2_countdown/model.pt2"
X = np.arange(8, dtype=np.float32).reshape(2, 4)


@pytest.fixture
def scaled():
    return arenite.load(FORMS / "fixed_integer/model.pt2")


@pytest.mark.parametrize("target", ["portable", "host", "mcu"])
def test_the_sample_gives_pytorchs_dict(target):
    reader = arenite.compile(DIGITS, target=target)
    for inputs, outputs in recorded(SAMPLE):
        result = reader(*inputs)
        assert [*result] == ["digit", "chance", "looked_twice", "number"]
        assert_close([*result.values()], outputs)


def test_nested_arguments_go_by_key_whatever_their_order():
    program = arenite.load(FORMS / "pt2_keywords/model.pt2")
    (right, left, gain, shift), outputs = recorded(FORMS / "pt2_keywords")[0]
    batch = {"left": left, "right": right}
    for result in (
        program(batch, shift=shift, gain=gain),
        program(gain=gain, batch=batch, shift=shift),
        program(batch, gain, shift),
    ):
        assert type(result["extra"]) is list
        assert_close([result["score"], *result["extra"]], outputs)


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ([{"right": X}], {"gain": X, "shift": X}, r"input 1 \(batch_left: .*\) is not set"),
        ([{"right": X, "up": X}], {}, "batch has no key 'up'"),
        ([[X, X]], {}, r"batch must have the keys \['right', 'left'\]"),
        ([], {"gian": X}, r"no argument 'gian'; the method takes \(batch, gain, shift\)"),
        ([{}], {"batch": {}}, "'batch' is given twice"),
        ([{}, X, X, X], {}, "no argument 3"),
    ],
)
def test_arguments_that_do_not_fit_are_named(args, kwargs, message):
    with pytest.raises(arenite.CallError, match=message):
        arenite.load(FORMS / "pt2_keywords/model.pt2")(*args, **kwargs)


def test_a_fixed_number_may_be_left_out_but_not_changed(scaled):
    assert_close([scaled(X), scaled(X, 3), scaled(X, times=np.int64(3))], [X * 3] * 3)
    for other in (4, None, "3", X):
        with pytest.raises(arenite.CallError, match=r"input 1 \(times: 3\)"):
            scaled(X, other)


LAYOUTS = {
    "fortran": np.asfortranarray(X),
    "every other": np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": X[::-1, ::-1].copy()[::-1, ::-1],
    "byte-swapped": X.astype(X.dtype.newbyteorder()),
    "byte-swapped fortran": np.asfortranarray(X.astype(X.dtype.newbyteorder())),
    "misaligned and read-only": np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(2, 4),
    "broadcast": np.broadcast_to(X[0], (2, 4)),
    "subclass": X.view(np.recarray),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_array_is_read_by_its_values_in_any_layout(scaled, layout):
    x = LAYOUTS[layout]
    assert scaled(x).tolist() == (x * 3).tolist()


@pytest.mark.parametrize("dtype", ["float64", "float16", "int32", ">i4", "bool"])
def test_another_dtype_is_refused_unless_conversion_is_asked_for(scaled, dtype):
    x = X.astype(dtype)
    with pytest.raises(arenite.CallError, match=f"was given {x.dtype.name} elements") as caught:
        scaled(x)
    assert "convert=True" in caught.value.__notes__[0]
    assert_close([scaled.instance(convert=True)(x)], [x.astype(np.float32) * 3])


@pytest.mark.parametrize("dtype", ["uint16", "uint32", "complex64", "object", "U1", "V2", "m8[s]"])
def test_a_dtype_that_arenite_lacks_is_never_read(scaled, dtype):
    with pytest.raises(TypeError, match="has no dtype"):
        scaled.instance(convert=True)(np.zeros((2, 4), dtype))


def test_a_list_is_not_taken_for_an_array(scaled):
    with pytest.raises(TypeError, match="an input is a list"):
        scaled(X.tolist())


def test_a_python_number_stands_for_a_tensor_with_no_dimensions():
    assert arenite.load(COUNTDOWN)(2.5) == -0.5


def test_outputs_are_the_callers_own(scaled):
    first = scaled(X)
    scaled(X + 1)
    assert first.flags.owndata and first.flags.writeable
    assert_close([first], [X * 3])


def test_dynamic_sizes_go_from_nothing_to_their_bound():
    program = arenite.compile(FORMS / "pt2_unbounded_batch/model.pt2", bounds={"x:0": 9})
    for inputs, outputs in recorded(FORMS / "pt2_unbounded_batch"):
        assert_close([program(*inputs)], outputs)
    assert program(np.zeros((0, 4), np.float32)).shape == (0, 3)
    with pytest.raises(arenite.CallError, match="past its bound of 9"):
        program(np.zeros((10, 4), np.float32))


@pytest.mark.parametrize("file", ["model.pt2", "model.pte"])
def test_an_input_that_the_model_changes_is_changed_in_place(file):
    program, x = arenite.load(FORMS / "mutated_input" / file), np.asfortranarray(X)
    assert_close([program(x), x], [(X + 1) * 2, X + 1])
    with pytest.raises(arenite.CallError, match="give a writable array"):
        program(LAYOUTS["broadcast"])


def test_threads_with_their_own_instances_agree_with_a_serial_run():
    reader = arenite.load(DIGITS)

    def read(start):
        own = reader.instance()
        return [own(IMAGES[(start + i) % 5])["number"].item() for i in range(200)]

    with ThreadPoolExecutor(8) as pool:
        assert [*pool.map(read, range(8))] == [*map(read, range(8))]


def test_a_call_on_several_threads_keeps_its_bits():
    one, two = arenite.load(DIGITS), arenite.load(DIGITS, threads=2)
    assert [*map(one, IMAGES)] == [*map(two, IMAGES)]
    with pytest.raises(ValueError, match="choose from 1 to"):
        one.instance(threads=0)


def test_threads_that_share_an_instance_take_turns():
    total = arenite.load(FORMS / "pt2_methods/forward.pt2")
    with ThreadPoolExecutor(4) as pool:
        [*pool.map(total, [np.ones_like(X)] * 1000)]
    assert (total.state()["total"] == 1000).all()


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs POSIX signals")
def test_other_threads_run_during_an_endless_call_and_a_signal_ends_it():
    program, refusals = arenite.load(COUNTDOWN), []

    def interrupt(*_):
        try:
            program.reset()
        except arenite.Error as error:
            refusals.append(str(error))
            raise KeyboardInterrupt from None

    def keep_signalling():
        while not ended.wait(0.01):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    ended, before = threading.Event(), signal.signal(signal.SIGUSR1, interrupt)
    other = threading.Thread(target=keep_signalling)
    other.start()
    with pytest.raises(KeyboardInterrupt):
        program(float("inf"))
    ended.set()
    other.join()
    signal.signal(signal.SIGUSR1, before)
    assert "a call is under way" in refusals[0]
    assert program(1.5) == -0.5


def test_a_limit_on_steps_ends_an_endless_call_and_counts_each_call_anew():
    program = arenite.load(COUNTDOWN, max_steps=1000).instance(threads=2)
    with pytest.raises(arenite.CallError, match="1000"):
        program(float("inf"))
    assert {program(50.5).item() for _ in range(20)} == {-0.5}


def test_torch_is_not_imported():
    script = f"import sys, arenite; arenite.load({str(COUNTDOWN)!r})(1.5); print([*sys.modules])"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "'arenite'" in modules and "'torch'" not in modules


def test_a_method_shows_its_inputs_and_outputs():
    reader = arenite.load(DIGITS)
    method = reader.method("forward")
    assert method.inputs == [arenite.Value("image", "float32", (8, 8), dynamic=False)]
    assert [it.name for it in method.outputs] == ["digit", "chance", "looked_twice", "number"]
    assert str(inspect.signature(method)) == str(inspect.signature(reader)) == "(image)"
