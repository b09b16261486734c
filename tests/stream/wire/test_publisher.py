"""The publisher, as subscribers written with pyzmq and msgpack alone see it."""

import json
import os
import socket
import stat
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby

import numpy as np
import psutil
import pytest
import zmq

from depthmark.calibration import Camera, InputError
from depthmark.stream import Publisher
from depthmark.stream.wire import publisher as publisher_module
from depthmark.stream.wire.default import HAS_IPC
from depthmark.stream.wire.endpoint import Endpoint
from depthmark.stream.wire.publisher import StalledError
from tests.streams import (
    ANY_PORT,
    PATIENCE_S,
    check_schema,
    in_background,
    plain_subscriber,
    receive,
    receive_all,
    replay,
    result,
    wait_until,
    whole_face,
)


@pytest.fixture
def socket_path(runtime_folder):
    if not HAS_IPC:
        pytest.skip("there are no Unix sockets here")
    return runtime_folder / "door" / "faces"


@pytest.fixture(params=["tcp", "ipc"])
def endpoint(request):
    if request.param == "tcp":
        return ANY_PORT
    return f"ipc://{request.getfixturevalue('socket_path')}"


def test_a_stream_follows_the_schema_and_announces_each_state():
    publisher = Publisher(ANY_PORT, wait_for=1)
    with plain_subscriber(publisher.endpoint, b"") as subscriber:
        with publisher:
            publisher.wait_for_subscribers()
            _, first = receive(subscriber)
            extrinsics = {"rotation": [[1, 0, 0], [0, 1, 0], [0, 0, 1]], "translation": [15, 0, 0]}
            camera = Camera(600, 600, sensor="stereo", mirrored=True, to_world=np.eye(4))
            publisher.set_camera(camera, (480, 640), depth_to_colour=extrinsics)
            publisher.publish(result(crop=True, dropped=2))
            publisher.set_state("reconnecting", "unplugged")
            publisher.publish(result(dropped=3))
        records, statuses = receive_all(subscriber)

    for content in [first, *records, *statuses]:
        check_schema(content)
        assert content["stream"] == publisher.stream
    assert (first["state"], first["seq"], first["camera"]) == ("starting", None, None)
    states = [state for state, _ in groupby(status["state"] for status in [first, *statuses])]
    assert states == ["starting", "running", "reconnecting", "running", "ended"]
    assert [(record["seq"], record["replay"]) for record in records] == [(0, False), (1, False)]
    assert records[0]["published_ns"] == pytest.approx(time.time_ns(), abs=60e9)
    last = statuses[-1]
    assert (last["seq"], last["dropped"], last["camera"]["cx"]) == (1, 5, 319.5)
    assert last["camera"].pop("depth_to_colour") == extrinsics
    assert Camera(**last["camera"]) == replace(camera, cx=319.5, cy=239.5, width=640, height=480)


def test_triangles_go_in_the_status_before_the_first_mesh_and_greet_a_late_subscriber(monkeypatch):
    monkeypatch.setattr(publisher_module, "_STATUS_PERIOD_S", 10 * PATIENCE_S)
    face = whole_face()
    with (
        Publisher(ANY_PORT, wait_for=1) as publisher,
        plain_subscriber(publisher.endpoint, b"") as early,
    ):
        publisher.wait_for_subscribers()
        publisher.publish(result())
        publisher.publish(result(faces=[face]))
        received = [receive(early)[1]]
        while received[-1].get("seq") != 1 or "faces" not in received[-1]:
            received.append(receive(early)[1])
        with plain_subscriber(publisher.endpoint, b"status") as late:
            greeting = receive(late)[1]
        json.dumps(publisher.status())  # as the viewer does
    *_, before, record = received
    assert "triangles" not in record
    for content in before, greeting:
        check_schema(content)
        triangles = np.frombuffer(content["triangles"], "<u2").reshape(-1, 3)
        np.testing.assert_array_equal(triangles, face.mesh.triangles)
    vertices = np.frombuffer(record["faces"][0]["mesh"]["vertices"], "<f4").reshape(-1, 3)
    np.testing.assert_array_equal(vertices, face.mesh.vertices)


