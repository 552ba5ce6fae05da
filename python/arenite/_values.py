"""Users' tensors as the native module takes them, and back. Nothing here imports torch."""

from __future__ import annotations

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

BFLOAT16 = np.dtype([("bfloat16", np.int16)])
"""NumPy has no bfloat16, so its bits travel under a dtype that nothing else has."""


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def to_native(value: Any) -> Any:
    """A tensor or a NumPy scalar as an array, which may share its memory. Other values stay."""
    if not is_torch(value):
        return np.asarray(value) if isinstance(value, np.generic) else value
    torch = sys.modules["torch"]
    if value.dtype is torch.bfloat16:
        return value.resolve_neg().view(torch.int16).numpy(force=True).view(BFLOAT16)
    return value.numpy(force=True)


def to_torch(array: Array) -> Any:
    torch = sys.modules["torch"]
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def to_numpy(value: Any) -> Any:
    """Widens bfloat16 to float32, which loses nothing."""
    if type(value) is not np.ndarray or value.dtype != BFLOAT16:
        return value
    bits = value.view(np.uint16).astype(np.uint32)
    bits <<= 16
    return bits.view(np.float32)


def overlap(first: Any, second: Any) -> bool:
    """Whether two arrays or tensors have any element in the same memory."""
    arrays = [to_native(first), to_native(second)]
    if not all(isinstance(array, np.ndarray) for array in arrays):
        return False
    return first is second or bool(np.shares_memory(*arrays))


def overwrite(target: Any, elements: Any) -> None:
    """Changes the caller's own array or tensor, as the module would have."""
    if is_torch(target):
        target.detach().copy_(elements)
    elif isinstance(target, np.ndarray):
        target[...] = to_numpy(to_native(elements))
