import json
import os
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from depthmark.calibration import Camera, InputError
from depthmark.stream import Frame
from depthmark.tools.labels import (
    Axes,
    FaceLabels,
    Label,
    LabelBook,
    Review,
    ScanLabels,
    Verdict,
    read_labels,
)

NOSE = Label((1.0, 2.0, 600.0), Review.CORRECTED)


def frame(folder, name="a.abs", index=0):
    (folder / name).touch()
    return Frame(np.zeros((1, 1)), Camera(1, 1), str(folder / name), index, file_axes=(1, -1, -1))


def one_face(verdict=None, **labels):
    return ScanLabels([FaceLabels(labels)], verdict)


def correct_the_nose(book, scan):
    labels = book.get(scan, numbered=False)
    labels.faces[0].labels["pronasale"] = NOSE
    book.put(scan, labels, numbered=False)


def in_use(folder):
    return [
        (path.name, entry.frame, {name: point.tolist() for name, point in entry.points.items()})
        for path, entries in read_labels(folder)
        for entry in entries
    ]


def test_hidden_points_and_rejected_frames_are_kept_but_not_used(tmp_path):
    book, take = LabelBook(tmp_path), frame(tmp_path, "take.mcap")
    assert not book.path.exists()
    hidden = {"nasion": Label((1, 2, 3), Review.HIDDEN), "pogonion": Label((), Review.HIDDEN)}
    scans = [
        one_face(Verdict.ACCEPTED, pronasale=NOSE, **hidden),
        one_face(Verdict.REJECTED, pronasale=NOSE),
        ScanLabels([], Verdict.REJECTED),
    ]
    for index, scan in enumerate(scans):
        book.put(replace(take, index=index), scan, numbered=True)
    again = LabelBook(tmp_path)
    assert [again.get(replace(take, index=n), numbered=True) for n in range(3)] == scans
    assert in_use(tmp_path) == [("take.mcap", "0", {"pronasale": [1, 2, 600]})]
    assert os.name != "posix" or book.path.stat().st_mode & 0o777 == 0o600


def test_what_we_do_not_know_is_kept(tmp_path):
    other = '{"file": "gone.png",\n  "subject": 1.10, "landmarks": {"x": {"uv": [1e1, 2]}}, "é": 1}'
    points = {
        "Nose tip": {"xyz": [0, 0, 500], "uv": [3, 4], "by": "me"},
        "mole": {"uv": [5, 6]},
        "nasion": None,
    }
    line = {"file": "A", "subject": 2.5, "landmarks": points, "notes": [{"age": 3}]}
    (tmp_path / "labels.jsonl").write_text(f"{other}\n{json.dumps(line)}", "utf-8")
    scan = frame(tmp_path)
    correct_the_nose(LabelBook(tmp_path), scan)
    text = (tmp_path / "labels.jsonl").read_text("utf-8")
    points["Nose tip"] = {"xyz": [1, 2, 600], "by": "me", "review": "corrected"}
    assert json.loads(text.removeprefix(other)) == line | {"subject": "2.5"}


EARLIER = {
    "labels.csv": "file,point,x,y,z\na,prn,0,5,-9\na,n,7,8,-9\nb,n,1,1,-1",
    "{}.lm3": "2 landmarks\nNose tip\n0 5 -9\nChin middle\n7 8 -9",
    "{}.mrk.json": json.dumps(
        {
            "markups": [
                {"type": "Fiducial", "controlPoints": [{"label": "n", "position": [7, 8, -9]}]}
            ]
        }
    ),
}


@pytest.mark.parametrize("name", EARLIER)
def test_other_formats_are_taken_over_and_left_alone_until_they_change(tmp_path, name):
    scan, _ = frame(tmp_path), frame(tmp_path, "b.abs")
    for stem in "ab":
        (source := tmp_path / name.format(stem)).write_text(EARLIER[name])
    before, book = (
        in_use(tmp_path),
        LabelBook(tmp_path, Axes.FILE if "csv" in name else Axes.CAMERA),
    )
    assert Label((7, -8, 9)) in book.get(scan, numbered=False).faces[0].labels.values()
    correct_the_nose(book, scan)
    before[0][2]["pronasale"] = [1, -2, -600]
    assert in_use(tmp_path) == before
    assert LabelBook(tmp_path).get(scan, numbered=False).faces[0].labels["pronasale"] == NOSE
    assert source.read_text() == EARLIER[name]

    source.write_text(EARLIER[name].replace("7", "6"))
    for opening in (read_labels, LabelBook):
        with pytest.raises(InputError, match=f"which labels are meant.*{source.name}"):
            opening(tmp_path)
    with pytest.raises(InputError, match=r"labels\.jsonl, which exists"):
        LabelBook(source)


def test_two_books_do_not_lose_each_others_changes(tmp_path):
    books = LabelBook(tmp_path), LabelBook(tmp_path / "labels.jsonl")
    for number in range(4):
        scan = frame(tmp_path, f"{number}.abs")
        books[number % 2].put(scan, one_face(pronasale=NOSE), numbered=False)
    assert len(in_use(tmp_path)) == 4


def test_a_change_that_could_not_be_read_back_is_refused_and_nothing_is_lost(tmp_path):
    book, scan = LabelBook(tmp_path), frame(tmp_path)
    book.put(scan, one_face(pronasale=NOSE), numbered=False)
    for position in ((1, 2, np.nan), (1, 2, np.inf), (1,)):
        with pytest.raises(InputError):
            book.put(scan, one_face(pronasale=Label(position)), numbered=False)
    for each in (book, LabelBook(tmp_path)):
        assert each.get(scan, numbered=False) == one_face(pronasale=NOSE)


POSITIONS = st.sampled_from([(1.5, 2.0), (1.0, 2.0, 3.0), (4.0, 5.0, 6.25)])
LABELS = st.builds(Label, POSITIONS, st.none() | st.sampled_from(Review))
FACES = st.builds(
    FaceLabels,
    st.dictionaries(st.sampled_from(["pronasale", "nasion", "mole"]), LABELS, min_size=1),
    st.sampled_from(["", "1", "2"]),
)
SCANS = st.builds(
    ScanLabels, st.lists(FACES, unique_by=lambda f: f.face), st.none() | st.sampled_from(Verdict)
)


@settings(max_examples=30)
@given(st.lists(SCANS, min_size=1, max_size=4), st.sampled_from(Axes))
def test_what_is_put_is_got_and_can_be_undone(tmp_path_factory, changes, axes):
    folder = tmp_path_factory.mktemp("book")
    book, scan = LabelBook(folder, axes), frame(folder)
    for change in changes:
        book.put(scan, change, numbered=False)
        got = LabelBook(folder).get(scan, numbered=False)
        assert got.verdict == change.verdict
        assert {f.face: f for f in got.faces} == {f.face: f for f in change.faces}
    book.put(scan, ScanLabels(), numbered=False)
    assert book.path.read_text() == ""
