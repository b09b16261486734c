"""A folder of files made from many inputs, in which nothing is overwritten or half written.

Workers write into a hidden folder, and one process moves each file into place in the inputs' order.
So names do not depend on which worker was first, and work that is done twice does no harm.
"""

import filecmp
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple

from depthmark.calibration import InputError, load_camera
from depthmark.stream.formats import stem
from depthmark.stream.output import naming, private_folder, refuse_overwrite


class Staged(NamedTuple):
    """A finished file at `path`, in a folder of its own, to be called `name` and its suffix."""

    path: Path
    name: Path

    @property
    def staging(self) -> Path:
        return self.path.parent.parent


def stage(staging: Path, name: Path, suffix: str) -> Staged:
    """A new place in `staging` for a worker to write to."""
    return Staged(Path(mkdtemp(dir=staging), f"{name.name}{suffix}"), name)


def output_names(paths: Sequence[Path]) -> list[Path]:
    """Each input's name without its extension, under as many of its folders as tell them apart.

    Inputs that differ in nothing but the extension keep it.
    """
    paths = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (links stay as named)
    try:
        root = os.path.commonpath([path.parent for path in paths if path.exists()])
        full = [path.relative_to(root) if path.exists() else Path(path.name) for path in paths]
    except (ValueError, OSError):  # no file is there, or they are on several drives
        full = [Path(path.name) for path in paths]
    short = [path.parent / stem(path) for path in full]
    uses = Counter(map(_folded, short))
    return [
        name if uses[_folded(name)] == 1 else path for name, path in zip(short, full, strict=True)
    ]


class OutFolder:
    """Moves staged files into `folder`. Even with `force`, none of the `inputs` is replaced.

    A job that is `resumed` may replace a file with the very same bytes.
    """

    def __init__(
        self, folder: Path, staging: Path, inputs: Sequence[Path], force: bool, resumed: bool
    ) -> None:
        self.staging = staging
        self._folder, self._force, self._resumed = folder, force, resumed
        self._inputs = {_folded(os.path.realpath(path)) for path in inputs}
        self._taken: set[str] = set()

    def take(self, targets: Iterable[Path | str]) -> None:
        """Never give these as free names."""
        self._taken.update(_folded(os.path.abspath(target)) for target in targets)  # noqa: PTH100

    def place(self, staged: Staged, target: Path) -> None:
        """Move `staged` to its `free_name`, with the camera file beside it if it has one."""
        if _folded(os.path.realpath(target)) in self._inputs and target.exists():
            raise InputError(f"{target} is one of the inputs; write to another folder")
        same = (
            self._resumed and target.is_file() and filecmp.cmp(staged.path, target, shallow=False)
        )
        refuse_overwrite(target, self._force or same)
        private_folder(target.parent)
        if (camera := staged.path.with_name("camera.json")).exists():
            from depthmark.stream.formats.writers import write_camera

            write_camera(load_camera(camera), target, self._force)
            camera.unlink()
        staged.path.replace(target)
        staged.path.parent.rmdir()

    def free_name(self, staged: Staged) -> Path:
        suffix = staged.path.name.removeprefix(staged.name.name)
        target = self._folder / f"{staged.name}{suffix}"
        for number in count(2):
            if _folded(os.path.abspath(target)) not in self._taken:  # noqa: PTH100
                break
            target = self._folder / f"{staged.name}-{number}{suffix}"
        self.take([target])
        return target


@contextmanager
def out_folder(
    folder: Path, inputs: Sequence[Path], force: bool, tag: str | None = None, resumed: bool = False
) -> Iterator[OutFolder]:
    """A job with a `tag` clears away what it had staged when it was last killed."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder")
    private_folder(folder)
    prefix = f".partial-{tag}-" if tag else ".partial-"
    leftovers = list(folder.glob(f"{prefix}*")) if tag else []
    with TemporaryDirectory(prefix=prefix, dir=folder, ignore_cleanup_errors=True) as staging:
        for leftover in leftovers:  # moved first, since its workers may still be writing
            shutil.rmtree(leftover.rename(Path(staging, leftover.name)), ignore_errors=True)
        try:
            yield OutFolder(folder, Path(staging).absolute(), inputs, force, resumed)
        except OSError as error:
            if Path(staging).name not in str(error.filename):
                raise
            raise naming(folder / Path(error.filename).name, error) from error


def _folded(path: Path | str) -> str:
    """Names that differ only in case are one name on Windows and macOS."""
    return str(path).casefold()
