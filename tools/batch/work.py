"""What is handed to a worker, on this machine or on a cluster."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Protocol


class HasPath(Protocol):
    @property
    def path(self) -> Path: ...


Work = Callable[[Any], Iterable[Any]]
"""Gives the results for one file."""
