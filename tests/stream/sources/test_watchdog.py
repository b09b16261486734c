"""The watchdog, with a source that fails as it is told to. Real cameras are in test_run.py."""

import os
from contextlib import closing
from dataclasses import dataclass
from itertools import repeat, takewhile
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import numpy as np
import pytest

from depthmark.calibration import Camera, InputError
from depthmark.stream import Frame
from depthmark.stream.sources import watchdog
from depthmark.stream.sources.source import Lost, Opened
from depthmark.stream.sources.watchdog import Watchdog


@dataclass(frozen=True)
class Scripted:
    """Each process does the next word in the file `script`, which it takes from there."""

    live: bool
    script: Path
    name = "scripted"

    def events(self):
        act, *rest = self.script.read_text().split()
        self.script.write_text(" ".join(rest))
        if act == "busy":
            raise InputError("it is busy")
        yield Opened({"name": "scripted", "fps": 0.01} if act == "stream" else None)
        if act == "hang":
            yield Frame(np.zeros((2, 2)), Camera(1, 1), self.name)
            Event().wait()
        if act == "crash":
            os._exit(3)
        yield from repeat(Frame(np.zeros((2, 2)), Camera(1, 1), self.name))


def watching(tmp_path, live, script):
    (tmp_path / "script").write_text(script)
    return closing(Watchdog(Scripted(live, tmp_path / "script")))


def test_tries_that_fail_are_spaced_out_and_a_frame_ends_the_backing_off(tmp_path, monkeypatch):
    slept, causes = [], []
    monkeypatch.setattr(watchdog, "time", SimpleNamespace(sleep=slept.append))
    with watching(tmp_path, True, "stream busy crash stream stream") as dog:
        dog.open()
        events = dog.events()
        next(event for event in events if isinstance(event, Frame))
        for _ in range(2):
            dog._acquisition._process.kill()
            next(event for event in events if isinstance(event, Lost))
            for event in takewhile(lambda event: not isinstance(event, Frame), events):
                if isinstance(event, Lost):
                    causes.append((event.cause, len(slept)))
    assert causes == [("it is busy", 0), ("the acquisition process exited with status 3", 1)]
    assert len(slept) == 1 + 2


def test_a_camera_that_has_never_streamed_is_not_tried_again(tmp_path):
    with watching(tmp_path, True, "crash") as dog, pytest.raises(InputError, match="status 3"):
        dog.open()
        list(dog.events())


def test_a_replay_whose_reader_dies_fails_rather_than_lose_frames(tmp_path):
    with watching(tmp_path, False, "stream") as dog, pytest.raises(InputError, match="signal 9"):
        dog.open()
        for event in dog.events():
            if isinstance(event, Frame):
                dog._acquisition._process.kill()


@pytest.mark.parametrize("live", [True, False])
def test_silence_is_a_fault_of_a_camera_but_a_file_may_take_its_time(tmp_path, monkeypatch, live):
    monkeypatch.setattr(watchdog, "SILENCE_S", watchdog.TICK_S)
    with watching(tmp_path, live, "hang") as dog:
        dog.open()
        events = dog.events()
        next(filter(None, events))
        assert next(events) == (Lost("scripted sent nothing for 0.1 s") if live else None)
