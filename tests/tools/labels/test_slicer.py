import json

import numpy as np
import pytest

from depthmark.calibration import InputError
from depthmark.detectors import Face, Landmark
from depthmark.tools.labels import Review, read_labels
from depthmark.tools.labels.names import landmark_name
from depthmark.tools.labels.slicer import markups_json

POINTS = {"pronasale": [0, 4.25, 130], "nasion": [1, 40, 107], "alare_left": [18, -2, 107]}
FACE = Face(
    1, 1, None, {n: Landmark(np.array(p), np.zeros(2), 1, n != "nasion") for n, p in POINTS.items()}
)
RAS_HEADER = "ply\nformat ascii 1.0\ncomment 3D Slicer output. SPACE=RAS\n"


@pytest.fixture
def scan(tmp_path):
    (tmp_path / "a.ply").touch()
    return tmp_path / "a.ply"


def read(scan, *markups, name="a.mrk.json"):
    (scan.parent / name).parent.mkdir(exist_ok=True)
    (scan.parent / name).write_text(json.dumps({"markups": markups}, indent=4))
    ((path, (entry,)),) = read_labels(scan.parent)
    assert path == scan
    return entry


def positions(entry):
    return {name: point.tolist() for name, point in entry.points.items()}


def point_list(*points, **keys):
    return {"type": "Fiducial", "controlPoints": points, **keys}


def test_a_written_list_has_what_slicer_requires(scan):
    content = json.loads(markups_json(FACE, scan, (1, -1, -1)))
    assert content["@schema"].endswith("/markups-schema-v1.0.3.json#")
    (markup,) = content["markups"]
    assert (markup["type"], markup["coordinateUnits"], markup["locked"]) == (
        "Fiducial",
        "mm",
        False,
    )
    nose, nasion, _ = markup["controlPoints"]
    assert (nose["label"], nose["selected"], nasion["selected"]) == ("pronasale", True, False)
    assert repr(nose["position"]) == "[0.0, -4.25, -130.0]"


@pytest.mark.parametrize(("header", "system"), [("ply\n", "LPS"), (RAS_HEADER, "RAS")])
def test_points_have_the_scans_own_numbers_whichever_system_they_are_saved_in(scan, header, system):
    scan.write_text(header)
    (markup,) = json.loads(markups_json(FACE, scan))["markups"]
    assert markup["coordinateSystem"] == system
    assert positions(read(scan, markup)) == POINTS
    markup["coordinateSystem"] = {"LPS": "RAS", "RAS": "LPS"}[system]
    for point in markup["controlPoints"]:
        point["position"] = np.multiply(point["position"], (-1, -1, 1)).tolist()
    entry = read(scan, markup)
    assert positions(entry) == POINTS
    assert set(entry.reviews.values()) == {Review.ACCEPTED}


def test_a_list_as_slicer_saves_it_after_a_correction(scan):
    (markup,) = json.loads(markups_json(FACE, scan))["markups"]
    _, nasion, alare = points = markup["controlPoints"]
    nasion["position"] = [1.0, 42.51234567890123, 107.0]
    alare |= {"position": "", "positionStatus": "missing"}
    points += [
        {"label": "sn", "position": [0.0, -10.0, 117.0], "visibility": False, "description": ""},
        {"label": "pg", "position": "", "positionStatus": "undefined"},
        {"label": "ch_r", "position": [0.0, 0.0, 0.0], "positionStatus": "preview"},
    ]
    for point in points:
        point |= {"associatedNodeID": "vtkMRMLModelNode4", "orientation": [*np.eye(3).flat]}
    entry = read(scan, markup | {"measurements": [], "display": {"visibility": True}})
    assert list(entry.points) == ["pronasale", "nasion", "subnasale"]
    assert entry.points["nasion"][1] == pytest.approx(42.512345)
    assert entry.reviews == {"pronasale": Review.ACCEPTED, "nasion": Review.CORRECTED}


@pytest.mark.parametrize("unit", ["um", ["um", "UCUM", "micrometer"]])
def test_micrometres_and_other_markups(scan, unit, caplog):
    nose = {"label": "prn", "position": [1000, 2000, 3000]}
    entry = read(
        scan, {"type": "Line", "controlPoints": [nose]}, point_list(nose, coordinateUnits=unit)
    )
    assert positions(entry) == {"pronasale": [1, 2, 3]}
    assert "other markups are left out" in caplog.text


@pytest.mark.parametrize(
    ("file", "name", "frame", "face"),
    [
        ("a.abs.gz", "A.MRK.JSON", "", ""),
        ("a.ply", "a.ply.mrk.json", "", ""),
        ("a.ply", "a_face2.mrk.json", "", "2"),
        ("a_face2.ply", "a_face2.mrk.json", "", ""),
        ("take.mcap", "take/000000.mrk.json", "0", ""),
        ("take.mcap", "take/000120_face3.mrk.json", "120", "3"),
    ],
)
def test_a_list_is_named_after_its_scan_frame_and_face(tmp_path, file, name, frame, face):
    (tmp_path / file).touch()
    entry = read(tmp_path / file, point_list({"label": "n", "position": [1, 2, 3]}), name=name)
    assert (entry.frame, entry.face) == (frame, face)


NOSE = {"label": "prn", "position": [1, 2, 3]}


@pytest.mark.parametrize(
    ("markup", "cause"),
    [
        (point_list(NOSE, coordinateSystem="IJK"), "not LPS or RAS"),
        (point_list(NOSE, coordinateUnits="m"), "not mm or um"),
        (point_list(NOSE | {"position": [1, 2]}), "'prn' must be three numbers"),
        (point_list(NOSE | {"position": [1, 2, np.nan]}), "impossible position"),
        (point_list(NOSE | {"positionStatus": "placed"}), "unknown positionStatus"),
        (point_list(NOSE, NOSE | {"label": ""}), "point 2 has no label"),
        (point_list(NOSE, {"label": "Nose tip", "position": [1, 2, 4]}), "labelled twice"),
        (point_list(None), "list of objects"),
    ],
)
def test_a_faulty_list_gets_its_cause(scan, markup, cause):
    with pytest.raises(InputError, match=rf"a\.mrk\.json: .*{cause}"):
        read(scan, markup)


@pytest.mark.parametrize("written", ["en_l", "enL", "EN-L", "enl", "L en", "en' (lt)"])
def test_abbreviations(written):
    assert landmark_name(written) == "endocanthion_left"
