"""The recorder, and the reader of what it writes."""

import errno
import io
import stat
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from mcap.data_stream import RecordBuilder
from mcap.reader import make_reader
from mcap.records import Chunk
from mcap.writer import MCAP0_MAGIC
from mcap_ros2.decoder import DecoderFactory

from depthmark.calibration import Camera, InputError, load_camera
from depthmark.stream import Frame
from depthmark.stream.clock import Clock
from depthmark.stream.formats import read_frames, recorder
from depthmark.stream.formats.recorder import Recorder, create_recording
from depthmark.stream.formats.ros import own_frames, storage
from tests.streams import wait_until

STORED = Path(__file__).parents[2] / "stored"
CAMERA = Camera(610.5, 611.25, 15.5, 11.75, 0.125, (0.1, -0.2, 0.001, 0.002, 0.3), 90, 32, 24)
START_NS = 1_790_000_000_123_456_789


def ramps(count):
    """The frames of the stored recording, and more like them."""
    ramp = np.arange(24 * 32, dtype=np.uint16).reshape(24, 32)
    return [
        Frame(ramp * 80 + i, CAMERA, "test", 100 + i, START_NS + i * 33_000_000, i * 33_333_333)
        for i in range(count)
    ]


def record(path, frames, fps=None):
    writing, clock = Recorder(create_recording(path, force=True), live=False), Clock(fps)
    for frame in frames:
        writing.add(frame, clock.tick(frame))
    writing.close()
    assert (writing.error, writing.skipped) == (None, 0)
    return path


def assert_same(replayed, frames):
    assert len(replayed) == len(frames)
    for index, (got, sent) in enumerate(zip(replayed, frames, strict=True)):
        np.testing.assert_array_equal(got.depth, sent.depth, strict=True)
        assert (got.camera, got.index) == (sent.camera, index)
        assert (got.captured_ns, got.device_ns) == (sent.captured_ns, sent.device_ns)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("recordings") / "one.mcap"


def test_a_recording_replays_its_depth_camera_and_times(scratch):
    assert_same(list(read_frames(record(scratch, ramps(50)))), ramps(50))


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_recording_still_opens_whole_or_cut_short(scratch, version):
    stored = STORED / f"recording-v{version}.mcap"
    assert_same(list(read_frames(stored)), ramps(3))
    scratch.write_bytes(stored.read_bytes()[:-100])
    assert_same(list(read_frames(scratch)), ramps(3))


@given(
    dtype=st.sampled_from(["u2", "f4", "f8", ">u2", "i4", "f2"]),
    unit_mm=st.sampled_from([1, 0.1, 0.998, 1000 / 256, 1000]),
    mirrored=st.booleans(),
    radial=st.booleans(),
)
def test_any_depth_and_camera_are_kept_exactly(scratch, dtype, unit_mm, mirrored, radial):
    camera = replace(CAMERA, depth_unit_mm=unit_mm, mirrored=mirrored, radial=radial)
    camera = replace(camera, sensor="time-of-flight", to_world=np.eye(4)[[1, 2, 0, 3]])
    depth = (np.random.default_rng(0).random((24, 32)) * 65000).astype(dtype)
    depth[0, :4] = (0, np.nan, np.inf, -1) if depth.dtype.kind == "f" else (0, 1, 65534, 65535)
    (frame,) = read_frames(record(scratch, [Frame(depth, camera, "")]))
    np.testing.assert_array_equal(frame.depth, depth)
    assert frame.camera == camera


def test_frames_without_times_keep_the_rate_at_which_they_were_tracked(scratch):
    frames = [replace(frame, captured_ns=None, device_ns=None) for frame in ramps(3)]
    clock = Clock()
    assert [clock.tick(f) for f in read_frames(record(scratch, frames, fps=8))] == [0, 0.125, 0.25]


@pytest.mark.parametrize(
    ("changes", "encoding"),
    [
        ({"depth_unit_mm": 1}, "16UC1"),
        ({"depth_unit_mm": 1, "mirrored": True}, "16UC1"),
        ({"depth_unit_mm": 0.1}, "32FC1"),
        ({"depth_unit_mm": 1, "radial": True}, "32FC1"),
    ],
)
def test_other_programs_find_an_index_and_true_points_by_rep_118(scratch, changes, encoding):
    frame = replace(ramps(1)[0], camera=replace(CAMERA, fx=30, fy=31, cx=12, **changes))
    with record(scratch, [frame, frame]).open("rb") as file:
        reader = make_reader(file, decoder_factories=[DecoderFactory()], validate_crcs=True)
        assert reader.get_summary().statistics.message_count == 6
        last = {s.name: message for s, _, _, message in reader.iter_decoded_messages()}
    image, info = last["sensor_msgs/msg/Image"], last["sensor_msgs/msg/CameraInfo"]
    assert (image.encoding, image.header.frame_id) == (encoding, info.header.frame_id)
    dtype, unit_mm = {"16UC1": ("<u2", 1), "32FC1": ("<f4", 1000)}[encoding]
    depth = np.frombuffer(image.data, dtype).reshape(image.height, image.width)
    fx, _, cx, _, fy, cy, *_ = info.k
    points = Camera(fx, fy, cx, cy, unit_mm, tuple(info.d)).points(depth)
    points = points[:, ::-1] if frame.camera.mirrored else points
    np.testing.assert_allclose(points, frame.points(), rtol=1e-5, atol=1e-3)
    assert np.isnan(depth[0, 0]) == (encoding == "32FC1")


