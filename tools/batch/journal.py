"""What a job has done so far, kept in a hidden folder beside its output until it has finished.

The journal is JSON lines: the job's settings, and then a `Step` before each frame is put out. So
the last step may not have been carried out, and is always done again.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from depthmark.calibration import InputError
from depthmark.stream.output import naming, private_file, private_folder

_LINES = "journal.jsonl"


class Step(NamedTuple):
    """One frame of input number `file`, or that input's failure.

    `stamp` changes if the input does. `size` and `crc` are those of the results before this step,
    and `names` are the files that it puts in place.
    """

    file: int
    stamp: str
    failed: bool
    size: int
    crc: int
    names: list[str]


class Journal:
    """`steps` are those that an earlier run noted. `tag` marks the job's hidden folders."""

    def __init__(self, home: Path, settings: dict[str, Any]) -> None:
        self.tag, self._path, self._settings = home.name.lstrip("."), home / _LINES, settings
        self.steps: list[Step] = []
        with suppress(FileNotFoundError, ValueError, TypeError):  # a kill may have cut a line short
            for line in self._path.read_bytes().splitlines()[1:]:
                self.steps.append(Step(*json.loads(line)))
        self._count = len(self.steps)

    @property
    def has_progress(self) -> bool:
        return self._count > 1

    def restart(self, steps: Sequence[Step]) -> None:
        """Forget all but `steps`."""
        fresh = self._path.with_suffix(".new")
        with private_file(fresh, force=True) as file:
            file.writelines(json.dumps(line).encode() + b"\n" for line in (self._settings, *steps))
        fresh.replace(self._path)
        self._count = len(steps)

    def note(self, step: Step) -> None:
        try:
            with self._path.open("a") as file:
                file.write(json.dumps(step) + "\n")
        except OSError as error:
            raise naming(self._path, error) from error
        self._count += 1


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


@contextmanager
def open_journal(
    folder: Path, task: Any, settings: dict[str, Any], resume: bool, force: bool
) -> Iterator[Journal]:
    """The journal of `task` under `settings`, which is deleted unless the job is left unfinished.

    Other jobs may share `folder`. One with the same `task` and other settings cannot be resumed,
    and is forgotten when this one starts by `force`.
    """
    home = folder / f".resume-{digest(task)}-{digest(settings)}"
    for other in sorted(set(folder.glob(f".resume-{digest(task)}-*")) - {home}):
        if resume and not home.exists():
            _refuse(other, settings)
        elif force:
            with suppress(InputError), _locked(other):
                for leftover in folder.glob(f".partial-{other.name.lstrip('.')}-*"):
                    shutil.rmtree(leftover, ignore_errors=True)
                (other / _LINES).unlink(missing_ok=True)
    private_folder(home)
    with _locked(home):
        journal, finished = Journal(home, settings), False
        try:
            yield journal
            finished = True
        finally:
            if finished or not journal.has_progress:
                (home / _LINES).unlink(missing_ok=True)


def _refuse(other: Path, settings: dict[str, Any]) -> None:
    try:
        with (other / _LINES).open() as file:
            before = dict(json.loads(file.readline()))
    except (OSError, ValueError, TypeError):  # it was killed before it began
        return
    changed = [name for name in settings | before if settings.get(name) != before.get(name)]
    raise InputError(
        f"the job cannot be resumed with other options or another model, and these differ: "
        f"{', '.join(changed)}; give them as before, or start again with --force and no --resume"
    )


@contextmanager
def _locked(home: Path) -> Iterator[None]:
    """Afterwards, `home` is removed if its journal has been."""
    from filelock import FileLock, Timeout

    try:
        held = FileLock(home / "lock", mode=0o600).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{home.parent}: the same job is still running") from None
    try:
        with held:
            yield
    finally:
        if not (home / _LINES).exists():
            shutil.rmtree(home, ignore_errors=True)
