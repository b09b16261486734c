"""Speed beside MediaPipe and dlib, in turns on one core.

python -m depthmark.tools.benchmarks.peers PEERS_PYTHON [--rooms DIR]
"""

import json
import os
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from depthmark.detectors import Detector, Tracker, cascades
from depthmark.detectors.range_image import range_image
from depthmark.stream.formats import find_files, read_frames
from depthmark.tools.benchmarks.clips import FRAMES, SCENES, clip
from depthmark.tools.benchmarks.timing import Work, times_ms, tracking

_ONE_FACE = "one face at 0.6 m"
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


def _ours(rooms: Path | None) -> Iterator[tuple[str, str, Work]]:
    """Each row's name, the peer that it is compared with, and its work."""
    detector = Detector()

    def detecting(frames: list[np.ndarray], camera: Any) -> Work:
        return lambda i: detector.detect(frames[i % len(frames)], camera)

    for scene in SCENES:
        frames, camera = clip(scene)
        found = [len(detector.detect(depth, camera)) for depth in frames]
        if found != [len(SCENES[scene][0])] * FRAMES:
            raise RuntimeError(f"{scene}: found {found} faces, so the time would mean nothing")
        yield f"detect, {scene}", "mediapipe", detecting(frames, camera)
        yield f"track, {scene}", "mediapipe tracking", tracking(Tracker(), frames, camera)
        if scene.startswith("five"):
            hurried = tracking(Tracker(budget_ms=2), frames, camera)
            yield f"track, {scene}, 2 ms budget", "mediapipe tracking", hurried
    for width, height in ((320, 240), (848, 480), (1280, 720)):
        yield f"detect, {width}x{height}", "mediapipe", detecting(*clip(_ONE_FACE, width, height))
    frames, camera = clip(_ONE_FACE)
    yield "detect, float32 depth", "mediapipe", detecting([f.astype("f4") for f in frames], camera)
    whole = Detector(mesh=True, expression=True)
    yield "detect, mesh and expression", "mediapipe", lambda i: whole.detect(frames[i], camera)
    followed = tracking(Tracker(whole), frames, camera)
    yield "track, mesh and expression", "mediapipe tracking", followed
    for regions in (True, False):
        search = partial(cascades.find_faces, cascades=detector.model.cascades, sub_regions=regions)
        name = f"cascades alone, {'sub-regions' if regions else 'whole frame'}"
        yield name, "mediapipe", lambda i, f=search: f(range_image(frames[i], camera))  # type: ignore[misc]
    if rooms:
        real = [frame for path in find_files([rooms]) for frame in read_frames(path)]
        for frame in real:
            name = f"detect, {Path(frame.source).relative_to(rooms)}"
            yield name, "mediapipe", detecting([frame.depth], frame.camera)


def main(
    python: Annotated[Path, typer.Argument(help="A Python that has the peers installed.")],
    rooms: Annotated[Path | None, typer.Option(help="Real frames with no face.")] = None,
    turns: int = 8,
) -> None:
    if hasattr(os, "sched_setaffinity"):  # the peers inherit it
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    ours = list(_ours(rooms))
    taken_ms: dict[str, list[float]] = defaultdict(list)
    with peer_process(python) as ask:
        for turn in range(turns + 1):
            for peer, calls in (("mediapipe", 60), ("mediapipe tracking", 60), ("dlib", 5)):
                taken_ms[peer] += ask("times_ms", peer, calls)
            for name, _, work in ours:
                taken_ms[name] += times_ms(work, FRAMES, _CALLS_A_TURN).tolist()
            if turn == 0:  # which compiled and warmed up
                taken_ms.clear()
    against = {name: peer for name, peer, _ in ours}
    print("| Work | Median ms | Mean ms | p99 ms | Speed-up, median | Speed-up, mean |")
    print("|---|---|---|---|---|---|")
    for name, own in taken_ms.items():
        cells = [np.median(own), np.mean(own), np.percentile(own, 99)]
        if name in against:
            cells += [
                average(taken_ms[against[name]]) / average(own) for average in (np.median, np.mean)
            ]
        print(f"| {name} |", " | ".join(f"{cell:.2f}" for cell in cells), "|")


if __name__ == "__main__":
    typer.run(main)
