"""The packer on its own."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from typing import NamedTuple

from . import _native


class Buffer(NamedTuple):
    """Bytes that are live from the step `lower` until just before the step `upper`."""

    lower: int
    upper: int
    size: int
    alignment: int = 1
    offset: int | None = None
    """The offset that it must have."""


@dataclass(frozen=True)
class Packing:
    """The lowest packing that was found."""

    offsets: list[int]
    """In the order of the buffers."""
    height: int
    """The bytes that they need."""
    lower_bound: int
    """No packing is lower than this."""
    fits: bool
    """Whether the height is within the capacity, if one was given."""


def plan(
    buffers: Iterable[Buffer | tuple[int, int, int]] | str | PathLike[str],
    *,
    capacity: int | None = None,
    budget: int | None = None,
) -> Packing:
    """Gives offsets to buffers, so that those that are live together share no byte.

    Args:
        buffers: The buffers, or the path of a CSV file as `arenite plan` takes it.
        capacity: Stop at the first packing within this many bytes. Without it, minimise.
        budget: The most steps of work to do.
    """
    rows = buffers if isinstance(buffers, str | PathLike) else [Buffer(*row) for row in buffers]
    offsets, height, lower_bound, remarks = _native.plan(rows, capacity, budget)
    for remark in remarks:
        warnings.warn(remark, stacklevel=2)
    return Packing(offsets, height, lower_bound, capacity is None or height <= capacity)
