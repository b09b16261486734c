"""Results to publish, plain ZeroMQ peers, and the schema, for tests of the stream."""

import base64
import json
import time
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from threading import Thread

import jsonschema
import msgpack
import numpy as np
import zmq

from depthmark.detectors import LANDMARKS, Crop, Face, Landmark, Mesh, Pose
from depthmark.stream import Result

ANY_PORT = "tcp://127.0.0.1:*"
PATIENCE_S = 30  # for what must happen, on however busy a machine
DOCS = Path(__file__).parents[1] / "docs"


def face(crop=False):
    rng = np.random.default_rng(0)
    landmarks = {
        name: Landmark(rng.normal((0, 0, 600), 30), rng.uniform(0, 480, 2), 1.5, name != "nasion")
        for name in LANDMARKS
    }
    pose = Pose(np.array([[0.8, 0, 0.6], [0, 1, 0], [-0.6, 0, 0.8]]), landmarks["pronasale"].xyz)
    depth = rng.uniform(0, 60, (112, 96)).astype(np.float16)
    depth[:9] = np.nan
    return Face(1, 0.99, pose, landmarks, Crop(depth, 1.5) if crop else None)


def whole_face(vertices=1800):
    """A face with everything that can be asked for."""
    rng = np.random.default_rng(1)
    mesh = Mesh(
        rng.normal((0, 0, 600), 30, (vertices, 3)).astype(np.float32),
        rng.random(vertices) < 0.8,
        rng.integers(0, vertices, (2 * vertices, 3)),
    )
    signature = rng.normal(size=64).astype(np.float32)
    return replace(
        face(crop=True),
        turn=36.9,
        quality=0.7,
        mesh=mesh,
        expression={"jawOpen": 0.25, "eyeBlinkLeft": 1.0},
        signature=signature / np.linalg.norm(signature),
        signature_model="a1",
    )


_FACES = {crop: face(crop) for crop in (False, True)}


def result(frame=0, crop=False, **fields):
    return Result(**{"source": "test", "frame": frame, "faces": [_FACES[crop]], **fields})


def message(seq, stream="a", replay=False, **changes):
    """A record as any program might send it."""
    record = result(seq, seq=seq, stream=stream, replay=replay).to_map()
    return b"faces " + msgpack.packb(record | changes)


def status(state, stream="a", **changes):
    return b"status " + msgpack.packb({"v": 1, "stream": stream, "state": state, **changes})


@contextmanager
def plain_subscriber(endpoint, *prefixes, **options):
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        for name, value in {"linger": 0, "rcvtimeo": PATIENCE_S * 1000, **options}.items():
            setattr(socket, name, value)
        for prefix in prefixes:
            socket.subscribe(prefix)
        socket.connect(endpoint)
        yield socket


def receive(socket):
    (data,) = socket.recv_multipart()
    topic, body = data.split(b" ", 1)
    return topic.decode(), msgpack.unpackb(body)


def receive_all(socket):
    """The records and the statuses up to `ended`."""
    received = {"faces": [], "status": []}
    while True:
        topic, content = receive(socket)
        received[topic].append(content)
        if content.get("state") == "ended":
            return received["faces"], received["status"]


def in_background(function, *arguments):
    """A future for the call. A call that hangs fails its test, and does not hang the others."""
    future = Future()

    def call():
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)

    Thread(target=call, daemon=True).start()
    return future


def replay(publisher, count, crop=False):
    with publisher:
        publisher.wait_for_subscribers()
        for frame in range(count):
            publisher.publish(result(frame, crop))


def wait_until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.01)


def check_schema(content):
    """Validate a map from msgpack or JSON, in which every key must be a documented one."""
    text = json.dumps(content, default=lambda data: base64.b64encode(data).decode())
    _closed_schema().validate(json.loads(text))


@cache
def _closed_schema():
    def close(node):
        return node | {"additionalProperties": False} if "properties" in node else node

    schema = json.loads((DOCS / "stream.schema.json").read_text(), object_hook=close)
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)
