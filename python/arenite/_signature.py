"""From a module's arguments to a method's flat inputs, and from its flat outputs to the result."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping, Sequence
from keyword import iskeyword
from typing import TYPE_CHECKING, Any, NamedTuple

from ._errors import CallError
from ._trees import Tree

if TYPE_CHECKING:
    from ._native import Description

_LEAF: Mapping[str, Any] = {"type": None, "context": None, "children_spec": []}


class Value(NamedTuple):
    """One of a method's flat inputs or outputs."""

    name: str | None
    dtype: str | None
    """None for what is not a tensor, as is the shape."""
    shape: tuple[int, ...] | None
    """The largest, if it is dynamic."""
    dynamic: bool

    @classmethod
    def of(cls, summary: Mapping[str, Any]) -> Value:
        """From its part of what `arenite inspect --json` prints."""
        shape = None if summary.get("shape") is None else tuple(summary["shape"])
        return cls(summary.get("name"), summary.get("dtype"), shape, bool(summary.get("dynamic")))


class Signature:
    """The parameters of one method, and the shape of its result."""

    def __init__(self, method: Description) -> None:
        inputs, outputs = method["input_names"], method["output_inputs"]
        self._parameters, result = _from_trees(method) or _flat(inputs, len(outputs))
        self._positions = {tree.path: at for at, tree in enumerate(self._parameters)}
        self.is_flat = all(tree.kind is None for tree in self._parameters)
        ahead = outputs[: len(outputs) - result.leaves]
        self.mutated = [(at, output) for output, at in enumerate(ahead) if at is not None]
        """Each input that the method changes, and the output that has its new value."""
        self.result = result.builder(len(ahead))
        """Makes what the module returned of the method's outputs."""
        is_plain_dict = result.kind == "builtins.dict" and result.is_flat and not ahead
        self.keys = result.keys if is_plain_dict else None
        """Those of the result, if it is a dict of just the outputs."""

    def __len__(self) -> int:
        return len(self._parameters)

    def __str__(self) -> str:
        return f"({', '.join(self._positions)})"

    def for_inspect(self) -> inspect.Signature:
        """A name that Python cannot spell, as a `.tflite`'s often is, leaves only `*args`."""
        parameter = inspect.Parameter
        if not all(name.isidentifier() and not iskeyword(name) for name in self._positions):
            return inspect.Signature([parameter("args", parameter.VAR_POSITIONAL)])
        kind = parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([parameter(name, kind) for name in self._positions])

    def inputs(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        """The leaves of the arguments, with `...` for those that are left out."""
        if kwargs or len(args) != len(self._parameters):
            args = self._bind(args, kwargs)
        if self.is_flat:
            return args
        leaves: list[Any] = []
        for tree, argument in zip(self._parameters, args, strict=True):
            tree.flatten(argument, leaves)
        return tuple(leaves)

    def _bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        given, count = len(args), len(self._parameters)
        if given > count:
            raise CallError(f"there is no argument {given - 1}; the method takes {self}")
        arguments = [*args] + [...] * (count - given)
        for name, value in kwargs.items():
            position = self._positions.get(name)
            if position is None:
                raise CallError(f"there is no argument {name!r}; the method takes {self}")
            if position < given:
                raise CallError(f"{name!r} is given twice; give it by position or by name")
            arguments[position] = value
        return tuple(arguments)


def _from_trees(method: Description) -> tuple[list[Tree], Tree] | None:
    """Nothing if the program has no specs, or none that fit the method."""
    try:
        (_, arguments), (_, result) = map(json.loads, method["trees"] or ())
        positional, keyword = arguments["children_spec"]
        specs = positional["children_spec"] + keyword["children_spec"]
        count = len(positional["children_spec"])
        names = method["parameters"][:count] or [f"arg{at}" for at in range(count)]
        names += json.loads(keyword["context"])
        parameters = [Tree(spec, str(name)) for spec, name in zip(specs, names, strict=True)]
        returned = Tree(result, "the result")
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        return None
    fits = sum(tree.leaves for tree in parameters) == len(method["input_names"])
    return (
        (parameters, returned) if fits and returned.leaves <= len(method["output_inputs"]) else None
    )


def _flat(inputs: Sequence[str | None], outputs: int) -> tuple[list[Tree], Tree]:
    parameters = [Tree(_LEAF, name or f"arg{at}") for at, name in enumerate(inputs)]
    several = {**_LEAF, "type": "builtins.tuple", "children_spec": [_LEAF] * outputs}
    return parameters, Tree(_LEAF if outputs == 1 else several, "the result")