def test_each_run_is_a_new_stream():
    with Publisher(ANY_PORT) as one, Publisher(ANY_PORT) as another:
        assert one.stream != another.stream


def test_a_subscriber_counts_once_however_it_subscribes():
    counted = [[b""], [b"faces"], [b"faces "], [b"faces ", b"status "], [b"", b"f", b"faces "]]
    ignored = [[], [b"status "], [b"faces x"]]
    with Publisher(ANY_PORT) as publisher, ExitStack() as stack:
        subscribers = [
            stack.enter_context(plain_subscriber(publisher.endpoint, *prefixes))
            for prefixes in counted + ignored
        ]
        for listening in (0, 3, 4, 6):  # each has been heard by the time that it gets a status
            receive(subscribers[listening])
        wait_until(lambda: publisher.subscribers == 5)
        subscribers[4].unsubscribe(b"f")
        subscribers[1].unsubscribe(b"faces")
        subscribers[3].close()
        wait_until(lambda: publisher.subscribers == 3)
        subscribers[4].close()
        wait_until(lambda: publisher.subscribers == 2)


def test_a_replay_waits_for_its_subscribers_and_gives_each_every_record():
    publisher = Publisher(ANY_PORT, replay=True, wait_for=2)
    done = in_background(replay, publisher, 9)
    with plain_subscriber(publisher.endpoint, b"", b"faces") as early:
        assert receive(early)[1]["state"] == "starting"
        with plain_subscriber(publisher.endpoint, b"faces ") as late:
            done.result(PATIENCE_S)
            assert [receive(late)[1]["seq"] for _ in range(9)] == list(range(9))
        assert [record["seq"] for record in receive_all(early)[0]] == list(range(9))


@pytest.mark.parametrize("crop", [False, True])
def test_a_subscriber_that_holds_up_a_default_replay_loses_nothing_not_even_the_end(
    endpoint, crop, monkeypatch
):
    monkeypatch.setattr(publisher_module, "_STATUS_PERIOD_S", 0.1)
    publisher = Publisher(endpoint, replay=True)
    with (
        plain_subscriber(publisher.endpoint, b"", rcvhwm=2) as pausing,
        plain_subscriber(publisher.endpoint, b"status") as watching,
    ):
        wait_until(lambda: publisher.subscribers == 1)
        done = in_background(replay, publisher, 600, crop)
        seqs = [None]
        while seqs[-1] is None or seqs[-1] != seqs[-2]:  # status goes on while it is held up
            seqs.append(receive(watching)[1]["seq"])
        assert seqs[-1] < 599
        records, statuses = receive_all(pausing)
    done.result(PATIENCE_S)
    assert [record["frame"] for record in records] == list(range(600))
    assert (statuses[-1]["seq"], statuses[-1]["reason"], statuses[-1]["replay"]) == (
        599,
        None,
        True,
    )


@pytest.mark.parametrize("count", [30, 10_000], ids=["at the end", "midway"])
def test_a_stalled_subscriber_ends_a_replay_with_an_error(endpoint, count):
    publisher = Publisher(endpoint, replay=True, wait_for=1, stall_s=0.3)
    with (
        plain_subscriber(publisher.endpoint, b"", rcvhwm=1),
        pytest.raises(StalledError, match=r"stalled for 0\.3 s"),
    ):
        replay(publisher, count)


def test_a_replay_goes_on_when_a_subscriber_leaves(caplog):
    publisher = Publisher(ANY_PORT, replay=True, wait_for=2)
    done = in_background(replay, publisher, 1000)
    with plain_subscriber(publisher.endpoint, b"") as staying:
        with plain_subscriber(publisher.endpoint, b"faces", rcvhwm=1) as leaving:
            receive(leaving)
        assert len(receive_all(staying)[0]) == 1000
    done.result(PATIENCE_S)
    assert "A subscriber left" in caplog.text


