"""The one way that kernels are compiled."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

WHOLE_VECTORS = 16  # a loop over a multiple of this has no slow remainder

# Everything but the promise that there is no NaN or infinity, which users' data would break.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_CHECKING = getattr(numba.config, "BOUNDSCHECK", False)
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": _FAST_MATH,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, and keep the result on disk where that is possible."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the package nor the home folder can be written to
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def entry(function: Function) -> Function:
    """A `kernel` that only Python calls, and always with the types of its first call.

    Working out the types of named tuples takes longer than some kernels do, so it is done once.
    With numba's bounds checks on, as in a test, it is done each time, to check that promise.
    """
    dispatcher: Any = kernel(function)
    compiled = None

    def call(*arguments: object) -> Any:
        nonlocal compiled
        if compiled is None or _CHECKING:
            compiled = dispatcher.compile(tuple(map(numba.typeof, arguments)))
            assert len(dispatcher.signatures) == 1, dispatcher.signatures
        return compiled(*arguments)

    return cast(Function, call)


def subroutine(function: Function, inline: bool = False) -> Function:
    """Compile `function` for other kernels alone. It may not allocate or return arrays.

    With no Python entry it compiles sooner, and with no reference counts it is free to call.
    """
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(**options, forceinline=inline)(function))


def helper(function: Function) -> Function:
    """A `subroutine` that is small enough to be copied into each caller."""
    return subroutine(function, inline=True)


@helper
def three(matrix: np.ndarray, row: int) -> tuple[Any, Any, Any]:
    """The first three numbers of a row. Unpacking the row itself would check its length."""
    return matrix[row, 0], matrix[row, 1], matrix[row, 2]


class _Cache(FunctionCache):
    """What `cache=True` gives, with three changes. They are why numba has a narrow upper bound."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple:
        # numba watches only a kernel's own file, and would miss an upgrade of what it calls.
        # Helpers and constants come from this package, or from the kernel's own.
        folders = Path(__file__).parent, Path(self._py_func.__code__.co_filename).parent
        return *super()._index_key(sig, codegen), *map(_source_digest, folders)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first import all that it can compile, which is a third of our start-up.
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk only means compiling again next time
            super().save_overload(sig, data)


@cache
def _source_digest(folder: Path) -> str:
    sources = sorted(folder.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()


@cache
def _announce() -> None:
    logging.getLogger("depthmark").info("Compiling kernels. Later runs start at once.")


class _Announcer(event.Listener):
    def on_start(self, _: event.Event) -> None:
        _announce()

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
