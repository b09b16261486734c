import socket
import threading
from contextlib import suppress
from itertools import count
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from depthmark.calibration import Camera, InputError
from depthmark.stream import Frame
from depthmark.stream.sources import shared_frames
from depthmark.stream.sources.shared_frames import Receiver, Sender
from tests.streams import wait_until

CAMERA = Camera(600, 600)
PATIENCE_S = 20


def numbered(index, shape=(240, 320)):
    return Frame(np.full(shape, index % 65536, np.uint16), CAMERA, "test", index)


def connect(live, events=()):
    """A receiver, its sender, and a flag for the hang-up. A thread sends `events`."""
    ours, theirs = socket.socketpair()
    hung_up = threading.Event()
    sender = Sender(theirs, live, hung_up.set)

    def send_all():
        with suppress(OSError):
            for event in events:
                if hung_up.is_set():
                    return
                sender.send(event)

    threading.Thread(target=send_all, daemon=True).start()
    return Receiver(ours), sender, hung_up


@given(
    st.lists(
        st.sampled_from(["u2", ">u2", "f4", "f8", "i4"]).flatmap(
            lambda dtype: arrays(dtype, array_shapes(min_dims=2, max_dims=2, max_side=40))
        ),
        max_size=6,
    )
)
def test_a_replay_hands_over_everything_in_order_whatever_its_shape_and_type(depths):
    frames = [Frame(d.T, CAMERA, "a", i, 5, 6, scale_from="points") for i, d in enumerate(depths)]
    receiver, _, _ = connect(False, [*frames, "the end"])
    for sent in frames:
        got = receiver.receive(PATIENCE_S)
        np.testing.assert_array_equal(got.depth, sent.depth, strict=True)
        assert (got.camera, got.index, got.captured_ns, got.device_ns) == (CAMERA, sent.index, 5, 6)
        assert got.scale_from == "points"
    assert receiver.receive(PATIENCE_S) == "the end"
    receiver.close()


def test_no_frame_is_torn_by_a_sender_that_never_pauses():
    sent = []
    receiver, _, hung_up = connect(True, (sent.append(i) or numbered(i) for i in count()))
    seen = []
    for _ in range(20):
        frame = receiver.receive(PATIENCE_S)
        wait_until(lambda frame=frame: sent[-1] > frame.index + 2)
        assert (frame.depth == frame.index % 65536).all()
        seen.append(frame.index)
    receiver.close()
    assert (np.diff(seen) > 0).all()
    assert seen[-1] - seen[0] > len(seen)  # it did outrun the receiver
    assert hung_up.wait(PATIENCE_S)


def test_a_long_message_that_comes_in_pieces_is_whole():
    text = "é" * 300_000
    receiver, _, _ = connect(False, [text, "next"])
    received = (message for _ in count() if (message := receiver.receive(0)))
    assert [next(received), next(received)] == [text, "next"]
    receiver.close()


def first_frame(receiver, sender):
    while (frame := receiver.receive(0.01)) is None:
        sender.send(numbered(0))
    return frame


def test_the_newest_live_frame_wins_and_comes_without_waiting_for_another():
    receiver, sender, _ = connect(True)
    held = first_frame(receiver, sender)
    for index in (1, 2, 3):
        sender.send(numbered(index))
    assert (held.depth == 0).all()
    assert receiver.receive(PATIENCE_S).index == 3
    assert receiver.receive(0.01) is None
    receiver.close()


def test_shared_memory_has_no_name_to_leave_behind_and_outlives_its_receiver(monkeypatch):
    names = []

    def watched(*name, **options):
        names.extend(name)
        return SharedMemory(*name, **options)

    monkeypatch.setattr(shared_frames, "SharedMemory", watched)
    receiver, _, _ = connect(False, [numbered(7)])
    frame = receiver.receive(PATIENCE_S)
    receiver.close()
    del receiver
    with pytest.raises(FileNotFoundError):
        SharedMemory(names[0])
    assert (frame.depth == 7).all()


def test_a_receiver_whose_system_rounds_the_memory_up_finds_both_slots(monkeypatch):
    """As on Windows, where only the maker of shared memory sees its exact size."""

    class Rounded(SharedMemory):
        def __init__(self, name=None, create=False, size=0):
            super().__init__(name, create, size + -size % 4096)
            self._size = size or self._size

    monkeypatch.setattr(shared_frames, "SharedMemory", Rounded)
    depth = np.arange(480 * 848, dtype=np.uint16).reshape(480, 848)
    receiver, _, _ = connect(False, [Frame(depth, CAMERA, "test")] * 2)
    for _ in range(2):
        np.testing.assert_array_equal(receiver.receive(PATIENCE_S).depth, depth)
    receiver.close()


def test_a_limit_on_file_size_is_named(monkeypatch):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(resource, "getrlimit", lambda _: (4096, 4096))
    receiver, sender, _ = connect(False)
    receiver.receive(0)
    with pytest.raises(InputError, match="`ulimit -f` allows 4,096"):
        sender.send(numbered(0))
    receiver.close()
