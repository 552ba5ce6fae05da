"""Compiling, loading and describing files, and the command that comes with the package."""

import copy
import html
import json

import arenite
import numpy as np
import pytest
from support import DIGITS, FORMS, SAMPLE, assert_close, command, recorded

CORRUPT = FORMS / "pte_sibling_conds/model.pte"


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, []),
        ({"target": "mcu", "ram": "min"}, ["--target", "mcu", "--ram", "min"]),
        ({"target": "mcu", "reuse": False}, ["--target", "mcu", "--no-reuse"]),
        (
            {"banks": [arenite.Bank("a", 4096, align=8, bar=["image"]), arenite.Bank("b", 65536)]},
            ["--bank", "a=4K:8", "--bank", "b=64K", "--bar", "image=a"],
        ),
    ],
)
def test_compile_gives_the_bytes_that_the_command_does(tmp_path, options, flags):
    arenite.compile(DIGITS, **options).save(tmp_path / "ours.pte")
    assert command("compile", DIGITS, "-o", tmp_path / "theirs.pte", *flags).returncode == 0
    assert (tmp_path / "ours.pte").read_bytes() == (tmp_path / "theirs.pte").read_bytes()


def test_a_fed_program_takes_rows_and_gives_the_whole_images_answer():
    stripes = DIGITS.parent.parent / "firmware/models/stripes.pt2"
    image = np.tile(np.arange(96, dtype="f") // 5 % 2 * 0.7, (1, 1, 96, 1))
    program = arenite.compile(stripes, target="mcu", feed=(2, 8))
    answers = [program(rows) for rows in np.split(image, 12, 2)]
    assert answers[-1] == arenite.compile(stripes)(image) == 1


def test_errors_speak_of_pythons_arguments():
    with pytest.raises(arenite.CompileError, match=r'bounds=\{"x:0": N\}'):
        arenite.compile(FORMS / "pt2_unbounded_batch/model.pt2")
    with pytest.raises(arenite.CompileError, match=r"feed=\(9, 1\)"):
        arenite.compile(DIGITS, feed=(9, 1))


def test_a_program_survives_as_bytes_and_being_planned_anew():
    program = arenite.load(bytes(arenite.compile(DIGITS.read_bytes())))
    inputs, _ = recorded(SAMPLE)[0]
    assert program(*inputs)["digit"] == 3
    assert arenite.compile(program, target="mcu")(image=inputs[0])["digit"] == 3


@pytest.mark.parametrize(
    ("file", "exception"),
    [
        ("near_misses/state_dict.pt", arenite.Error),
        ("near_misses/cut_in_program.pte", arenite.Error),
        ("pt2_unsupported/model.pt2", arenite.CompileError),
        ("no_such_file.pt2", FileNotFoundError),
    ],
)
def test_an_error_has_the_commands_message(tmp_path, file, exception):
    with pytest.raises(exception) as caught:
        arenite.compile(FORMS / file)
    said = command("compile", FORMS / file, "-o", tmp_path / "out.pte")
    assert (said.returncode, said.stderr) == (2, f"error: {caught.value}\n")


@pytest.mark.parametrize(
    ("source", "options", "exception"),
    [
        (DIGITS, {"target": "fast"}, ValueError),
        (DIGITS, {"data": "weights.ptd"}, ValueError),
        (DIGITS, {"banks": [arenite.Bank("tiny", 64)]}, arenite.CompileError),
        ({"forward": CORRUPT}, {}, ValueError),
        ({}, {}, ValueError),
        (3, {}, TypeError),
    ],
)
def test_options_that_make_no_sense_are_refused(source, options, exception):
    with pytest.raises(exception):
        arenite.compile(source, **options)


def test_weights_come_from_a_ptd():
    folder = FORMS / "pte_external_weights"
    with pytest.raises(arenite.Error, match="kept outside the program"):
        arenite.load(folder / "model.pte")
    inputs, outputs = recorded(folder)[0]
    for open_ in (arenite.load, arenite.compile):
        assert_close([open_(folder / "model.pte", data=folder / "model.ptd")(*inputs)], outputs)


def test_a_copy_finds_the_ptd_again(monkeypatch, tmp_path):
    folder = FORMS / "pte_external_weights"
    monkeypatch.chdir(folder)
    program = arenite.load("model.pte", data="model.ptd").instance()
    monkeypatch.chdir(tmp_path)
    inputs, outputs = recorded(folder)[0]
    assert_close([copy.deepcopy(program)(*inputs)], outputs)


def test_a_bank_takes_no_lone_name_for_a_list():
    with pytest.raises(TypeError, match="list of names"):
        arenite.Bank("sram", 4096, pin="image")


def test_a_stock_programs_getters_give_python_values():
    program = arenite.load(FORMS / "pte_methods/model.pte")
    getters = ["get_max_length", "get_scale", "get_is_causal", "get_stop_ids"]
    assert repr([program.method(name)() for name in getters]) == "[128, 0.25, True, (2, 7)]"
    with pytest.raises(arenite.Error, match='no method "get_size"; choose one of'):
        program.method("get_size")


def test_verify_rejects_a_corrupting_plan_and_proves_its_repair():
    report = arenite.verify(CORRUPT)
    assert (bool(report), report.verdict) == (False, "violation")
    assert f"{report}\n" == command("verify", CORRUPT).stdout
    repaired = arenite.compile(CORRUPT)
    assert arenite.verify(repaired, strict=True)
    for inputs, outputs in recorded(CORRUPT.parent):
        assert_close([repaired(*inputs)], outputs)


def test_only_a_strict_verify_rejects_assumptions():
    stock = FORMS / "fixed_integer/model.pte"
    assert (bool(arenite.verify(stock)), bool(arenite.verify(stock, strict=True))) == (True, False)


@pytest.mark.parametrize("file", [DIGITS, FORMS / "pte_xnnpack/model.pte"])
def test_inspect_says_what_the_command_does(file):
    summary = arenite.inspect(file)
    assert summary.data == json.loads(command("inspect", file, "--json").stdout)
    assert str(summary) == command("inspect", file, "--brief").stdout
    assert summary.listing == command("inspect", file).stdout


def test_a_notebook_gets_the_memory_map_with_names_as_text():
    program = arenite.compile({'"><b>': DIGITS})
    summary = arenite.inspect(program, beside=CORRUPT)
    assert summary.html().count("<svg") == 2 and "<b>" not in summary.html()
    for frame in (program._repr_html_(), summary._repr_html_()):
        assert frame.count("<") == 2 and "<svg" in html.unescape(frame)


def test_plan_packs_buffers_from_python_or_from_a_file(tmp_path):
    (tmp_path / "buffers.csv").write_text("id,lower,upper,size\na,0,3,64\nb,2,4,32\nc,3,6,64\n")
    buffers = [(0, 3, 64), (2, 4, 32), (3, 6, 64)]
    packing = arenite.plan(buffers)
    assert (packing.height, packing.lower_bound, packing.fits) == (96, 96, True)
    assert arenite.plan(tmp_path / "buffers.csv") == packing
    assert not arenite.plan(buffers, capacity=95).fits
    pinned = [arenite.Buffer(0, 2, 8, offset=4), arenite.Buffer(1, 2, 8, alignment=16)]
    assert arenite.plan(pinned).offsets == [4, 16]
    with pytest.raises(arenite.Error, match="buffer 0 ends before it starts"):
        arenite.plan([(3, 0, 64)])


def test_plan_warns_of_a_misspelt_column(tmp_path):
    (tmp_path / "buffers.csv").write_text("id,lower,upper,size,alignement\na,0,3,64,16\n")
    with pytest.warns(UserWarning, match='"alignement" has no effect'):
        arenite.plan(tmp_path / "buffers.csv")


def test_the_command_has_its_exit_statuses(tmp_path):
    assert command("--version").stdout == f"arenite {arenite.__version__}\n"
    assert command("run", DIGITS, "--calls", SAMPLE / "calls.npz").returncode == 0
    np.savez(tmp_path / "wrong.npz", np.zeros((8, 8), np.float32), out0=np.int64(-1))
    assert command("run", DIGITS, "--calls", tmp_path / "wrong.npz").returncode == 1
    assert command("frobnicate").returncode == 2


def test_a_tflite_gives_micros_answers_and_its_state_can_be_read_and_set():
    folder = FORMS.parent / "tflite/recurrent_int8"
    (first, _), (second, wanted), *_ = recorded(folder)
    program = arenite.load((folder / "model.tflite").read_bytes())
    program(*first)
    saved = program.state()
    assert_close(program(*second), wanted)
    program.reset()
    program.set_state(saved)
    assert_close(program(*second), wanted)
