"""The limits on what is read, and the faults that every reader reports in the same words."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from depthmark.calibration import InputError

MAX_PIXELS = 4096 * 4096
MAX_POINTS = 6_000_000  # of a mesh, a cloud or a grid of points
MAX_TRIANGLES = 2 * MAX_POINTS
MAX_BYTES = 512 * 2**20  # of a scan or mesh, once decompressed


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {what} is over the limit of {limit:,}")


def check_size(height: int, width: int, limit: int = MAX_PIXELS) -> None:
    """Refuse the size in a header before anything is allocated for it."""
    if height < 1 or width < 1:
        raise InputError(f"damaged: its size is given as {width}x{height}")
    check_limit(height * width, limit, f"pixels ({width}x{height})")


def check_complete(found: int, promised: int, what: str) -> None:
    if found < promised:
        raise InputError(f"cut short: it has {found:,} of {promised:,} {what}")


@contextmanager
def library_errors(kind: str) -> Iterator[None]:
    """Around a library's parser, which may raise anything at all for a bad file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise InputError(f"cut short, damaged or not {kind}: {error!s:.200}") from error
