"""Running compiled code on torch's own OpenMP threads.

Those threads spin for a while after each torch operation, so a second pool would find the cores taken. Numba's
`parallel=True` is such a pool on macOS and Windows, and aborts a forked data loader on Linux.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_BYTES, _INT, _LONG = ir.IntType(8).as_pointer(), ir.IntType(32), ir.IntType(64)
_MEMBER = ir.FunctionType(ir.VoidType(), [_BYTES])
_GOMP_PARALLEL = ir.FunctionType(ir.VoidType(), [_MEMBER.as_pointer(), _BYTES, _INT, _INT])
_SETTINGS = 3  # the ledger, the shares and the jobs, which come before a kernel's own arguments
_fork: Any = None


@cache
def openmp() -> int:
    """The address of `GOMP_parallel` in the OpenMP library that torch uses, or 0 if it has none, as on Windows."""
    function = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return (function and ctypes.cast(function, ctypes.c_void_p).value) or 0


def new_ledger() -> np.ndarray:
    """Counts the shares that were taken, and those that failed."""
    return np.zeros(2, np.int64)


def with_team(part: Any) -> Callable[..., None]:
    """A function to compile, `(openmp, threads, ledger, shares, jobs, *arguments)`, for the compiled `part`.

    Each of the threads calls `part(share, start, stop, *arguments)` for one share after another, until none is left.
    With no `openmp`, only the calling thread does.
    """
    # Numba caches by a function's file and name, and cannot cache a closure over `part`. So this passes for `part`.
    source = part.py_func.__code__
    code = _run.__code__.replace(
        co_filename=source.co_filename, co_firstlineno=source.co_firstlineno, co_name=source.co_name
    )
    function = FunctionType(code, {"__name__": part.__module__, "_fork": _forking(part)})
    function.__qualname__ = part.__qualname__
    return function


def _run(openmp: int, threads: int, *arguments: Any) -> None:
    _fork(openmp, threads, arguments)


def _forking(part: Any) -> Any:
    @intrinsic
    def fork(typing: Any, openmp: Any, threads: Any, arguments: Any) -> Any:
        compiled = part.get_compile_result(types.none(*[types.int64] * 3, *arguments.types[_SETTINGS:]))

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            member = _member(context, builder.module, compiled, arguments)
            shared = builder.bitcast(cgutils.alloca_once_value(builder, values[2]), _BYTES)
            with builder.if_else(cgutils.is_null(builder, values[0])) as (alone, together):
                with alone:
                    builder.call(member, [shared])
                with together:
                    parallel = builder.inttoptr(values[0], _GOMP_PARALLEL.as_pointer())
                    builder.call(parallel, [member, shared, values[1], _INT(0)])

        return types.none(types.int64, types.int32, arguments), generate

    return fork


def _member(context: Any, module: Any, compiled: Any, kinds: Any) -> Any:
    """What each thread runs: a C function of a pointer to the tuple of arguments."""
    context.add_linking_libs([compiled.library])
    function = ir.Function(module, _MEMBER, module.get_unique_name("member"))
    function.linkage = "internal"
    builder = ir.IRBuilder(function.append_basic_block())
    packed = builder.load(builder.bitcast(function.args[0], context.get_value_type(kinds).as_pointer()))
    ledger, shares, jobs, *arguments = cgutils.unpack_tuple(builder, packed)
    counts = context.make_array(kinds[0])(context, builder, ledger).data

    take = function.append_basic_block()
    builder.branch(take)
    builder.position_at_end(take)
    share = builder.atomic_rmw("add", counts, _LONG(1), "monotonic")
    with builder.if_then(builder.icmp_signed(">=", share, shares)):
        builder.ret_void()
    bounds = [builder.sdiv(builder.mul(jobs, builder.add(share, _LONG(end))), shares) for end in (0, 1)]
    call = context.call_internal_no_propagate
    status, _ = call(builder, compiled.fndesc, compiled.signature, [share, *bounds, *arguments])
    with builder.if_then(status.is_error, likely=False):
        builder.atomic_rmw("add", builder.gep(counts, [_INT(1)]), _LONG(1), "monotonic")
    builder.branch(take)
    return function
