"""Other programs' ROS recordings."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import yaml

from depthmark.calibration import InputError, load_camera
from depthmark.stream.formats import ReadOptions, find_files, is_recording, read_frames
from tests.stream.formats import bags
from tests.stream.formats.bags import DEPTH_TOPIC, INFO_TOPIC, K, compressed, image, info, write
from tests.stream.formats.samples import CAMERA, DEPTH, POINTS

SIZED = replace(CAMERA, width=32, height=24)
METRES = np.where(DEPTH, DEPTH / 1000, np.inf).astype(np.float32)
INFRARED = np.random.default_rng(0).poisson(200, DEPTH.shape).astype(np.uint16)
LENS = (-0.2, 0.05, 0, 0, 0)


def first(tmp_path, topics, options=None):
    return next(read_frames(write(tmp_path / "take", topics), options))


@pytest.mark.parametrize(
    ("name", "storage", "compression"),
    [
        *(("take.bag", None, compression) for compression in (None, "BZ2", "LZ4")),
        *(("take", "MCAP", compression) for compression in (None, "STORAGE", "FILE", "MESSAGE")),
        *(("take", "SQLITE3", compression) for compression in (None, "FILE", "MESSAGE")),
    ],
)
def test_every_container_is_one_recording_whose_files_also_open_alone(
    tmp_path, name, storage, compression, caplog
):
    path = write(tmp_path / name, storage=storage, compression=compression)
    path = path.rename(tmp_path / f"100% #1 {name}")
    assert find_files([tmp_path]) == [path] and is_recording(path)
    for opened in (path, *path.glob("take*")):
        frames = list(read_frames(opened))
        np.testing.assert_array_equal([frame.depth for frame in frames], [DEPTH, DEPTH])
        last = frames[-1]
        assert (last.camera, last.source, last.index) == (SIZED, str(opened), 1)
        assert last.captured_ns == bags.START_NS + bags.PERIOD_NS
    assert not caplog.text


def test_a_split_recording_runs_on_with_the_camera_info_of_its_first_part(tmp_path):
    folder = write(tmp_path / "take")
    later = write(tmp_path / "later", {DEPTH_TOPIC: image(DEPTH + 1)}, times=[2])
    metadata = yaml.safe_load((folder / "metadata.yaml").read_text())
    metadata["rosbag2_bagfile_information"]["relative_file_paths"].append("take/later.mcap")
    (folder / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    with pytest.raises(InputError, match=r"later\.mcap is missing"):
        list(read_frames(folder))
    (later / "later.mcap").rename(folder / "later.mcap")
    frames = list(read_frames(folder))
    assert [(frame.index, frame.depth[0, 0]) for frame in frames] == [(0, 0), (1, 0), (2, 1)]
    assert frames[-1].camera == SIZED


INVERSE = np.where(DEPTH, np.rint(10100 / METRES - 1009), 0).astype(np.uint16)
AS_PUBLISHED = {
    "metres": {"/rgbd/depth_image": image(METRES, "32FC1"), "/rgbd/camera_info": info()},
    "big-endian": {DEPTH_TOPIC: image(DEPTH.astype(">u2")), INFO_TOPIC: info()},
    "compressed": {f"{DEPTH_TOPIC}/compressedDepth": compressed(), INFO_TOPIC: info()},
    "inverse": {
        f"{DEPTH_TOPIC}/compressedDepth": compressed(
            INVERSE, "32FC1; compressedDepth", (10100, -1009)
        ),
        INFO_TOPIC: info(),
    },
    "both": {f"{DEPTH_TOPIC}/compressedDepth": compressed(DEPTH + 9), **bags.PLAIN},
    "unnamed": {"/oak/stereo/image_raw": image(), "/oak/stereo/camera_info": info()},
    "mono16": {"/tof/image": image(DEPTH, "mono16"), "/tof/camera_info": info()},
    "info elsewhere": {"/a/x/depth": image(), "/a/y/info": info(), "/b/info": info(K * [2, 1, 1])},
    "infrared by name": {"/depth_cam/ir/image_raw": image(DEPTH + 9), **bags.PLAIN},
    "infrared by content": {"/a/0": image(INFRARED), "/a/1": image(), "/a/camera_info": info()},
    "noise by name": {"/pico/image_noise": image(METRES / 99, "32FC1"), **bags.PLAIN},
    "a depth camera's infrared": {"/depth_camera/image": image(INFRARED), **bags.PLAIN},
    "brightness by encoding": {"/a/0": image(DEPTH + 9, "mono16"), **bags.PLAIN},
    "colour": {"/camera/rgb_to_depth/image": image(DEPTH.astype(np.uint8), "mono8"), **bags.PLAIN},
    "rectified": {"/d/image_rect": image(), "/d/camera_info": info(K * [2, 1, 1], K, LENS)},
    "rectified fisheye": {"/d/rect": image(), "/d/camera_info": info(model="equidistant")},
    "binned": {
        DEPTH_TOPIC: image(),
        INFO_TOPIC: info(K * [[2], [2], [1]], size=(64, 48), binning=2),
    },
    "binned already": {DEPTH_TOPIC: image(), INFO_TOPIC: info(binning=2)},
    "region": {
        DEPTH_TOPIC: image(),
        INFO_TOPIC: info(K + np.outer((7, 3, 0), (0, 0, 1)), size=(64, 48), roi=(7, 3, 24, 32)),
    },
}


@pytest.mark.parametrize("name", AS_PUBLISHED)
def test_however_depth_is_published_it_gives_the_same_points(tmp_path, name):
    np.testing.assert_allclose(first(tmp_path, AS_PUBLISHED[name]).points(), POINTS, atol=0.03)


def test_a_raw_image_keeps_its_lens(tmp_path):
    topics = {"/direct/depth": image(), "/direct/camera_info": info(K, K * [2, 1, 1], LENS)}
    assert first(tmp_path, topics).camera == replace(SIZED, distortion=LENS)


def test_of_several_depth_topics_the_user_chooses(tmp_path):
    aligned = "/camera/aligned_depth_to_infra1"
    topics = {
        f"{aligned}/image_raw": image(DEPTH + 9),
        f"{aligned}/camera_info": info(K * [2, 1, 1]),
    }
    path = write(tmp_path / "take.bag", bags.PLAIN | topics)
    with pytest.raises(InputError, match=f"--topic: {aligned}/image_raw, {DEPTH_TOPIC}"):
        next(read_frames(path))
    frame = next(read_frames(path, ReadOptions(topic=f"{aligned[1:]}/image_raw")))
    assert (frame.depth[0, 0], frame.camera.fx) == (9, 1000)
    with pytest.raises(InputError, match=f"no images on /absent; .*{DEPTH_TOPIC}"):
        next(read_frames(path, ReadOptions(topic="/absent")))


REFUSED = {
    "no depth images; .*/ir/image_raw": {"/ir/image_raw": image(), "/ir/camera_info": info()},
    "no camera info beside it; pass --camera": {DEPTH_TOPIC: image(), "/rgb/camera_info": info()},
    "pass --camera: .*never calibrated": {DEPTH_TOPIC: image(), INFO_TOPIC: info(0 * K)},
    "fisheye": {DEPTH_TOPIC: image(), INFO_TOPIC: info(model="equidistant")},
    "another resolution": {DEPTH_TOPIC: image(), INFO_TOPIC: info(size=(64, 48))},
    "rvl.*only PNG": {
        DEPTH_TOPIC: (
            "CompressedImage",
            {"format": "16UC1; compressedDepth rvl", "data": DEPTH[3].view("u1")},
        ),
        INFO_TOPIC: info(),
    },
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_measured_is_named(tmp_path, cause):
    with pytest.raises(InputError, match=cause):
        first(tmp_path, REFUSED[cause])


def test_a_named_camera_stands_in_for_camera_info(tmp_path):
    assert first(tmp_path, {DEPTH_TOPIC: image()}, CAMERA).camera == CAMERA


@pytest.mark.parametrize(("more", "unit_mm"), [("", 1000), (', "depth_unit_mm": 1', 1)])
def test_floats_stay_metres_unless_the_camera_file_states_a_unit(tmp_path, more, unit_mm):
    (tmp_path / "a.json").write_text(f'{{"fx": 9, "fy": 9{more}}}')
    frame = first(tmp_path, {DEPTH_TOPIC: image(METRES, "32FC1")}, load_camera(tmp_path / "a.json"))
    assert (frame.camera.fx, frame.camera.depth_unit_mm) == (9, unit_mm)


def test_a_recording_that_was_never_finished_is_read_or_says_how_to_finish_it(tmp_path, caplog):
    folder, bag = write(tmp_path / "take"), write(tmp_path / "take.bag")
    (folder / "metadata.yaml").unlink()
    for path in (folder / "take.mcap", bag):
        path.write_bytes(path.read_bytes()[:-60])
    assert len([frame for path in find_files([folder]) for frame in read_frames(path)]) == 2
    assert "cut short: it ends after 2 frames" in caplog.text
    with pytest.raises(InputError, match="rosbag reindex"):
        list(read_frames(bag))


def test_another_programs_database_is_not_called_damaged(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db3")) as database:
        database.execute("CREATE TABLE books (title TEXT)")
    with pytest.raises(InputError, match=r"a\.db3: an SQLite database, but not a recording"):
        list(read_frames(tmp_path / "a.db3"))


def test_a_killed_recorders_last_frames_are_read_from_its_log(tmp_path, caplog):
    live, killed = write(tmp_path / "take", storage="SQLITE3") / "take.db3", tmp_path / "killed"
    with closing(sqlite3.connect(live, isolation_level=None)) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; INSERT INTO messages (topic_id, timestamp, data) "
            "SELECT topic_id, timestamp + 1e9, data FROM messages"
        )
        shutil.copytree(live.parent, killed)
    before = {path: path.read_bytes() for path in killed.iterdir()}
    assert len(list(read_frames(killed))) == 4
    assert "cut short: it ends after 4 frames" in caplog.text
    assert {path: path.read_bytes() for path in killed.iterdir()} == before
