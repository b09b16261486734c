"""`Stream`, as a program that owns its camera uses it."""

from dataclasses import replace

import numpy as np
import pytest

from depthmark.calibration import InputError
from depthmark.stream import Stream, subscribe
from depthmark.stream.formats import read_frames
from tests.scenes import CAMERA, shot, sitter
from tests.streams import PATIENCE_S, in_background


@pytest.fixture(scope="module")
def depth():
    return shot(sitter()).depth


def test_a_push_is_tracked_published_and_recorded_and_its_buffer_is_free_again(depth, tmp_path):
    take, buffer, pushed = tmp_path / "take.mcap", np.empty_like(depth), []
    mounted = replace(CAMERA, to_world=[[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1000], [0, 0, 0, 1]])
    received = in_background(list, subscribe(every=True, timeout_s=8 * PATIENCE_S))
    with Stream(record=str(take), wait_for=1) as stream:
        for camera in CAMERA, CAMERA, mounted:
            buffer[:] = depth
            pushed.append(stream.push(buffer, camera))
            buffer[:] = 0
    results = received.result(PATIENCE_S)
    assert [one.to_json() for one in results] == [one.to_json() for one in pushed]
    assert [one.camera for one in results] == [one.camera for one in pushed]
    assert [(one.frame, one.replay, one.faces[0].id) for one in results] == [
        (n, False, 1) for n in range(3)
    ]
    assert [one.coordinates for one in results] == ["camera", "camera", "world"]
    assert results[2].faces[0].pose.translation[2] == pytest.approx(1600, abs=10)
    np.testing.assert_array_equal([frame.depth for frame in read_frames(take)], [depth] * 3)
    with pytest.raises(InputError, match="has ended"):
        stream.push(depth, CAMERA)


def test_a_bad_push_is_named_and_the_stream_goes_on(depth):
    with Stream() as stream:
        for arguments, cause in [
            ((depth,), "not .ndarray, NoneType"),
            ((depth[0], CAMERA), "h, w"),
        ]:
            with pytest.raises(InputError, match=cause):
                stream.push(*arguments)
        assert stream.push(depth, CAMERA).seq == 0


def test_a_recording_is_replaced_only_by_force_and_only_for_a_frame(tmp_path):
    (take := tmp_path / "take.mcap").write_text("precious")
    with pytest.raises(InputError, match="exists"):
        Stream(record=take)
    with pytest.raises(InputError, match=r"ends in \.mcap"):
        Stream(record=tmp_path / "take.bag")
    Stream(record=take, force=True).close()
    assert take.read_text() == "precious"
