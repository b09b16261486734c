"""Speed beside MediaPipe and dlib, in turns on one core.

python -m depthmark.tools.benchmarks.peers PEERS_PYTHON [--faces PATH] [--rooms DIR]
"""

import json
import os
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer

from depthmark.detectors import Detector, Tracker, cascades
from depthmark.detectors.model import shipped_model
from depthmark.detectors.range_image import range_image
from depthmark.stream.formats import find_files
from depthmark.tools.benchmarks import clips
from depthmark.tools.benchmarks.clips import Clip
from depthmark.tools.benchmarks.timing import Work, times_ms, tracking

_DETECTS, _TRACKS = "mediapipe", "mediapipe tracking"
_NOISY, _LARGE = "a face before a noisy wall", "the same at 1280×720, soft"
_CALLS_A_TURN = 60


@contextmanager
def peer_process(python: Path) -> Iterator[Callable[..., Any]]:
    """Yields a function that calls one of `peer_worker`'s, by name, under the peers' `python`."""
    command: list[str | Path] = [python, "-I", Path(__file__).with_name("peer_worker.py")]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:

        def ask(*request: object) -> Any:
            assert peer.stdin and peer.stdout
            print(json.dumps(request), file=peer.stdin, flush=True)
            return json.loads(peer.stdout.readline())

        yield ask


class _Row(NamedTuple):
    """Some `work`, and the row that it is compared `against`."""

    work: Work
    against: str


def _detecting(clip: Clip, **options: Any) -> _Row:
    detector, (frames, camera, faces) = Detector(**options), clip
    found = [len(detector.detect(depth, camera)) for depth in frames]
    if set(found) != {faces}:
        raise RuntimeError(f"found {found} faces, not {faces}, so the time would mean nothing")
    depths = cycle(frames)
    return _Row(lambda _: detector.detect(next(depths), camera), _DETECTS)


def _tracking(clip: Clip, budget_ms: float | None = None, **options: Any) -> _Row:
    tracker = Tracker(Detector(**options), budget_ms=budget_ms)
    return _Row(tracking(tracker, clip.frames, clip.camera), _TRACKS)


def _rows(faces: list[Path], rooms: Path | None) -> Iterator[tuple[str, _Row]]:
    scenes = {name: clips.simulated(setting) for name, setting in clips.SETTINGS.items()}
    scenes |= {f"`{path.name}`": clips.recorded(path, faces=1) for path in faces}
    for verb, timed in (("Detect", _detecting), ("Track", _tracking)):
        for name, clip in scenes.items():
            yield f"{verb}: {name}", timed(clip)
        for name in (_NOISY, _LARGE):
            yield (
                f"{verb} with mesh and expression: {name}",
                timed(scenes[name], mesh=True, expression=True),
            )
    plain = scenes[_NOISY]
    yield "Track: five faces, 0.3 ms budget", _tracking(scenes["five faces in clutter"], 0.3)
    for name, clip in clips.encodings(plain).items():
        yield f"Track with {name}", _tracking(clip)._replace(against=f"Track: {_NOISY}")
    for name, regions in (("sub-regions", True), ("the whole frame", False)):
        yield f"The cascades alone, in {name}", _Row(_cascading(plain, regions), _DETECTS)
    for path in find_files([rooms]) if rooms else ():
        room = clips.recorded(path, faces=0)
        yield f"Empty: `{path.name}`", _detecting(room)
        yield f"Empty, by cascades: `{path.name}`", _detecting(room, method="cascade")


def _cascading(clip: Clip, sub_regions: bool) -> Work:
    trained, images = shipped_model().cascades, [range_image(f, clip.camera) for f in clip.frames]
    return lambda i: cascades.find_faces(images[i], trained, sub_regions=sub_regions)


def main(
    python: Annotated[Path, typer.Argument(help="A Python that has the peers installed.")],
    faces: Annotated[
        list[Path] | None, typer.Option(help="Real frames of one face. May be repeated.")
    ] = None,
    rooms: Annotated[Path | None, typer.Option(help="Real frames with no face.")] = None,
    turns: int = 8,
) -> None:
    if hasattr(os, "sched_setaffinity"):  # the peers inherit it
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rows = dict(_rows(faces or [], rooms))
    taken_ms: dict[str, list[float]] = defaultdict(list)
    with peer_process(python) as ask:
        for turn in range(turns + 1):
            for peer, calls in ((_DETECTS, _CALLS_A_TURN), (_TRACKS, _CALLS_A_TURN), ("dlib", 5)):
                taken_ms[peer] += ask("times_ms", peer, calls)
            for name, row in rows.items():
                taken_ms[name] += times_ms(row.work, clips.FRAMES, _CALLS_A_TURN).tolist()
            if turn == 0:  # which compiled and warmed up
                taken_ms.clear()
    print("| Work | Median ms | Mean ms | p99 ms | Speed-up, median | Speed-up, mean |")
    print("|---|---|---|---|---|---|")
    for name, own in taken_ms.items():
        cells = [f"{ms:.3f}" for ms in (np.median(own), np.mean(own), np.percentile(own, 99))]
        for average in (np.median, np.mean) if name in rows else ():
            cells.append(f"{average(taken_ms[rows[name].against]) / average(own):.2f}")
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    typer.run(main)
