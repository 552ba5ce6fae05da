"""A program that is ready to be called."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Mapping
from functools import partial
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._errors import CallError
from ._page import in_frame
from ._signature import Signature, Value
from ._values import Array, overlap, overwrite, to_native, to_numpy


class Settings(NamedTuple):
    """What `load` describes."""

    convert: bool = False
    threads: int = 1
    max_steps: int | None = None
    data: tuple[str, ...] = ()


_DEFAULTS = Settings()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_native.note_fork)


class Program(_native.Caller):
    """One instance of a program, from `compile` or `load`. Its state lasts from call to call.

    Calling it calls `forward`, or the only method; see `Method`.

    Threads that call one instance take turns. For them to run at once, give each an `instance()`.
    """

    def __init__(self, files: _native.Files, settings: Settings = _DEFAULTS) -> None:
        self._files, self._settings = files, settings
        names = self.methods
        first = "forward" if "forward" in names or not names else names[0]
        convert, threads, max_steps, _ = settings
        self._instance = _native.Instance(files, first, convert, threads, max_steps)
        self._main = self.method(first) if first == "forward" or len(names) == 1 else None
        if self._main:
            self._main._shorten_for(self)

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        return (self._main or self.method("forward"))._call(*args, **kwargs)

    @property
    def __signature__(self) -> inspect.Signature | None:
        return self._main.__signature__ if self._main else None

    def __bytes__(self) -> bytes:
        return self._files.to_bytes()

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a copy has the program, its settings and its present state."""
        from ._compile import load

        return partial(load, **self._settings._asdict()), (bytes(self),), self.state()

    def __setstate__(self, state: Mapping[str, Array]) -> None:
        self.set_state(state)

    def __repr__(self) -> str:
        methods = (f"{name}{Signature(self._files.describe(name))}" for name in self.methods)
        return f"<arenite.Program {', '.join(methods)}>"

    def _repr_html_(self) -> str:
        return in_frame(self._files.page([("Program", self._files)]))

    @property
    def methods(self) -> tuple[str, ...]:
        """The names of its methods."""
        return tuple(self._files.methods())

    def method(self, name: str) -> Method:
        """The method of this name. Methods share the state that has one name in them."""
        return Method(self, name)

    def instance(
        self,
        *,
        convert: bool | None = None,
        threads: int | None = None,
        max_steps: int | None = None,
    ) -> Program:
        """Another instance, with the same weights in memory and the initial state.

        It has this one's settings, except those that are given; see `load`.
        """
        given = {"convert": convert, "threads": threads, "max_steps": max_steps}
        changes: dict[str, Any] = {name: it for name, it in given.items() if it is not None}
        return Program(self._files, self._settings._replace(**changes))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the `.pte`, whole or not at all. It holds the initial state, not the present."""
        self._files.save(path)

    def reset(self) -> None:
        """Gives the state its initial values again."""
        self._instance.reset()

    def state(self) -> dict[str, Array]:
        """A copy of the state, by the names of the module's buffers."""
        return {name: to_numpy(array) for name, array in self._instance.state().items()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Overwrites some or all of the state with arrays or tensors of its dtypes and shapes."""
        arrays = {name: np.asarray(to_native(value)) for name, value in state.items()}
        self._instance.set_state(arrays)


class Method(_native.Caller):
    """One method of a `Program`. It takes the module's arguments, and returns what that did.

    The results are copies: torch tensors if any input is one, and else NumPy arrays.
    """

    def __init__(self, program: Program, name: str) -> None:
        self._files, self._instance, self._name = program._files, program._instance, name
        self._signature = Signature(program._files.describe(name))
        self._shorten_for(self)

    def __repr__(self) -> str:
        return f"<arenite.Method {self._name}{self._signature}>"

    @property
    def __signature__(self) -> inspect.Signature:
        return self._signature.for_inspect()

    @property
    def inputs(self) -> list[Value]:
        """The name, dtype and shape of each input, with any lists and dicts flattened."""
        return self._values("inputs")

    @property
    def outputs(self) -> list[Value]:
        """Those of each output."""
        return self._values("outputs")

    def _values(self, side: str) -> list[Value]:
        methods = json.loads(self._files.inspect()[0])["methods"]
        return [Value.of(it) for one in methods if one["name"] == self._name for it in one[side]]

    def _shorten_for(self, caller: _native.Caller) -> None:
        signature = self._signature
        if signature.is_flat and not signature.mutated:
            result = signature.keys or signature.result
            caller._shorten(len(signature), self._instance, self._name, result)

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        signature = self._signature
        inputs = signature.inputs(args, kwargs)
        for position, _ in signature.mutated:
            if isinstance(given := inputs[position], np.ndarray) and not given.flags.writeable:
                raise CallError(f"the model changes input {position}, so give a writable array")
            for other, array in enumerate(inputs):
                if other != position and overlap(given, array):
                    raise CallError(
                        f"the model changes input {position}, which shares its memory with "
                        f"input {other}; give one of them as a copy"
                    )
        outputs = self._instance.call(self._name, inputs)
        for position, output in signature.mutated:
            overwrite(inputs[position], outputs[output])
        return signature.result(outputs)
