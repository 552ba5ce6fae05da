"""What can be said of a program without running it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from . import _native
from ._compile import Path, Source, open_files
from ._page import in_frame


@dataclass(frozen=True, repr=False)
class Report:
    """What `verify` found. It is true if the program passed, and prints as the command does."""

    verdict: Literal["proved", "assumed", "violation", "unknown"]
    passed: bool
    data: Mapping[str, Any]
    """All that `arenite verify --json` prints."""
    _text: str

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self._text


@dataclass(frozen=True, repr=False)
class Summary:
    """What a program holds. It prints as the command does, and a notebook draws its memory."""

    data: Mapping[str, Any]
    """All that `arenite inspect --json` prints."""
    listing: str
    """What it prints, with the instructions too."""
    _text: str
    _programs: list[tuple[str, _native.Files]]

    @property
    def methods(self) -> dict[str, Mapping[str, Any]]:
        """The part of `data` on each method, by its name."""
        return {method["name"]: method for method in self.data["methods"]}

    def html(self) -> str:
        """A page that draws the memory, offset against time, and loads nothing else."""
        return _native.Files.page(self._programs)

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return in_frame(self.html())


def verify(source: Source, *, strict: bool = False) -> Report:
    """Shows that a program's memory plan cannot corrupt a value, or how it can.

    A foreign program passes under stated assumptions, unless `strict` asks for a proof.
    """
    as_json, text = open_files(source).verify()
    data = json.loads(as_json)
    passed = data["verdict"] == "proved" or (data["verdict"] == "assumed" and not strict)
    return Report(data["verdict"], passed, data, text)


def inspect(
    source: Source, *, beside: Source | None = None, data: Path | Iterable[Path] = ()
) -> Summary:
    """Describes a program's methods and memory. `beside` is drawn next to it, at the same scale."""
    files = open_files(source, data, list_budgets=True)
    programs = [(_title(source, "Program"), files)]
    if beside is not None:
        programs.append(
            (_title(beside, "The other program"), open_files(beside, list_budgets=True))
        )
    as_json, text, listing = files.inspect()
    return Summary(json.loads(as_json), listing, text, programs)


def _title(source: Source, default: str) -> str:
    if not isinstance(source, str | os.PathLike):
        return default
    return os.fsencode(source).decode(errors="replace")
