"""Compiles PyTorch models into fixed-arena programs, and runs them.

`compile` and `load` give a `Program`, which is called as its module was. `check` compares one with
eager PyTorch. Only `check`, `record` and compiling an `ExportedProgram` need torch.
"""

from . import _native
from ._call import Call
from ._compile import Bank, compile, load
from ._eager import check, record
from ._errors import CallError, CompileError, Error, MismatchError
from ._plan import Buffer, Packing, plan
from ._program import Method, Program
from ._reports import Report, Summary, inspect, verify
from ._signature import Value

__version__: str = _native.VERSION

__all__ = [
    "Bank",
    "Buffer",
    "Call",
    "CallError",
    "CompileError",
    "Error",
    "Method",
    "MismatchError",
    "Packing",
    "Program",
    "Report",
    "Summary",
    "Value",
    "check",
    "compile",
    "inspect",
    "load",
    "plan",
    "record",
    "verify",
]
