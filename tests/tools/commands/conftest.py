"""The command line, run beside a labelled folder of scans."""

import json
import sys
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pytest

from depthmark.stream import Frame
from depthmark.stream.formats import read_frames
from depthmark.stream.formats.recorder import Recorder
from depthmark.stream.formats.writers import write_frame
from depthmark.tools import cli
from tests.scenes import shot, sitter
from tests.tools.commands.batches import CAMERA, SHAPE, SITTERS


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def depthmark(monkeypatch, capsys, scans):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["depthmark", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        out, err = capsys.readouterr()
        code = ending.value.code
        return Outcome(1, out, err + code) if isinstance(code, str) else Outcome(code, out, err)

    monkeypatch.chdir(scans.parent)
    return run


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """A labelled folder called scans, where the commands run."""
    folder, lines = tmp_path_factory.mktemp("batch") / "scans", []
    for name, people in SITTERS.items():
        depth, _, truths = shot(*(sitter(*each) for each in people), camera=CAMERA, shape=SHAPE)
        write_frame(Frame(depth, CAMERA, ""), folder / name)
        for (person, *_), truth in zip(people, truths, strict=True):
            names = ("pronasale", "endocanthion_left", "cheilion_right", "nasion")
            landmarks = {name: {"xyz": truth[name].tolist()} for name in names}
            lines.append(json.dumps({"file": name, "subject": person, "landmarks": landmarks}))
    (folder / "labels.jsonl").write_text("\n".join(lines))
    return folder


@pytest.fixture(scope="module")
def recording(scans):
    (frame,) = read_frames(scans / "2.png")
    with closing(Recorder((scans.parent / "take.mcap").open("wb"), live=False)) as recorder:
        for index in range(10):
            recorder.add(Frame(np.roll(frame.depth, index, 1), frame.camera, "", index), index / 30)
    return "take.mcap"
