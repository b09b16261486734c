"""A stream as visits: somebody arrives, a better view of them is had, they leave."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Literal, NamedTuple

from depthmark.detectors import Face
from depthmark.stream.clock import Clock
from depthmark.stream.wire.record import Result

ABSENT_S = 1.0  # longer than a tracker keeps the id of a hidden face


class Visit(NamedTuple):
    """News of visit `number`. `face` is its best view so far, which is one of `result`'s faces."""

    event: Literal["arrived", "better", "left"]
    number: int
    face: Face
    result: Result


@dataclass
class _Scene:
    """One endpoint's visits, by face id. Ids mean something only while `key` stays the same."""

    key: object
    clock: Clock = field(default_factory=Clock)
    present: dict[int, Visit] = field(default_factory=dict)
    missing_since_s: dict[int, float] = field(default_factory=dict)


class Visits:
    """Turns results into visits. Somebody has left once they have been missing for `absent_s`."""

    def __init__(self, absent_s: float = ABSENT_S) -> None:
        self._absent_s = absent_s
        self._numbers = count(1)
        self._scenes: dict[str | None, _Scene] = {}

    def update(self, result: Result) -> list[Visit]:
        """The news that `result` brings: first who has left, then the rest."""
        tracked = not result.replay or result.sequence is not None
        key = (result.stream, result.sequence) if tracked else object()
        scene, news = self._scenes.get(result.endpoint), []
        if scene is None or scene.key != key:
            news = _all_leave(scene) if scene else []
            scene = self._scenes[result.endpoint] = _Scene(key)
        return news + self._departures(scene, result) + self._sightings(scene, result)

    def end(self) -> list[Visit]:
        """Everybody leaves, as when the stream has ended."""
        scenes, self._scenes = self._scenes.values(), {}
        return [visit for scene in scenes for visit in _all_leave(scene)]

    def _departures(self, scene: _Scene, result: Result) -> list[Visit]:
        """Absence runs from the first result without a face: a skipped record may have had it."""
        time_s, seen = scene.clock.tick(result), {face.id for face in result.faces}
        scene.missing_since_s = {
            face_id: scene.missing_since_s.get(face_id, time_s)
            for face_id in scene.present
            if face_id not in seen
        }
        return [
            scene.present.pop(face_id)._replace(event="left")
            for face_id, since_s in scene.missing_since_s.items()
            if time_s - since_s >= self._absent_s
        ]

    def _sightings(self, scene: _Scene, result: Result) -> list[Visit]:
        news = []
        for face in result.faces:
            if (before := scene.present.get(face.id)) is None:
                news.append(Visit("arrived", next(self._numbers), face, result))
            elif _worth(face) > _worth(before.face):
                news.append(Visit("better", before.number, face, result))
        scene.present |= {visit.face.id: visit for visit in news}
        return news


def visits(results: Iterable[Result], absent_s: float = ABSENT_S) -> Iterator[Visit]:
    """The visits in `results`. However those end, even by an error, each visit is `left` first."""
    tracker = Visits(absent_s)
    try:
        for result in results:
            yield from tracker.update(result)
    except Exception:
        yield from tracker.end()
        raise
    yield from tracker.end()


def _all_leave(scene: _Scene) -> list[Visit]:
    return [visit._replace(event="left") for visit in scene.present.values()]


def _worth(face: Face) -> tuple[bool, float]:
    """Under a budget a view can lack its signature, and is then of no use to a recogniser."""
    return face.signature is not None, -math.inf if face.quality is None else face.quality
