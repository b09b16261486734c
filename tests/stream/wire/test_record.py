import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import jsonschema
import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from depthmark.calibration import Camera
from depthmark.detectors import LANDMARKS
from depthmark.stream import Frame, RecordError, Result
from depthmark.stream.frame import Placement
from depthmark.stream.wire.messages import FACES_TOPIC, MAX_MESSAGE_BYTES, pack, unpack
from tests.streams import check_schema, face, message, result, whole_face


def through_msgpack(sent):
    return unpack(pack(FACES_TOPIC, sent.to_map()))[1]


def through_json(sent):
    return json.loads(sent.to_json())


@pytest.mark.parametrize("carry", [through_msgpack, through_json])
def test_a_result_survives_exactly(carry):
    sent = result(7, crop=True, stream="ab", seq=3, captured_ns=2**60 + 1, device_ns=5, dropped=2)
    record = carry(sent)
    check_schema(record)
    received = Result.from_map(record)
    assert received.to_json() == sent.to_json()
    assert received.captured_ns == 2**60 + 1
    before, after = sent.faces[0], received.faces[0]
    np.testing.assert_array_equal(after.crop.depth, before.crop.depth)
    np.testing.assert_array_equal(after.landmarks["nasion"].xyz, before.landmarks["nasion"].xyz)
    assert not after.landmarks["nasion"].measured
    assert after.crop.depth.flags.writeable


@pytest.mark.parametrize("carry", [through_msgpack, through_json])
def test_whole_faces_survive_exactly_and_a_line_holds_their_triangles_once(carry):
    sent = whole_face()
    record = carry(result(faces=[face(), sent, sent], sequence="take.mcap"))
    check_schema(record)
    received = Result.from_map(record)
    plain, one, another = received.faces
    assert (plain.mesh, plain.expression, plain.signature, plain.turn) == (None,) * 4
    for got, expected in zip([*one.mesh, one.signature], [*sent.mesh, sent.signature], strict=True):
        np.testing.assert_array_equal(got, expected)
    assert (one.mesh.vertices.dtype, one.mesh.measured.dtype) == (np.float32, bool)
    assert one.mesh.triangles is another.mesh.triangles
    for name in "turn", "quality", "expression", "signature_model":
        assert getattr(one, name) == getattr(sent, name)
    assert received.sequence == "take.mcap"


def test_a_signature_is_in_no_text_that_could_be_logged():
    marked = replace(whole_face(4), signature=np.full(8, 0.123, np.float32))
    assert "0.123" not in repr(result(faces=[marked]))
    with pytest.raises(RecordError) as error:
        decode(with_face(signature=[0.123] * 8))
    assert "0.123" not in str(error.value)


def test_a_mounted_cameras_record_is_in_world_coordinates():
    frame = Frame(np.ones((2, 2)), Camera(600, 600, to_world=np.eye(4)), "door")
    record = through_json(Result.of(frame, []))
    check_schema(record)
    assert record["coordinates"] == Result.from_map(record).coordinates == "world"
    assert "unit" not in record


def test_a_plain_reader_can_use_the_pose_and_the_crop():
    sent = result(crop=True)
    data = pack(FACES_TOPIC, sent.to_map())
    (received,) = msgpack.unpackb(data.removeprefix(b"faces "))["faces"]
    pose, crop = received["pose"], received["crop"]
    turn = Rotation.from_euler("YXZ", [pose["yaw"], pose["pitch"], pose["roll"]], degrees=True)
    np.testing.assert_allclose(turn.as_matrix(), pose["rotation"], atol=1e-9)
    depth = np.frombuffer(crop["depth"], "<f2").reshape(crop["shape"])
    np.testing.assert_array_equal(depth, sent.faces[0].crop.depth)


def test_the_cascade_method_has_no_pose_and_no_error():
    nose = face().landmarks["pronasale"]._replace(error_mm=None)
    sent = result(faces=[replace(face(), pose=None, landmarks={"pronasale": nose})])
    record = through_json(sent)
    check_schema(record)
    assert set(record["faces"][0]) == {"id", "confidence", "landmarks"}
    assert set(record["faces"][0]["landmarks"]["pronasale"]) == {"xyz", "uv", "measured"}
    assert Result.from_map(record).faces[0].landmarks["pronasale"].error_mm is None


def test_only_a_mesh_states_its_unit():
    frame = Frame(np.ones((2, 2)), Camera(600, 600), "head.obj")
    assert not {"unit", "coordinates", "device_ns"} & set(Result.of(frame, []).to_map())
    mesh = replace(frame, placement=Placement(np.eye(3), np.zeros(3), mesh_unit="m"))
    record = through_json(Result.of(mesh, []))
    check_schema(record)
    assert (record["coordinates"], record["unit"]) == ("mesh", "m")
    assert Result.from_map(record).mesh_unit == "m"
    record = through_json(result(mesh_unit="unknown"))
    check_schema(record)
    assert (record["coordinates"], "unit" in record) == ("mesh", False)
    assert Result.from_map(record).mesh_unit == "unknown"


