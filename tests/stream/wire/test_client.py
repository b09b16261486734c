import asyncio
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest
import zmq

from depthmark.calibration import InputError
from depthmark.detectors import Face
from depthmark.stream import Publisher, RecordError, StreamError, subscribe, subscribe_async
from depthmark.stream.wire import connection
from depthmark.stream.wire.messages import MAX_MESSAGE_BYTES
from tests.streams import (
    ANY_PORT,
    PATIENCE_S,
    in_background,
    message,
    plain_subscriber,
    replay,
    result,
    status,
    wait_until,
    whole_face,
)

RUNNING, ENDED = status("running"), status("ended")


class PlainPublisher:
    """Sends whatever a test gives it."""

    def __init__(self, endpoint=ANY_PORT):
        self.context = zmq.Context()
        self.socket = self.context.socket(zmq.XPUB)
        self.socket.rcvtimeo = PATIENCE_S * 1000
        self.socket.xpub_verbose = True  # or a quick reconnection's subscription is a duplicate
        self.socket.bind(endpoint)
        self.endpoint = self.socket.last_endpoint.decode()

    def greet(self):
        while self.socket.recv() != b"\x01faces ":
            pass

    def send(self, *messages):
        for data in messages:
            self.socket.send(data)

    def close(self):
        """Returns once what was sent has left."""
        self.context.destroy(linger=PATIENCE_S * 1000)


@pytest.fixture
def plain():
    publisher = PlainPublisher()
    yield publisher
    publisher.close()


def received(publisher, *messages, **options):
    """A subscription to a publisher that has sent `messages` and gone."""
    results = subscribe(publisher.endpoint, timeout_s=PATIENCE_S, **options)
    publisher.greet()
    publisher.send(RUNNING, *messages)
    publisher.close()
    return results


def test_a_replay_gives_every_record_typed_and_then_ends():
    publisher = Publisher(ANY_PORT, replay=True, wait_for=1)
    done = in_background(replay, publisher, 3000)
    subscription = subscribe(publisher.endpoint, timeout_s=PATIENCE_S)
    results = list(subscription)
    done.result(PATIENCE_S)
    assert [(one.seq, one.missed) for one in results] == [(seq, 0) for seq in range(3000)]
    assert isinstance(results[0].faces[0], Face)
    assert results[0].faces[0].landmarks["pronasale"].xyz.shape == (3,)
    assert subscription.status[publisher.endpoint]["state"] == "ended"
    assert list(subscription) == []


def test_a_replay_whose_publisher_dies_is_an_error_after_the_records_that_came(plain):
    results = received(plain, *(message(seq, replay=True) for seq in range(3)))
    assert [next(results).seq for _ in range(3)] == [0, 1, 2]
    with pytest.raises(StreamError, match="ended early: its publisher has gone"):
        next(results)
    assert list(results) == []


@pytest.mark.parametrize("count", [0, 5])
def test_an_interrupted_replay_is_an_error_even_before_its_first_record(count):
    with (
        pytest.raises(KeyboardInterrupt),
        Publisher(ANY_PORT, replay=True, wait_for=1) as publisher,
    ):
        results = subscribe(publisher.endpoint, timeout_s=PATIENCE_S)
        publisher.wait_for_subscribers()
        for frame in range(count):
            publisher.publish(result(frame))
        raise KeyboardInterrupt
    assert [next(results).seq for _ in range(count)] == list(range(count))
    with pytest.raises(StreamError, match="ended early: interrupted"):
        next(results)


def test_a_late_subscribers_first_face_has_its_triangles():
    face = whole_face()
    with Publisher(ANY_PORT) as publisher:
        publisher.publish(result(faces=[face]))
        reading = in_background(next, subscribe(publisher.endpoint, timeout_s=PATIENCE_S))
        wait_until(lambda: publisher.publish(result(faces=[face])) or reading.done())
    np.testing.assert_array_equal(reading.result().faces[0].mesh.triangles, face.mesh.triangles)


def test_a_reader_that_was_away_until_every_buffer_filled_gets_a_fresh_result():
    with (
        Publisher(ANY_PORT, wait_for=2) as publisher,
        plain_subscriber(publisher.endpoint, b"faces ") as pacing,
    ):
        results = subscribe(publisher.endpoint, timeout_s=PATIENCE_S)
        publisher.wait_for_subscribers()
        for _ in range(2500):
            publisher.publish(result())
            pacing.recv()
        reading = in_background(next, results)
        wait_until(lambda: publisher.publish(result()) or reading.done())
        assert reading.result().seq >= 2500


def test_a_slow_client_is_not_taken_for_a_stalled_one(monkeypatch):
    monkeypatch.setattr(connection, "_READING_PERIOD_S", 0)
    monkeypatch.setattr(connection, "_QUEUE", 200)
    publisher = Publisher(ANY_PORT, replay=True, wait_for=1, stall_s=0.7)
    done = in_background(replay, publisher, 800)
    seqs = []
    for one in subscribe(publisher.endpoint, timeout_s=PATIENCE_S):
        seqs.append(one.seq)
        time.sleep(0.02 if one.seq < 50 else 0)  # the slowness that is being tested
    done.result(PATIENCE_S)
    assert seqs == list(range(800))