def test_only_the_owner_can_read_a_recording_even_one_that_replaces_another(tmp_path):
    path = tmp_path / "old.mcap"
    path.write_text("old")
    path.chmod(0o644)
    with pytest.raises(FileExistsError):
        create_recording(path, force=False)
    assert path.read_text() == "old"
    assert stat.S_IMODE(record(path, ramps(1)).stat().st_mode) == 0o600


def test_frames_reach_the_file_before_it_is_finished(tmp_path, caplog):
    path = tmp_path / "open.mcap"
    writing = Recorder(create_recording(path, force=False), live=True)
    for frame in ramps(5):
        writing.add(frame, 0)
    wait_until(lambda: path.stat().st_size and len(list(read_frames(path))) == 5)
    assert "cut short: it ends after 5 frames" in caplog.text
    writing.close()


@pytest.fixture(scope="module")
def chunked(scratch):
    """A recording of eight frames, with each in a chunk of its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recorder, "FLUSH_S", 1e-9)
        return record(scratch, ramps(8)).read_bytes()


@given(share=st.floats(0, 1, exclude_max=True), blank=st.sampled_from([0, 4096]))
def test_a_recording_cut_anywhere_replays_its_whole_frames(scratch, chunked, share, blank):
    kept = len(MCAP0_MAGIC) + int(share * (len(chunked) - 2 * len(MCAP0_MAGIC)))
    scratch.write_bytes(chunked[:kept] + bytes(blank))
    replayed = list(read_frames(scratch))
    assert len(replayed) >= 8 * share - 1
    assert_same(replayed, ramps(len(replayed)))


@given(share=st.floats(0, 1, exclude_max=True), flip=st.integers(1, 255))
def test_a_damaged_byte_is_an_error_or_changes_no_frame(scratch, chunked, share, flip):
    damaged = bytearray(chunked[: -len(MCAP0_MAGIC)])
    damaged[int(share * len(damaged))] ^= flip
    scratch.write_bytes(damaged + MCAP0_MAGIC)
    try:
        replayed = list(read_frames(scratch))
    except InputError as error:
        assert str(error).startswith(str(scratch))
    else:
        assert_same(replayed, ramps(8))


@pytest.mark.parametrize("promised", [2**40, 64])
def test_a_chunk_is_never_inflated_beyond_its_limit(scratch, promised, monkeypatch):
    monkeypatch.setattr(storage, "MAX_CHUNK_BYTES", 2**20)
    builder, bomb = RecordBuilder(), zstandard.compress(bytes(50 * 2**20))
    Chunk("zstd", bomb, 0, 0, uncompressed_crc=1, uncompressed_size=promised).write(builder)
    scratch.write_bytes(MCAP0_MAGIC + builder.end() + MCAP0_MAGIC)
    with pytest.raises(InputError, match="over the limit"):
        list(read_frames(scratch))


def test_a_later_version_is_named(scratch, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(own_frames, "VERSION", "3")
        record(scratch, ramps(1))
    for ending in (None, -30):
        scratch.write_bytes(scratch.read_bytes()[:ending])
        with pytest.raises(InputError, match="version 3, which needs a newer depthmark"):
            list(read_frames(scratch))


class Disk(io.FileIO):
    """Holds `room` bytes, and takes them only while it is `awake`."""

    def __init__(self, path, room=2**40):
        super().__init__(path, "wb")
        self.room, self.awake = room, threading.Event()
        self.awake.set()

    def write(self, data):
        self.awake.wait()
        if self.tell() >= self.room:
            raise OSError(errno.ENOSPC, "No space left on device")
        return super().write(data[: self.room - self.tell()])


def test_a_full_disk_is_reported_and_what_fitted_replays(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(recorder, "FLUSH_S", 1e-9)
    path = tmp_path / "full.mcap"
    writing = Recorder(io.BufferedWriter(Disk(path, room=12_000)), live=False)
    for frame in ramps(30):
        writing.add(frame, 0)
    writing.close()
    assert writing.error == "No space left on device"
    assert "Recording has stopped: No space left on device" in caplog.text
    replayed = list(read_frames(path))
    assert 2 <= len(replayed) < 30
    assert_same(replayed, ramps(len(replayed)))


@pytest.mark.parametrize("live", [True, False])
def test_a_stalled_disk_costs_frames_but_does_not_hold_up_the_stream(
    tmp_path, caplog, monkeypatch, live
):
    path = tmp_path / "slow.mcap"
    disk = Disk(path)
    disk.awake.clear()
    writing = Recorder(io.BufferedWriter(disk), live)
    with monkeypatch.context() as patch:
        patch.setattr(recorder, "STALLED_S", 0.05)
        for frame in ramps(100):
            writing.add(frame, 0)
    assert "too slow" in caplog.text
    disk.awake.set()
    writing.close()
    assert writing.skipped > 60 and (writing.error is None) == live
    assert_same(list(read_frames(path)), ramps(100 - writing.skipped))


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        ("[9, 0, 5, 0, 9, 5, 0, 0, 1]", {}),
        ('{"fx": 9, "fy": 9, "cx": 5, "cy": 5}', {}),
        ('{"fx": 9, "fy": 9, "cx": 5, "cy": 5, "mirrored": false}', {"mirrored": False}),
    ],
)
def test_a_camera_file_leaves_a_recording_what_it_does_not_state(tmp_path, text, changes):
    own = {"depth_unit_mm": 0.125, "sensor": "time-of-flight", "mirrored": True, "radial": True}
    sent = replace(ramps(1)[0], camera=replace(CAMERA, **own))
    (tmp_path / "a.json").write_text(text)
    (got,) = read_frames(record(tmp_path / "a.mcap", [sent]), load_camera(tmp_path / "a.json"))
    assert got.camera == Camera(9, 9, 5, 5, **own | changes)
    np.testing.assert_array_equal(got.depth, sent.depth)
