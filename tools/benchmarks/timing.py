"""Timing calls, and each stage of the detector."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from time import perf_counter

import numpy as np

from depthmark.calibration import Camera
from depthmark.detectors import Detector, Tracker, aligned_face, cascades
from depthmark.detectors.fit.model import NEW_FACE
from depthmark.detectors.range_image import range_image

Work = Callable[[int], object]
"""Something to time, given the number of a frame."""


def times_ms(work: Work, frames: int, calls: int) -> np.ndarray:
    """How long (calls,) `work` takes on each of `frames` in turn."""
    taken_ms = np.empty(calls)
    for call in range(calls):
        started_s = perf_counter()
        work(call % frames)
        taken_ms[call] = 1000 * (perf_counter() - started_s)
    return taken_ms


def tracking(tracker: Tracker, frames: list[np.ndarray], camera: Camera) -> Work:
    """Feeds `tracker` as a 30 Hz camera would."""
    ticks = count()
    return lambda _: tracker.update(frames[(tick := next(ticks)) % len(frames)], camera, tick / 30)


def _on_each(step: Callable[..., object], *arguments: list) -> Work:
    return lambda i: step(*(each[i] for each in arguments))


def stages(
    detector: Detector, frames: list[np.ndarray], camera: Camera
) -> Iterator[tuple[str, Work]]:
    """Each stage by name, on `frames` that show one face."""
    trained, fit = detector.model.cascades, detector.model.fit
    images = [range_image(depth, camera) for depth in frames]
    noses = [cascades.find_noses(image, trained)[0, :3] for image in images]
    yield "nose cascade", lambda i: cascades.find_noses(images[i], trained)
    if detector.method == "cascade":
        yield "sub-region cascades", lambda i: cascades.find_landmarks(images[i], trained, noses[i])
    else:
        fits = [fit.start_at(nose.tolist()) for nose in noses]
        for number, name in enumerate(NEW_FACE):
            if name not in NEW_FACE[:number]:
                yield f"fit: {name}", _on_each(fit.advance, images, fits)
            fits = list(map(fit.advance, images, fits))
        points = [one.shape.points for one in fits]
        yield "sub-region cascades", lambda i: cascades.support_for(images[i], trained, points[i])
        fits = list(map(partial(detector.completed, new=False), images, fits))
        yield "building a Face", lambda i: detector.report(1, fits[i], images[i], camera)
        faces = [detector.report(1, *given, camera) for given in zip(fits, images, strict=True)]
        yield "aligned face", lambda i: aligned_face(frames[i], camera, faces[i])
    yield "Detector.detect", lambda i: detector.detect(frames[i], camera)
    yield "Tracker.update", tracking(Tracker(detector), frames, camera)