@pytest.mark.parametrize("carry", [through_msgpack, through_json])
def test_numpy_scalars_and_odd_file_names_are_carried(carry):
    odd = replace(face(), id=np.int64(4), confidence=np.float32(0.5))
    record = carry(result(faces=[odd], source="é\udcff\x1b.abs", over_budget=np.True_))
    check_schema(record)
    assert record["source"] == "é\\udcff\x1b.abs"
    assert record["faces"][0]["id"] == 4


def test_a_map_with_numpy_scalars_turns_back_into_a_result():
    nose = face().landmarks["pronasale"]._replace(error_mm=np.float64(1.5))
    odd = replace(face(), confidence=np.float32(0.5), landmarks={"pronasale": nose})
    (back,) = Result.from_map(result(faces=[odd]).to_map()).faces
    assert (back.confidence, back.landmarks["pronasale"].error_mm) == (0.5, 1.5)


def test_json_is_one_line_that_is_safe_on_a_terminal():
    assert result(source="a\nb\x1b[2J\x9b\u2028").to_json().isprintable()


def test_the_schema_refuses_a_wrong_record():
    record = through_json(result())
    record["faces"][0]["landmarks"]["nasion"]["xyz"].pop()
    with pytest.raises(jsonschema.ValidationError):
        check_schema(record)


def test_a_stored_record_of_version_1_opens():
    line = (Path(__file__).parents[2] / "stored" / "record-v1.jsonl").read_text()
    (stored,) = Result.from_map(json.loads(line)).faces
    assert tuple(stored.landmarks) == LANDMARKS
    assert stored.turn is stored.quality is None
    assert stored.pose.yaw == pytest.approx(36.87, abs=0.01)
    np.testing.assert_array_equal(stored.crop.depth, [[0, 1.5], [np.nan, 20]])


def decode(data):
    return Result.from_map(unpack(data)[1])


def test_unknown_keys_are_ignored():
    assert decode(message(4, added_later={"a": 1})).seq == 4


def with_face(**changes):
    return message(0, faces=[result().to_map()["faces"][0] | changes])


POINT = {"xyz": [0, 0, 1], "uv": [0, 0], "measured": True}
BAD_MESSAGES = {
    "not msgpack": b"faces \xc1",
    "is not msgpack": message(0)[:-9],
    "holds no map": b"faces " + msgpack.packb([1]),
    "version 2": message(0, v=2),
    "'source' is missing": b"faces " + msgpack.packb({"v": 1}),
    "'frame' is of type str": message(0, frame="1"),
    "'xyz' does not hold": with_face(landmarks={"a": POINT | {"xyz": [1, 2]}}),
    "'uv' does not hold": with_face(landmarks={"a": POINT | {"uv": [0, float("nan")]}}),
    "'error_mm' is not a": with_face(landmarks={"a": POINT | {"error_mm": "1"}}),
    "'confidence' is not a": with_face(confidence=float("inf")),
    "has no 'translation'": with_face(pose={"rotation": np.eye(3).tolist()}),
    "in a face": with_face(crop={"shape": [10**5, 10**5], "mm_per_pixel": 1, "depth": b"ab"}),
    "'turn' is not a": with_face(turn="left"),
    "'expression' is not a": with_face(expression={"jawOpen": None}),
    "'signature' holds a number that is not finite": with_face(signature=b"\xff" * 4),
    "cannot reshape": with_face(mesh={"vertices": bytes(24), "measured": bytes(3)}),
    "corner that the mesh lacks": message(
        0, faces=result(faces=[whole_face(3)]).to_map()["faces"], triangles=b"\3\0" * 3
    ),
    "'triangles' is not": message(0, triangles=b"abcd"),
    "over the limit": b"faces " + bytes(MAX_MESSAGE_BYTES),
}


@pytest.mark.parametrize("cause", BAD_MESSAGES)
def test_a_bad_message_has_its_cause_named(cause):
    with pytest.raises(RecordError, match=cause):
        decode(BAD_MESSAGES[cause])


JUNK = st.recursive(
    st.none() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text("a1=é") | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("xyz"), inner),
    max_leaves=5,
)


@settings(max_examples=200)
@given(st.data(), JUNK)
def test_junk_anywhere_in_a_record_is_refused_or_can_be_printed(data, junk):
    record = parent = result(faces=[whole_face(4)]).to_map()
    key = data.draw(st.sampled_from(["faces"] * 30 + list(record)))
    while isinstance(child := parent[key], dict | list) and child and data.draw(st.integers(0, 5)):
        keys = list(child) if isinstance(child, dict) else range(len(child))
        parent, key = child, data.draw(st.sampled_from(keys))
    parent[key] = junk
    with suppress(RecordError):
        assert json.loads(decode(b"faces " + msgpack.packb(record)).to_json())["v"] == 1
