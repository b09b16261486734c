"""What leaves the program: files, whole and for their owner alone, and text for a terminal."""

import io
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from depthmark.calibration import InputError

_NAME_KEPT = 40  # characters: any ending, and no more than a file system allows


def printable(text: str) -> str:
    """`text` with control codes spelt out, so that a file cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def make_printable(line: logging.LogRecord) -> bool:
    """The filter on our log, so that no caller has to think of it."""
    line.msg, line.args = printable(line.getMessage()), ()
    return True


def explained(error: BaseException) -> str:
    """What to tell a user of `error`: a file's name and the cause, without an error number."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def refuse_overwrite(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise InputError(f"{path} exists; pass --force to overwrite it")


def private_folder(folder: Path) -> None:
    """Make `folder`, and its missing parents, for their owner alone. Others are left as is."""
    if not folder.is_dir():
        private_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)


def private_file(path: Path, force: bool) -> BinaryIO:
    """Open a new file for its owner alone, to write in place so that it survives a kill."""
    private_folder(path.parent)
    if force and path.is_file():
        path.unlink()  # the old file may be open to others
    mode = "wb" if force else "xb"
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))  # type: ignore[return-value]


@contextmanager
def whole_file(path: Path, force: bool) -> Iterator[Path]:
    """Yield an empty hidden file with the same ending to write to. It becomes `path` on success.

    Only its owner can open it. An `OSError` in writing it, such as a full disk's, names `path`.
    """
    refuse_overwrite(path, force)
    private_folder(path.parent)
    try:
        handle, name = tempfile.mkstemp(f"-{path.name[-_NAME_KEPT:]}", ".partial-", path.parent)
    except OSError as error:
        raise naming(path, error) from error
    os.close(handle)
    partial = Path(name)
    try:
        yield partial
        partial.chmod(0o600)  # a library may have put a file of its own there
        partial.replace(path)
    except OSError as error:
        if error.filename in (None, name):
            raise naming(path, error) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def name_standard_output() -> None:
    """From now on, an `OSError` in writing results to a redirected standard output says so."""
    if (old := sys.__stdout__) and old is sys.stdout and not old.isatty():
        buffer = io.BufferedWriter(_StandardOutput(old.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(buffer, old.encoding, old.errors, line_buffering=True)


class _StandardOutput(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())  # the exit would try again
            raise naming("standard output", error) from error


def naming(file: Path | str, error: OSError) -> OSError:
    """`error`, as one about `file`."""
    return OSError(error.errno, error.strerror or str(error), str(file))
