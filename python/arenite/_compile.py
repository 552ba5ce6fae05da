"""From exports and files to programs."""

from __future__ import annotations

import io
import json
import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from . import _native
from ._program import Program, Settings

if TYPE_CHECKING:
    from torch.export import ExportedProgram

Path: TypeAlias = str | PathLike[str]
Source: TypeAlias = "ExportedProgram | Program | Path | bytes"
Target: TypeAlias = Literal["portable", "host", "mcu"]


@dataclass(frozen=True)
class Bank:
    """One memory to plan into."""

    name: str
    bytes: int
    _: KW_ONLY
    align: int = 1
    pin: Sequence[str] = ()
    """Tensors, by PyTorch's names, that must be here."""
    bar: Sequence[str] = ()
    """Tensors that must not be here."""
    state: bool = False
    """Whether it holds all the state and nothing else."""

    def __post_init__(self) -> None:
        if isinstance(self.pin, str) or isinstance(self.bar, str):
            raise TypeError("`pin` and `bar` each take a list of names; put the name in one")


def compile(
    source: Source | Mapping[str, Source],
    *,
    target: Target = "portable",
    bounds: Mapping[str, int] | None = None,
    banks: Iterable[Bank] = (),
    ram: int | Literal["min"] | None = None,
    feed: tuple[int, int] | None = None,
    slide: tuple[int, int] | None = None,
    quantized_io: bool = False,
    require_integer: bool = False,
    reuse: bool = True,
    state: Literal["shared", "separate"] | None = None,
    data: Path | Iterable[Path] = (),
) -> Program:
    """Compiles an export, or plans a program anew, as `arenite compile` does.

    Args:
        source: An `ExportedProgram`, or the path or the bytes of a `.pt2`, a `.tflite` or a
            `.pte`. A mapping gives the export of each method.
        target: "portable" also runs on ExecuTorch, "host" takes the least time, and "mcu" the
            least RAM and flash.
        bounds: Upper bounds for sizes that the export leaves open, such as `{"x:0": 16}`.
        banks: The memories to plan into, best first.
        ram: The most bytes for arenas, tables and scratch on a 32-bit machine, or "min" for the
            least. To meet it, chains of layers run a row at a time.
        feed: An axis of the first input, and the rows along it that each call takes. The call that
            completes an image has its outputs.
        slide: An axis of the first input, and the new frames along it that each call takes. The
            outputs are those for the latest window.
        quantized_io: Whether a quantized model takes and gives integers.
        require_integer: Whether it is an error for any layer to run in floats.
        reuse: Without it, every tensor has bytes of its own, as a reference for other plans.
        state: What buffers of one name in several exports are. By default they are shared,
            and it is an error if other weights of one name differ.
        data: The `.ptd` files with the weights of a `.pte`.
    """
    if not (ram is None or ram == "min" or (isinstance(ram, int) and ram > 0)):
        raise ValueError(f'`ram` is {ram!r}; give a number of bytes, or "min"')
    settings: _native.Settings = {
        "target": target,
        "ram": 0 if ram == "min" else ram,
        "feed": feed,
        "slide": slide,
        "bounds": dict(bounds or {}),
        "banks": json.dumps({"banks": [asdict(bank) for bank in banks]}),
        "quantized_io": quantized_io,
        "require_integer": require_integer,
        "reuse": reuse,
        "state": state,
        "data": _paths(data),
        "replan": True,
        "list_budgets": False,
    }
    return Program(_compile(source, settings, stacklevel=3))


def load(
    source: Source,
    *,
    data: Path | Iterable[Path] = (),
    convert: bool = False,
    threads: int = 1,
    max_steps: int | None = None,
) -> Program:
    """Opens a `.pte` or a `.bpte`, or compiles a model for "host", as `arenite run` does.

    A program whose memory plan can corrupt a value is repaired in memory, with a warning.

    Args:
        source: A path, or the bytes of the file.
        data: The `.ptd` files with its weights.
        convert: Whether inputs of another dtype are converted, such as float64 for float32.
        threads: How many share out the large operators of a call. The outputs keep their bits.
        max_steps: A call fails once it has run this many instructions. By default it may loop for
            ever.
    """
    paths = _paths(data)
    files, remarks = open_files(source, paths).sound()
    for warning in remarks:
        warnings.warn(warning, stacklevel=2)
    # A copy or a pickle opens the weights again, perhaps from another working directory.
    weights = source._settings.data if isinstance(source, Program) else map(os.path.abspath, paths)
    return Program(files, Settings(convert, threads, max_steps, tuple(weights)))


def open_files(
    source: Source, data: Path | Iterable[Path] = (), *, list_budgets: bool = False
) -> _native.Files:
    """A program's files, whether or not it can run."""
    if isinstance(source, Program):
        return source._files
    settings: _native.Settings = {
        "target": "host",
        "ram": None,
        "feed": None,
        "slide": None,
        "bounds": {},
        "banks": json.dumps({"banks": []}),
        "quantized_io": False,
        "require_integer": False,
        "reuse": True,
        "state": None,
        "data": _paths(data),
        "replan": False,
        "list_budgets": list_budgets,
    }
    return _compile(source, settings, stacklevel=4)


def _compile(
    source: Source | Mapping[str, Source], settings: _native.Settings, stacklevel: int
) -> _native.Files:
    named = source.items() if isinstance(source, Mapping) else [(None, source)]
    if not named:
        raise ValueError("there is nothing to compile; give at least one method")
    files, remarks, shared = _native.compile([(name, _file(it)) for name, it in named], settings)
    for line in shared:
        print(f"arenite: {line}", file=sys.stderr)
    for remark in remarks:
        warnings.warn(remark, stacklevel=stacklevel)
    return files


def _paths(data: Path | Iterable[Path]) -> list[Path]:
    return [data] if isinstance(data, str | PathLike) else [*data]


def _file(source: Any) -> bytes | Path:
    if isinstance(source, str | PathLike):
        return source
    if isinstance(source, bytes | bytearray | memoryview | Program):
        return bytes(source)
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(source, torch.export.ExportedProgram):
        raise TypeError(
            f"a {type(source).__name__} is not an export or a path; for a module, give "
            "torch.export.export(module.eval(), example_inputs)"
        )
    for spec in source.call_spec:
        _name_namedtuples(spec)
    saved = io.BytesIO()
    torch.export.save(source, saved)
    return saved.getvalue()


def _name_namedtuples(spec: Any) -> None:
    """torch exports a named tuple, but saves it only once it has been given a name."""
    pytree = sys.modules["torch.utils._pytree"]
    cls = spec.context
    if pytree.is_namedtuple_class(cls) and cls not in pytree.SUPPORTED_SERIALIZED_TYPES:
        name = f"{cls.__module__}.{cls.__qualname__}"
        pytree._register_namedtuple(cls, serialized_type_name=name)
    for index in range(spec.num_children):
        _name_namedtuples(spec.child(index))
