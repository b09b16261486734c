import asyncio
import subprocess
import sys
import time

import msgpack
import pytest
import zmq

from depthmark.calibration import InputError
from depthmark.detectors import Face
from depthmark.stream import Publisher, RecordError, subscribe, subscribe_async
from depthmark.stream.wire.record import MAX_MESSAGE_BYTES
from tests.streams import ANY_PORT, PATIENCE_S, in_background, message, replay, result, wait_until

ENDED = b"status " + msgpack.packb({"v": 1, "stream": "a", "state": "ended", "seq": None})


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
    """A subscription at which `messages` have arrived."""
    results = subscribe(publisher.endpoint, timeout_s=PATIENCE_S, **options)
    publisher.greet()
    publisher.send(*messages)
    publisher.close()
    time.sleep(0.2)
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


@pytest.mark.parametrize(
    ("is_replay", "every", "seqs"),
    [(False, None, [2]), (True, None, [0, 1, 2]), (False, True, [0, 1, 2]), (True, False, [2])],
)
def test_live_records_are_skipped_and_replayed_ones_are_not(plain, is_replay, every, seqs):
    records = [message(seq, replay=is_replay) for seq in range(3)]
    results = list(received(plain, *records, ENDED, every=every))
    assert [one.seq for one in results] == seqs
    assert sum(one.missed for one in results) == 3 - len(seqs)


def test_a_reader_that_was_away_until_every_buffer_filled_gets_a_fresh_result():
    with Publisher(ANY_PORT, wait_for=1) as publisher:
        results = subscribe(publisher.endpoint, timeout_s=PATIENCE_S)
        publisher.wait_for_subscribers()
        for _ in range(2500):
            publisher.publish(result())
            time.sleep(0.0001)
        reading = in_background(next, results)
        while not reading.done():
            time.sleep(0.03)
            publisher.publish(result())
        assert reading.result().seq >= 2500


def test_a_slow_client_is_not_taken_for_a_stalled_one():
    publisher = Publisher(ANY_PORT, replay=True, wait_for=1, stall_s=1.5)
    done = in_background(replay, publisher, 2500)
    seqs = []
    for one in subscribe(publisher.endpoint, timeout_s=PATIENCE_S):
        seqs.append(one.seq)
        time.sleep(0.1 if one.seq < 30 else 0)
    done.result(PATIENCE_S)
    assert seqs == list(range(2500))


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
    time.sleep(0.2)
    assert [one.seq for one in results] == [0]
    with pytest.raises(TimeoutError, match="nothing publishes there"):
        next(subscribe(publisher.endpoint, timeout_s=0.1))


def test_gaps_are_reported(plain, caplog):
    ended = b"status " + msgpack.packb({"v": 1, "stream": "a", "state": "ended", "seq": 9})
    results = received(plain, *[message(seq, replay=True) for seq in (2, 3, 7)], ended)
    assert [one.missed for one in results] == [2, 0, 3]
    for lost in ("0 to 1", "4 to 6", "8 to 9"):
        assert f"records {lost} were lost" in caplog.text


def test_it_reconnects_to_a_publisher_that_died_and_says_so(plain, caplog):
    results = received(plain, message(500))
    first = next(results)
    successor = PlainPublisher(plain.endpoint)
    second = in_background(next, results)
    successor.greet()
    successor.send(message(0, stream="b"))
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
    plain.send(*map(message, range(5)), ENDED)
    other.send(*map(message, range(3)))
    time.sleep(0.3)
    newest = {one.endpoint: one.seq for one in (next(results), next(results))}
    assert newest == {plain.endpoint: 4, other.endpoint: 2}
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


def test_an_oversized_message_is_an_error_after_which_it_reconnects(plain):
    results = subscribe(plain.endpoint, timeout_s=PATIENCE_S)
    plain.greet()
    plain.send(b"faces " + bytes(MAX_MESSAGE_BYTES))
    with pytest.raises(RecordError, match="over the limit"):
        next(results)
    plain.greet()
    plain.send(message(1))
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