def test_an_interrupted_replay_does_not_wait_for_delivery():
    def interrupted(publisher):
        with pytest.raises(KeyboardInterrupt), publisher:
            publisher.wait_for_subscribers()
            for frame in range(30):
                publisher.publish(result(frame))
            raise KeyboardInterrupt

    publisher = Publisher(ANY_PORT, replay=True, wait_for=1, stall_s=10 * PATIENCE_S)
    with plain_subscriber(publisher.endpoint, b"", rcvhwm=1):
        in_background(interrupted, publisher).result(PATIENCE_S)


def test_a_stalled_subscriber_costs_a_live_stream_no_records_and_no_memory():
    with (
        Publisher(ANY_PORT, wait_for=3) as publisher,
        plain_subscriber(publisher.endpoint, b"", rcvhwm=1),
        plain_subscriber(publisher.endpoint, b"faces ") as reading,
        plain_subscriber(publisher.endpoint, b"faces ", conflate=True) as newest_only,
    ):
        publisher.wait_for_subscribers()
        before = psutil.Process().memory_info().rss
        for seq in range(2000):  # 46 MB
            publisher.publish(result(crop=True))
            assert receive(reading)[1]["seq"] == seq
        assert psutil.Process().memory_info().rss - before < 15e6
        wait_until(lambda: receive(newest_only)[1]["seq"] == 1999)


def test_an_endpoint_in_use_is_named_and_left_working(endpoint):
    with Publisher(endpoint) as first:
        with pytest.raises(InputError, match=r"is in use.*--publish"):
            Publisher(first.endpoint)
        with plain_subscriber(first.endpoint, b"faces"):
            wait_until(lambda: first.subscribers == 1)


def test_a_socket_file_is_for_its_owner_alone_and_is_removed(socket_path):
    socket_path.parent.mkdir()
    with socket.socket(socket.AF_UNIX) as killed_publisher:
        killed_publisher.bind(str(socket_path))
    with Publisher(f"ipc://{socket_path}"):
        assert stat.S_IMODE(socket_path.stat().st_mode) & 0o077 == 0
    assert not socket_path.exists()


def test_a_file_is_never_replaced_by_a_socket(socket_path):
    socket_path.parent.mkdir()
    socket_path.write_text("notes")
    with pytest.raises(InputError, match="a file of that name exists"):
        Publisher(f"ipc://{socket_path}")
    assert socket_path.read_text() == "notes"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has abstract sockets")
def test_an_abstract_socket_admits_its_owner():
    with (
        Publisher(f"ipc://@depthmark-test-{os.getpid()}") as publisher,
        plain_subscriber(publisher.endpoint, b""),
    ):
        wait_until(lambda: publisher.subscribers == 1)


@pytest.fixture
def binds(monkeypatch):
    """The addresses that publishers would have bound."""
    addresses = []
    monkeypatch.setattr(zmq.Socket, "bind", lambda _, address: addresses.append(address))
    return addresses


@pytest.mark.parametrize(
    "host", ["*", "0.0.0.0", "[::]", "192.0.2.1", "eth0", "127.0.0.1.example", "0"]
)
def test_an_address_that_others_can_reach_needs_keys_or_consent(host, binds):
    with pytest.raises(InputError, match=r"--key.*--insecure"):
        Publisher(f"tcp://{host}:5556")
    assert binds == []
    Publisher(f"tcp://{host}:5556", insecure=True).close()
    assert binds == [f"tcp://{host}:5556"]


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2", "localhost", "[::1]", "lo"])
def test_loopback_is_local(host):
    assert Endpoint.parse(f"tcp://{host}:5556").local


@pytest.mark.parametrize(
    "text",
    ["5556", "tcp://127.0.0.1", "tcp://127.0.0.1:70000", "udp://127.0.0.1:1", "tcp://lo:1;*:2"],
)
def test_a_malformed_endpoint_shows_the_right_form(text, binds):
    with pytest.raises(InputError, match="write tcp://HOST:PORT or ipc://PATH"):
        Publisher(text)
