import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from depthmark.calibration import InputError
from depthmark.stream import Frame
from depthmark.stream.formats.recorder import Recorder
from depthmark.stream.formats.writers import write_frame, write_points
from depthmark.tools.labels import Axes, labelled_frames, read_labels
from tests.scenes import CAMERA, shot, sitter

NAMES = ("pronasale", "exocanthion_right", "exocanthion_left", "cheilion_right", "cheilion_left")
Y_UP = np.array([1, -1, -1])


def parsed(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return [
        (path.name, entry.subject, {name: point.tolist() for name, point in entry.points.items()})
        for path, entries in read_labels(folder)
        for entry in entries
    ]


EXPECTED = [
    ("a.png", "7", {"pronasale": [1.5, -2, 1600.25], "alare_left": [15, 3, 1620]}),
    ("b.png", "8", {"pronasale": [4, 5, 600]}),
]
WIDE = "file,subject,pronasale_x,pronasale_y,pronasale_z,alare_left_x,alare_left_y,alare_left_z\n"
LONG = "file,subject,landmark,x,y,z\n"
WIDE_ROWS = "a.png,7,1.5,-2,1600.25,15,3,1620\nb.png,8,4,5,600,,,\n"
LONG_ROWS = (
    "a.png,7,pronasale,1.5,-2,1600.25\nb.png,8,pronasale,4,5,600\na.png,,alare_left,15,3,1620"
)
SPREADSHEETS = {
    "a row a scan": WIDE + WIDE_ROWS,
    "a row a point": LONG + LONG_ROWS,
    "from Windows": "\ufeff" + (WIDE + WIDE_ROWS).replace("\n", "\r\n"),
    "tabs": (WIDE + WIDE_ROWS).replace(",", "\t"),
    "German": "sep=;\n" + (WIDE + WIDE_ROWS).replace(",", ";").replace(".5", ",5").replace(
        "1600.25", "1.600,25"
    ).replace("1620", "1.620"),
    "thousands": WIDE + WIDE_ROWS.replace("1600.25", '"1,600.25"').replace("1620", '"1,620"'),
    "title, blanks, NA": "My labels,,\n,,\n" + WIDE + "\n" + WIDE_ROWS.replace(",,,", ",NA,NA,NA"),
    "remarks": WIDE + "# first day, indoors\n" + WIDE_ROWS + "Total,,5.5,3,2200.25,15,3,1620",
    "two files joined": WIDE + WIDE_ROWS.replace("\nb", f"\n{WIDE}b"),
    "everyday headings": (
        "Notes, File name, Subject ID, Nose tip X (mm), Nose tip Y (mm), Nose tip Z (mm), "
        "x.leftAlare, y.leftAlare, z.leftAlare,,\n"
        'ok, a.png, ="7", 1.5, \N{MINUS SIGN}2, 1.60025E+03, +15, 3, 1620,,\n, b.png, 8, 4, 5, 600'
    ),
}  # fmt: skip


@pytest.mark.parametrize("text", SPREADSHEETS.values(), ids=SPREADSHEETS)
def test_spreadsheets_give_the_same_labels_however_they_were_saved(tmp_path, text):
    assert parsed(tmp_path, "Labels.CSV", text) == EXPECTED


@pytest.mark.parametrize("indent", [None, 2])
def test_json_lines(tmp_path, indent):
    unlabelled = {"nasion": None, "pogonion": {"xyz": [np.nan] * 3}}
    lines = [
        {"file": file, "subject": int(subject), "other": [1], "landmarks": dict(unlabelled)}
        for file, subject, _ in EXPECTED
    ]
    for line, (*_, points) in zip(lines, EXPECTED, strict=True):
        line["landmarks"] |= {name: {"xyz": xyz, "uv": [0, 0]} for name, xyz in points.items()}
    text = "\ufeff" + "\r\n\r\n".join(json.dumps(line, indent=indent) for line in lines)
    assert parsed(tmp_path, "labels.jsonl", text) == EXPECTED


@pytest.mark.parametrize("columns", ["u,v", "x,y"])
def test_two_coordinates_are_pixels(tmp_path, columns):
    text = f"file,point,{columns}\n02463d546.abs.gz,Right mouth corner,3,4"
    expected = [("02463d546.abs.gz", "02463", {"cheilion_right": [3, 4]})]
    assert parsed(tmp_path, "labels.csv", text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.png,1,2,3", "no header"),
        (LONG, "holds no labels"),
        (LONG + "a.png,7,pronasale,1,2,", "line 2: pronasale has no z"),
        (LONG + "a.png,7,pronasale,1,2,far", "line 2: 'far' is not a number"),
        (LONG + "a.png,7,pronasale,1,5,2,5,600", "8 cells under 6 headings"),
        (LONG + ",7,pronasale,1,2,3", "coordinates but no file"),
        (LONG + "a.png,7,pronasale,1,2,1e999", "impossible position"),
        (LONG + "a.png,7,nasion,1,2,3\n\na.png,7,nasion,1,2,4", "line 4: nasion .* twice"),
        (LONG + 'a.png,7,nasion,1,2,"1,600"', "'1,600' may be 1.6 or 1600"),
        ("file;point;x;y;z\na.png;nasion;1,5;2.5;3", "'2.5' does not use ','"),
        ('file,point,u,v,note\na,nasion,1,2,"odd\nb,nasion,1,2,', "line 2: check the quotes"),
        ("file,x,y,z\na.png,1,2,3", "needs a column called landmark"),
        ("file,nasion_x,nasion_z\n", "nasion needs the columns x, y, z or u, v, not x, z"),
        (WIDE.replace(",alare_left_z", ""), "alare_left needs the columns"),
        ("file,point,x,y,z,u,v\na.png,nasion,1,2,3,4,", "line 2: nasion has no v"),
        ("file,point,u,v,nasion_u,nasion_v\n", "nasion has columns of its own"),
        ("file,point,x,y,x\n", "two columns are called 'x'"),
    ],
)
def test_a_faulty_spreadsheet_gets_its_line_and_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"labels.csv.*{cause}"):
        parsed(tmp_path, "labels.csv", text)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"file": "a.png", "landmarks": {"nasion": {"uv": [1, 2', "not JSON"),
        ('{"landmarks": {}}', "expected a file and its landmarks"),
        ('{"file": "a.png", "landmarks": {"nasion": [1, 2]}}', "'nasion' must be"),
        ('{"file": "a.png", "landmarks": {"nasion": {"xyz": [1, 2]}}}', "'nasion' must be"),
        ('{"file": "a.png", "landmarks": {"nasion": {"uv": [1, "b"]}}}', ".* not a number"),
        ('{"file": "a", "landmarks": {"n": {"uv": [1, 2]}, "n": null}}', "'n' is given twice"),
        ('{"file": "a", "landmarks": {"n": {"xyz": [1, 2, 3], "uv": [1]}}}', "'n' must be"),
        ('{"file": "a", "landmarks": {"n": {"review": "hiden"}}}', "review is 'hiden', and not"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(9),
)
def test_a_faulty_json_line_gets_its_line_and_cause(tmp_path, line, cause):
    with pytest.raises(InputError, match=f"labels.jsonl, line 3: {cause}"):
        parsed(tmp_path, "labels.jsonl", '{"file": "b.png", "landmarks": {}}\n\n' + line)


def test_text_in_another_encoding_and_a_folder_without_labels_are_named(tmp_path):
    with pytest.raises(InputError, match=r"has no labels\.jsonl"):
        read_labels(tmp_path)
    (tmp_path / "labels.csv").write_text(LONG + "é.png,7,nasion,1,2,3", encoding="cp1252")
    with pytest.raises(InputError, match="CSV UTF-8"):
        read_labels(tmp_path)


@pytest.mark.parametrize(
    "other", ["labels.csv", "labels.tsv", "day 2/labels.jsonl", "a.lm3", "day 2/a.mrk.json"]
)
def test_labels_of_two_kinds_are_a_question(tmp_path, other):
    (tmp_path / other).parent.mkdir(exist_ok=True)
    (tmp_path / other).touch()
    with pytest.raises(InputError, match="which labels are meant") as refusal:
        parsed(tmp_path, "labels.jsonl", '{"file": "a", "landmarks": {"n": {"uv": [1, 2]}}}')
    assert str(tmp_path / other) in str(refusal.value)
    assert len(read_labels(tmp_path / "labels.jsonl")) == 1


def test_a_scan_is_one_however_it_is_named_and_one_line_rejects_it(tmp_path):
    (tmp_path / "a.abs").touch()
    line = '{"file": "%s", "landmarks": {"%s": {"uv": [1, 2]}}}\n'
    text = line % ("a.abs", "n") + line % ("A", "sn") + line % ("b.abs", "n")
    (_, _, points), _ = parsed(tmp_path, "labels.jsonl", text)
    assert list(points) == ["nasion", "subnasale"]
    ((name, *_),) = parsed(tmp_path, "labels.jsonl", text + '{"file": "a", "review": "rejected"}')
    assert name == "b.abs"


def test_a_label_file_without_its_scan_is_named(tmp_path):
    (tmp_path / "F.lm3").write_text("1 landmarks\nNose tip\n1 2 3")
    with pytest.raises(InputError, match=r"F\.lm3: there is no scan"):
        list(labelled_frames(tmp_path))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), st.text('",;\n{}[]:-.e1x\0', max_size=4))
def test_a_damaged_file_is_read_or_refused(tmp_path, data, damage):
    line = '{"file": "a.png", "subject": 1, "landmarks": {"nasion": {"xyz": [1, 2, 3]}}}'
    name, text = data.draw(st.sampled_from([("l.csv", WIDE + WIDE_ROWS), ("l.jsonl", line)]))
    start = data.draw(st.integers(0, len(text)))
    (tmp_path / name).write_text(text[:start] + damage + text[start + 2 :])
    try:
        files = read_labels(tmp_path / name)
    except InputError as error:
        assert name in str(error)
    else:
        points = [p for file in files for entry in file.entries for p in entry.points.values()]
        assert all(len(point) in (2, 3) and np.isfinite(point).all() for point in points)


@pytest.mark.parametrize("written", ["Day 1\\A.ABS.GZ", "a", "a.abs", "day 1/a"])
def test_scans_are_found_as_people_name_them(tmp_path, written):
    (scan := tmp_path / "Day 1" / "a.abs.gz").parent.mkdir()
    scan.touch()
    (tmp_path / "labels.csv").write_text(f"file,point,u,v\n{written},nasion,1,2")
    assert read_labels(tmp_path)[0].path == scan


def test_a_name_is_never_matched_to_another_folders_scan(tmp_path):
    for folder in ("one", "two"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.abs").touch()
    with pytest.raises(InputError, match=r"may be .*one.* or .*two"):
        parsed(tmp_path, "labels.csv", "file,point,u,v\na.abs,nasion,1,2")
    (tmp_path / "labels.csv").write_text("file,point,u,v\nthree/a.abs,nasion,1,2")
    assert read_labels(tmp_path)[0].path == tmp_path / "three" / "a.abs"


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """A folder with one scene as an image, as a scan, and as a scan with another origin."""
    folder = tmp_path_factory.mktemp("scans")
    camera = replace(CAMERA, fx=400, fy=400)
    depth, _, (truth,) = shot(sitter(angles=(20, 0, 0)), camera=camera, shape=(200, 160), wall_mm=0)
    frame = Frame(depth, camera, "")
    for name in ("a.png", "a.abs"):
        write_frame(frame, folder / name)
    write_points(frame.points() - (50, 20, 600), folder / "moved.abs")
    return folder, frame, np.array([truth[name] for name in NAMES])


def opened(folder, file, points, axes=Axes.CAMERA, names=NAMES):
    key = "xyz" if len(points[0]) == 3 else "uv"
    landmarks = {name: {key: point.tolist()} for name, point in zip(names, points, strict=True)}
    (folder / "labels.jsonl").write_text(json.dumps({"file": file, "landmarks": landmarks}))
    ((frame, _, labels),) = labelled_frames(folder, axes=axes)
    return frame, np.array([*labels.values()])


def test_labels_in_the_files_own_axes_need_the_option(scans):
    folder, _, xyz = scans
    np.testing.assert_allclose(opened(folder, "a.abs", xyz)[1], xyz)
    np.testing.assert_allclose(opened(folder, "a.abs", xyz * Y_UP, Axes.FILE)[1], xyz)
    with pytest.raises(InputError, match=r"line 1: .*a\.abs lie off its surface.*pass --axes file"):
        opened(folder, "a.abs", xyz * Y_UP)
    with pytest.raises(InputError, match="leave out --axes file"):
        opened(folder, "a.abs", xyz, Axes.FILE)


def test_labels_of_a_reprojected_scan_land_on_the_rendered_face(scans):
    folder, original, xyz = scans
    frame, labels = opened(folder, "moved.abs", xyz - (50, 20, 600))
    assert frame.placement is None

    def gaps_mm(frame, points):  # not 0, since a label may lie in a hole or a shadow
        return np.nanmin(np.linalg.norm(frame.points() - points[:, None, None], axis=-1), (1, 2))

    # Rendering bridges small holes, so a gap may shrink.
    assert (gaps_mm(frame, labels) < gaps_mm(original, xyz) + 1).all()
    _, uv = opened(folder, "moved.abs", original.pixels(xyz))
    mm_per_pixel = labels[0, 2] / frame.camera.fx
    assert np.abs(uv - frame.pixels(labels)).max() * mm_per_pixel < 2


def test_labels_that_cannot_be_right_are_refused(scans):
    folder, frame, xyz = scans
    with pytest.raises(InputError, match="they fit as metres"):
        opened(folder, "a.png", xyz / 1000)
    with pytest.raises(InputError, match="must be millimetres in the camera's axes"):
        opened(folder, "a.png", xyz + 200)
    with pytest.raises(InputError, match="where it has no depth"):
        opened(folder, "a.png", frame.pixels(xyz) / 200)
    for points in (xyz, frame.pixels(xyz)):
        with pytest.raises(InputError, match="left and right swapped"):
            opened(folder, "a.png", points[[0, 2, 1, 4, 3]])


def test_labels_lie_on_the_surface_of_a_radial_camera(tmp_path):
    camera = replace(CAMERA, fx=50, fy=50, radial=True)
    wall = np.linalg.norm(replace(camera, radial=False).points(np.full((60, 80), 600.0)), axis=2)
    write_frame(Frame(wall, camera, ""), tmp_path / "a.png")
    assert opened(tmp_path, "a.png", np.array([[400, 0, 600]]), names=["nasion"])[1][0, 2] == 600
    with pytest.raises(InputError, match="off its surface"):
        opened(tmp_path, "a.png", np.array([[481, 0, 721]]), names=["nasion"])


def test_a_json_lines_pixel_must_be_that_of_its_xyz(scans):
    folder, frame, xyz = scans
    label = {"xyz": xyz[0].tolist(), "uv": frame.pixels(xyz[0]).round().tolist()}
    line = {"file": "a.png", "landmarks": {"pronasale": label}}
    (folder / "labels.jsonl").write_text(json.dumps(line))
    assert len(list(labelled_frames(folder))) == 1
    label["uv"][0] += 2
    (folder / "labels.jsonl").write_text(json.dumps(line))
    with pytest.raises(InputError, match="line 1: pronasale has u, v"):
        list(labelled_frames(folder))


def test_bosphorus_labels_are_read_from_beside_the_scans_in_their_own_axes(scans, tmp_path):
    _, frame, xyz = scans
    write_frame(frame, tmp_path / "bs003" / "bs003_N_N_0.abs")
    points = zip(("Nose tip", "Outer right eye corner"), xyz * Y_UP, strict=False)
    lines = [f"{name}\n{x} {y} {z}" for name, (x, y, z) in points]
    (tmp_path / "bs003" / "bs003_N_N_0.lm3").write_text("#\n\n2 landmarks\n" + "\n".join(lines))
    ((_, subject, labels),) = labelled_frames(tmp_path)
    assert (subject, tuple(labels)) == ("bs003", NAMES[:2])
    np.testing.assert_allclose([*labels.values()], xyz[:2])


def test_a_recordings_labels_say_which_frame(scans, tmp_path):
    _, frame, xyz = scans
    with closing(Recorder((tmp_path / "r.mcap").open("wb"), live=False)) as recorder:
        for index in range(3):
            recorder.add(replace(frame, index=index), index / 30)
    point = "pronasale," + ",".join(map(str, xyz[0]))
    (tmp_path / "labels.csv").write_text(f"file,frame,point,x,y,z\nr.mcap,2.0,{point}\nr,0,{point}")
    assert [each.frame.index for each in labelled_frames(tmp_path)] == [0, 2]
    (tmp_path / "labels.csv").write_text(f"file,point,x,y,z\nr.mcap,{point}")
    with pytest.raises(InputError, match="has many frames"):
        list(labelled_frames(tmp_path))
