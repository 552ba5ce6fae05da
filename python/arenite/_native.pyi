from collections.abc import Callable, Hashable, Mapping, Sequence
from os import PathLike
from typing import Any, Self, TypeAlias, TypedDict, final, type_check_only

from numpy.typing import NDArray
from typing_extensions import disjoint_base

_Path: TypeAlias = str | PathLike[str]
_Array: TypeAlias = NDArray[Any]

__all__ = [
    "VERSION",
    "Caller",
    "Files",
    "Instance",
    "compile",
    "note_fork",
    "plan",
    "run_command",
    "write_calls",
]

VERSION: str

@type_check_only
class Description(TypedDict):
    trees: tuple[str, str] | None
    parameters: list[str]
    input_names: list[str | None]
    output_inputs: list[int | None]

@type_check_only
class Settings(TypedDict):
    target: str
    bounds: dict[str, int]
    quantized_io: bool
    require_integer: bool
    ram: int | None
    feed: tuple[int, int] | None
    slide: tuple[int, int] | None
    banks: str
    reuse: bool
    state: str | None
    data: list[_Path]
    replan: bool
    list_budgets: bool

@disjoint_base
class Caller:
    def __new__(cls, *_args: Any, **_kwargs: Any) -> Self: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def _shorten(
        self,
        arguments: int,
        instance: Instance,
        method: str,
        result: Sequence[Hashable] | Callable[[list[Any]], Any],
    ) -> None: ...

@final
class Files:
    def to_bytes(self) -> bytes: ...
    def save(self, path: _Path) -> None: ...
    def methods(self) -> list[str]: ...
    def sound(self) -> tuple[Files, list[str]]:
        """The files to run, and what to tell the user about them."""
    def describe(self, method: str) -> Description: ...
    def verify(self) -> tuple[str, str]:
        """The report as JSON, and as text."""
    def inspect(self) -> tuple[str, str, str]:
        """The summary as JSON, as text, and as text with the instructions."""
    @staticmethod
    def page(programs: Sequence[tuple[str, Files]]) -> str: ...

@final
class Instance:
    def __new__(
        cls, files: Files, method: str, convert: bool, threads: int, max_steps: int | None
    ) -> Self: ...
    def call(self, method: str, inputs: tuple[Any, ...]) -> list[Any]:
        """An input is an array, a tensor, a number, a string, None, or `...` if it is left out."""
    def reset(self) -> None: ...
    def state(self) -> dict[str, _Array]: ...
    def set_state(self, state: Mapping[str, _Array]) -> None: ...
    def first_difference(
        self,
        inputs: Mapping[int, _Array],
        reference: Sequence[tuple[str, Sequence[int], _Array]],
        rtol: float,
        atol: float,
    ) -> tuple[str, str] | None:
        """Makes a call. Gives the label of the first value that differs, and a message."""

def compile(
    sources: Sequence[tuple[str | None, bytes | _Path]], settings: Settings
) -> tuple[Files, list[str], list[str]]:
    """The program, the warnings about it, and a line for each piece of shared state."""

def note_fork() -> None: ...
def plan(
    buffers: _Path | Sequence[tuple[int, int, int, int, int | None]],
    capacity: int | None,
    budget: int | None,
) -> tuple[list[int], int, int, list[str]]: ...
def run_command(arguments: Sequence[str]) -> int: ...
def write_calls(
    path: _Path, calls: Sequence[tuple[Mapping[int, _Array], Sequence[_Array]]]
) -> None: ...
