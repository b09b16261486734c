"""Nothing moves a landmark unnoticed. `python -m tests.golden` accepts a change that is meant."""

import json

import numpy as np

from tests import golden

TOLERANCE_MM = 0.05  # processors round differently


def test_the_golden_replay_gives_the_stored_landmarks():
    stored = [json.loads(line) for line in golden.REFERENCE.read_text().splitlines()]
    replayed = golden.replayed()
    people = [[str(1 + number // golden.FRAMES_A_SENSOR)] for number in range(len(stored))]
    assert [list(faces) for faces in replayed] == [list(faces) for faces in stored] == people
    for faces, expected in zip(replayed, stored, strict=True):
        for face_id, points in faces.items():
            assert list(points) == list(expected[face_id])
            wanted = list(expected[face_id].values())
            np.testing.assert_allclose(list(points.values()), wanted, rtol=0, atol=TOLERANCE_MM)
