"""What a subscriber makes of a run of messages that have all arrived."""

import numpy as np
import pytest

from depthmark.stream import StreamError
from depthmark.stream.wire import inbox as inbox_module
from depthmark.stream.wire.inbox import Inbox
from tests.streams import message, result, status, whole_face

RUNNING, ENDED = status("running"), status("ended")


def read(*messages, every=None):
    """The results, taken only when the inbox insists or nothing more has come."""
    inbox = Inbox("here", every)
    for data in (*messages, None):
        while (data is None or inbox.full) and (one := inbox.take(hurry=False)):
            yield one
        if data:
            inbox.add(data)


def replayed(*seqs, **changes):
    return [message(seq, replay=True, **changes) for seq in seqs]


@pytest.mark.parametrize(
    ("is_replay", "every", "seqs"),
    [(False, None, [2]), (True, None, [0, 1, 2]), (False, True, [0, 1, 2]), (True, False, [2])],
)
def test_live_records_are_skipped_and_replayed_ones_are_not(is_replay, every, seqs):
    records = [message(seq, replay=is_replay) for seq in range(3)]
    results = list(read(RUNNING, *records, ENDED, every=every))
    assert [one.seq for one in results] == seqs
    assert sum(one.missed for one in results) == 3 - len(seqs)


def test_gaps_are_reported(caplog):
    results = read(RUNNING, *replayed(2, 3, 7), status("ended", seq=7))
    assert [one.missed for one in results] == [2, 0, 3]
    assert caplog.messages == [f"here: records {gap} were lost." for gap in ("0 to 1", "4 to 6")]


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (status("ended", seq=1, reason="the disk failed"), "the disk failed"),
        (status("ended", seq=9), "its last records were lost"),
        (status("starting", "b"), "its publisher has gone"),
        (message(0, "b"), "its publisher has gone"),
    ],
    ids=["reason", "tail", "another's status", "another's record"],
)
def test_a_replay_that_is_not_whole_is_an_error_after_its_records(last, cause):
    results = read(RUNNING, *replayed(0, 1), last)
    assert [next(results).seq, next(results).seq] == [0, 1]
    with pytest.raises(StreamError, match=f"here: the replay ended early: {cause}"):
        next(results)


def test_a_live_stream_may_end_for_any_reason():
    assert len(list(read(RUNNING, message(0), status("ended", reason="interrupted")))) == 1


def test_a_restart_is_told_even_if_its_first_record_is_skipped():
    (newest,) = read(RUNNING, message(7), status("running", "b"), message(0, "b"), message(1, "b"))
    assert (newest.seq, newest.restarted, newest.missed) == (1, True, 2)


def test_records_that_overtake_the_greeting_wait_for_its_camera_and_triangles(monkeypatch):
    monkeypatch.setattr(inbox_module, "_TRIANGLES_WAIT_S", 1000)
    face = whole_face(5)
    record = result(faces=[face]).to_map()
    greeting = status("running", camera={"fx": 600}, triangles=record["triangles"])
    results = list(read(*replayed(4, 5, faces=record["faces"]), greeting))
    assert [(one.seq, one.camera) for one in results] == [(4, {"fx": 600}), (5, {"fx": 600})]
    np.testing.assert_array_equal(results[0].faces[0].mesh.triangles, face.mesh.triangles)


def test_a_publisher_that_sends_no_status_is_not_waited_for_for_ever(monkeypatch):
    monkeypatch.setattr(inbox_module, "_CAMERA_WAIT_S", 0)
    assert [one.camera for one in read(*replayed(0, 1))] == [None, None]
