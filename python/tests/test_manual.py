"""Runs the Python in the manual. The tests of the command run its other blocks."""

import re
import shlex
import shutil

import pytest
from support import ROOT, SAMPLE, command

PAGES = sorted(ROOT.glob("*.md")) + sorted(
    page for page in ROOT.glob("[!.]*/*.md") if page.parent.name != "target"
)
HEAVY = ("torch", "executorch", "transformers")


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL
    )


def needs(script):
    return [name for name in HEAVY if re.search(rf"\b(import {name}|{name}\.)", script)]


def scripts():
    """Each page's blocks as one script, and apart from that those ahead of its first use of torch."""
    for page in PAGES:
        name, parts = page.relative_to(ROOT).as_posix(), blocks(page, "python")
        light = next((at for at, part in enumerate(parts) if needs(part)), len(parts))
        if light > 0:
            yield pytest.param("".join(parts[:light]), id=name)
        if light < len(parts):
            yield pytest.param("".join(parts), id=f"{name} with torch")


def run(script, folder):
    for name in needs(script):
        pytest.importorskip(name, reason=f"{name} is not installed; `.ci/run torch` installs it")
    names = {"__name__": "__main__"}
    if needs(script):
        import torch

        # What a page leaves to its reader.
        names |= {"torch": torch, "model": torch.nn.Tanh(), "example_inputs": (torch.ones(3),)}
    shutil.copytree(SAMPLE, folder / "sample")
    (folder / "page.py").write_text(script, "utf-8")
    exec(compile(script, folder / "page.py", "exec"), names)  # noqa: S102


@pytest.mark.parametrize("script", [*scripts()])
def test_a_pages_python_runs(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(script, tmp_path)


def test_the_tutorials_commands_accept_the_files_that_its_python_writes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs/from-pytorch.md"
    run("".join(blocks(page, "python")), tmp_path)
    lines = "".join(blocks(page, "sh")).splitlines()
    said = [command(*shlex.split(line, comments=True)[1:]) for line in lines]
    assert {each.returncode for each in said} == {0}
    assert "match: all 10 recorded outputs" in said[0].stderr
