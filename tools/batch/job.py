"""A run of `detect` or `export`: the workers' outcomes, put out in order, so that it can resume."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import lru_cache
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from depthmark.calibration import InputError
from depthmark.stream.formats import find_files
from depthmark.stream.sources.source import BadFile
from depthmark.stream.wire.record import Result
from depthmark.tools.batch.input_files import InputFile, input_files
from depthmark.tools.batch.journal import Journal, Step, open_journal
from depthmark.tools.batch.out_folder import OutFolder, Staged, out_folder
from depthmark.tools.batch.result_file import ResultFile, StandardOutput
from depthmark.tools.batch.workers import Workers

log = logging.getLogger("depthmark")


class Outcome(NamedTuple):
    """What came of one frame. `file_axes` are the `Frame`'s."""

    files: list[Staged]
    result: Result | None = None
    file_axes: tuple[int, int, int] = (1, 1, 1)


class Job(ExitStack):
    """Call `keep_journal` if at all, then `staging` and `results`, then `run`."""

    def __init__(self, paths: Sequence[Path], workers: Workers, force: bool, resume: bool) -> None:
        super().__init__()
        self._paths, self._workers, self._force, self._resume = paths, workers, force, resume
        self._journal: Journal | None = None
        self._done: list[Step] = []
        self._next = Step(0, "", False, 0, 0, [])
        self._folders: dict[Path, OutFolder] = {}
        self._results: ResultFile | None = None
        self._files = find_files(paths)

    def keep_journal(self, out: Path, settings: dict[str, Any], is_folder: bool) -> None:
        """Make the job one that can be resumed. `settings` are all that shapes its output."""
        if is_folder and out.exists() and not out.is_dir():
            raise InputError(f"{out} is a file, not a folder")
        task = [_absolute(path) for path in (out, *self._paths)]
        folder = out if is_folder else out.parent
        journal = self.enter_context(
            open_journal(folder, task, settings, self._resume, self._force)
        )
        size = 0 if is_folder or not out.is_file() else out.stat().st_size
        done = _carried_out(journal.steps, size)
        if done and not self._resume and not self._force:
            raise InputError(
                f"{out} holds an unfinished job; pass --resume to go on, or --force to start again"
            )
        self._journal = journal
        if self._resume and journal.steps:
            self._done, self._next = done, journal.steps[len(done)]
            ours = {name for step in journal.steps for name in step.names}
            self._files = [path for path in self._files if _absolute(path) not in ours]
        elif self._resume and not self._force and (size or (is_folder and _has_files(out))):
            log.info("%s has no unfinished job, so it is made again and compared.", out)

    def staging(self, folder: Path) -> Path:
        """Where workers write the files that are to go in `folder`."""
        tag = self._journal.tag if self._journal else None
        opened = self.enter_context(out_folder(folder, self._files, self._force, tag, self._resume))
        opened.take(name for step in self._done for name in step.names)
        self._folders[opened.staging] = opened
        return opened.staging

    def results(self, out: Path | None, header: str) -> ResultFile | StandardOutput:
        """Where lines go, once `header` has."""
        results: ResultFile | StandardOutput
        if out is None:
            results = StandardOutput()
        elif out.exists() and any(path.exists() and out.samefile(path) for path in self._files):
            raise InputError(f"{out} is one of the inputs; write to another file")
        else:
            keep = self._resume and (bool(self._done) or not self._force)
            results = self._results = self.enter_context(
                closing(ResultFile(out, keep, self._force))
            )
        if self._results and self._done:
            self._results.go_on_from(self._next.size, self._next.crc)
        else:
            results.write(header)
        return results

    def run(
        self, work: Callable[[InputFile], Iterable[Outcome]], one_sequence: bool = False
    ) -> Iterator[tuple[InputFile, Outcome | BadFile]]:
        """Each outcome that is still to come, once its files are in place. Write its lines at once.

        If the files are `one_sequence`, those that were done are worked through again, silently.
        """
        inputs = self._marked_done(input_files(self._files, self._workers))
        first = 0 if one_sequence else min(self._next.file, len(inputs))
        passed = sum(step.file >= first for step in self._done)
        seq = sum(not step.failed for step in self._done)
        stamp = lru_cache(1)(InputFile.stamp) if self._journal else lambda _: ""
        if self._journal:
            self._journal.restart(self._done)
        with closing(self._workers.outcomes(work, inputs[first:])) as outcomes:
            for number, outcome in islice(outcomes, passed, None):
                scan = inputs[first + number]
                self._put_in_place(first + number, stamp(scan), outcome)
                if isinstance(outcome, BadFile):
                    self._workers.report(outcome)
                elif outcome.result:
                    outcome.result.seq, seq = seq, seq + 1
                yield scan, outcome
        if self._results:
            self._results.check_ended()

    def _marked_done(self, inputs: list[InputFile]) -> list[InputFile]:
        """`inputs`, which must be as they were, with how many of their frames are done."""
        for (number, stamp), count in Counter(step[:2] for step in self._done).items():
            if number >= len(inputs) or inputs[number].stamp() != stamp:
                where = inputs[number].source if number < len(inputs) else "the end"
                raise InputError(
                    f"the job cannot be resumed: its inputs or their camera files have changed, at "
                    f"{where}; to start again, pass --force and no --resume"
                )
            inputs[number] = inputs[number]._replace(frames_done=count)
        if self._done:
            self._workers.failures = failures = sum(step.failed for step in self._done)
            message = "Resuming at file %d of %d. Bad files before it: %d"
            log.info(message, self._next.file + 1, len(inputs), failures)
        return inputs

    def _put_in_place(self, number: int, stamp: str, outcome: Outcome | BadFile) -> None:
        failed = isinstance(outcome, BadFile)
        files = [] if isinstance(outcome, BadFile) else outcome.files
        moves = [(self._folders[staged.staging], staged) for staged in files]
        targets = [folder.free_name(staged) for folder, staged in moves]
        if self._journal:
            size, crc = (self._results.size, self._results.crc) if self._results else (0, 0)
            names = list(map(_absolute, targets))
            self._journal.note(Step(number, stamp, failed, size, crc, names))
        for (folder, staged), target in zip(moves, targets, strict=True):
            folder.place(staged, target)


def _carried_out(steps: list[Step], results_size: int) -> list[Step]:
    """The first of `steps`, up to one whose output is not all there, as after a power cut."""
    for count, (step, following) in enumerate(pairwise(steps)):
        written = (file.is_file() and file.stat().st_size for file in map(Path, step.names))
        if following.size > results_size or not all(written):
            return steps[:count]
    return steps[:-1]


def _has_files(folder: Path) -> bool:
    return any(folder.glob("[!.]*"))


def _absolute(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (links stay as named)
