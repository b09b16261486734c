"""Where `detect`'s lines go: standard output, or a file that is written in place."""

import io
import sys
import zlib
from contextlib import suppress
from pathlib import Path

from depthmark.calibration import InputError
from depthmark.stream.output import naming, private_file, refuse_overwrite

_PIECE_BYTES = 2**20


class StandardOutput:
    def __init__(self) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # file names in CSV, whatever the locale

    def write(self, text: str) -> None:
        print(text, end="", flush=True)


class ResultFile:
    """`size` and `crc` are those of all that has been written, or passed over by `go_on_from`.

    With `keep`, nothing that is in the file already is lost: what is written must agree with it.
    """

    def __init__(self, path: Path, keep: bool, force: bool) -> None:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file")
        if not (keep and path.exists()):
            refuse_overwrite(path, force)
            private_file(path, force).close()
        path.chmod(0o600)
        self.size = self.crc = 0
        self._path, self._old_size, self._file = path, path.stat().st_size, path.open("r+b")

    def go_on_from(self, size: int, crc: int) -> None:
        while piece := self._file.read(min(size - self.size, _PIECE_BYTES)):
            self._count(piece)
        if (self.size, self.crc) != (size, crc):
            raise self._mismatch()

    def write(self, text: str) -> None:
        data = text.encode()
        there = self._file.read(len(data)) if self.size < self._old_size else b""
        if not data.startswith(there):
            raise self._mismatch()
        try:
            self._file.write(data[len(there) :])
            self._file.flush()
        except OSError as error:
            raise naming(self._path, error) from error
        self._count(data)

    def check_ended(self) -> None:
        if self.size < self._old_size:
            raise self._mismatch()

    def close(self) -> None:
        with suppress(OSError):  # `write` has reported it
            self._file.close()

    def _count(self, data: bytes) -> None:
        self.size, self.crc = self.size + len(data), zlib.crc32(data, self.crc)

    def _mismatch(self) -> InputError:
        return InputError(
            f"{self._path} cannot be resumed: it was made with other options, inputs or another "
            "model, or has been edited; to start again, pass --force and no --resume"
        )