def test_leaving_the_loop_hangs_up():
    publisher = Publisher(ANY_PORT, replay=True, wait_for=1, stall_s=10 * PATIENCE_S)
    done = in_background(replay, publisher, 2500)
    for _ in subscribe(publisher.endpoint, timeout_s=PATIENCE_S):
        break
    done.result(PATIENCE_S)


def test_a_time_out_says_what_the_publisher_is_doing_and_can_be_retried():
    with Publisher(ANY_PORT, wait_for=1) as publisher:
        results = subscribe(publisher.endpoint, timeout_s=0.1)
        while not results.status:
            with pytest.raises(TimeoutError, match=r"no record in 0\.1 s") as error:
                next(results)
        assert "'starting'" in str(error.value)
        publisher.publish(result())
    seqs = []
    while not seqs:
        with suppress(TimeoutError):
            seqs.append(next(results).seq)
    assert seqs == [0]
    with pytest.raises(TimeoutError, match="nothing publishes there"):
        next(subscribe(publisher.endpoint, timeout_s=0.1))


def test_it_reconnects_to_a_publisher_that_died_and_says_so(plain, caplog):
    results = received(plain, message(500))
    first = next(results)
    successor = PlainPublisher(plain.endpoint)
    second = in_background(next, results)
    successor.greet()
    successor.send(status("running", "b"), message(0, stream="b"))
    second = second.result(PATIENCE_S)
    successor.close()
    assert (first.restarted, first.missed) == (False, 0)
    assert (second.restarted, second.missed, second.stream) == (True, 0, "b")
    assert "the publisher restarted" in caplog.text


def test_several_cameras_each_give_their_newest_until_all_have_ended(plain):
    other = PlainPublisher()
    results = subscribe([plain.endpoint, other.endpoint], timeout_s=PATIENCE_S)
    plain.greet()
    other.greet()
    plain.send(RUNNING, *map(message, range(5)), ENDED)
    other.send(RUNNING, *map(message, range(3)))
    newest = {}
    while newest != {plain.endpoint: 4, other.endpoint: 2}:
        one = next(results)
        newest[one.endpoint] = one.seq
    other.send(message(3), ENDED)
    assert [(one.endpoint, one.seq) for one in results] == [(other.endpoint, 3)]
    other.close()


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b"faces \xc1", "not msgpack"),
        (message(0, v=2), "version 2"),
        (message(0, faces=1), "faces"),
    ],
    ids=["bytes", "version", "field"],
)
def test_a_bad_message_is_an_error_after_which_the_stream_goes_on(plain, bad, cause):
    results = received(plain, bad, message(1), ENDED, every=True)
    with pytest.raises(RecordError, match=f"{plain.endpoint}: .*{cause}"):
        next(results)
    assert [one.seq for one in results] == [1]


def test_a_message_of_several_parts_is_one_error(plain):
    results = subscribe(plain.endpoint, timeout_s=PATIENCE_S)
    plain.greet()
    plain.socket.send_multipart([b"faces ", b"a", b"b"])
    plain.send(RUNNING, message(1))
    with pytest.raises(RecordError, match="more than one part"):
        next(results)
    assert next(results).seq == 1


def test_an_oversized_message_is_an_error_after_which_it_reconnects(plain, monkeypatch):
    monkeypatch.setattr(connection, "_RETRY_WITHIN_S", 0.1)
    results = subscribe(plain.endpoint, timeout_s=PATIENCE_S)
    plain.greet()
    plain.send(b"faces " + bytes(MAX_MESSAGE_BYTES))
    with pytest.raises(RecordError, match="over the limit"):
        next(results)
    plain.greet()
    plain.send(RUNNING, message(1))
    assert next(results).seq == 1


def test_the_asyncio_twin_reads_a_replay_and_lets_other_tasks_run():
    async def read(endpoint):
        with pytest.raises(TimeoutError):
            await anext(subscribe_async(endpoint, timeout_s=0.05))
        wait_until(lambda: publisher.subscribers == 0)
        results = subscribe_async(endpoint, timeout_s=PATIENCE_S)
        with pytest.raises(TimeoutError):  # needs the loop to be free, and cancels the wait
            await asyncio.wait_for(anext(results), 0.05)
        done = in_background(replay, publisher, 300)
        return [one.seq async for one in results], done

    publisher = Publisher(ANY_PORT, replay=True, wait_for=1)
    seqs, done = asyncio.run(read(publisher.endpoint))
    done.result(PATIENCE_S)
    assert seqs == list(range(300))


def test_wrong_arguments_are_refused_at_once():
    with pytest.raises(InputError, match="is not an endpoint"):
        subscribe("localhost:5556")
    with pytest.raises(InputError, match="no endpoint"):
        subscribe([])


def test_the_client_loads_no_heavy_library():
    code = (
        "import sys; from depthmark.stream import subscribe;"
        "print(sorted({'numba', 'cv2', 'scipy', 'aiohttp', 'asyncio'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
