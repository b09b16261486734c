"""The tools that make the accuracy page, on errors that are known beforehand."""

import numpy as np
import pytest

from depthmark.detectors import Detector, Face, Landmark, Pose
from depthmark.detectors.model import shipped_model
from depthmark.tools.accuracy import ordeals, outcomes, tables, trials
from depthmark.tools.simulation.props import turn
from tests.scenes import population, sitter


@pytest.fixture(scope="module")
def some():
    return list(trials.simulated_trials(population(), 4))


def answering(given, shifts_mm, yaw=0):
    """Outcomes of a detector that is off by each of `shifts_mm`, or with None finds nothing."""
    answers = iter(zip(given, shifts_mm, strict=True))

    def find(depth, camera):
        trial, shift_mm = next(answers)
        if shift_mm is None:
            return []
        rotation = turn(*trial.angles)
        points = {
            name: Landmark(xyz + rotation @ shift_mm, np.zeros(2), 2.0, True)
            for name, xyz in trial.labelled.labels.items()
        }
        return [Face(1, 1, Pose(turn(yaw, 0, 0) @ rotation, np.zeros(3)), points)]

    return outcomes.outcomes(find, given)


def last_row(capsys):
    return capsys.readouterr().out.strip().splitlines()[-1].strip("| ").split(" | ")


def test_missed_and_misplaced_faces_count_against_the_rates_and_not_the_mean(some, capsys):
    tables.overall("", {"known": answering(some, [(3, 0, 0), (7, 0, 0), None, (30, 0, 0)])})
    assert last_row(capsys) == ["known", "4", "50.0%", "5.00", "2.00", "25.0%", "50.0%"]


def test_reported_errors_stand_beside_the_true_ones(some, capsys):
    tables.calibration({"known": answering(some, [(0, 3, 4)] * 4)})
    assert last_row(capsys) == ["known", *["2.00 / 5.00"] * 4]


def test_a_wrong_yaw_is_reported_as_yaw(some, capsys):
    frontal = {trial.labelled.subject: np.eye(3) for trial in some}
    tables.pose_errors({"known": answering(some, [(0, 0, 0)] * 4, yaw=3)}, frontal)
    assert last_row(capsys) == ["known", "3.00", "0.00", "0.00", "3.00"]


def test_a_rendered_trial_has_its_labels_on_its_surface():
    for trial in trials.stereo_trials({"head": sitter(0, at=(0, 0, 0))}, 3):
        frame, nose_mm = trial.labelled.frame, trial.labelled.labels["pronasale"]
        column, row = np.rint(frame.camera.project(nose_mm, frame.depth.shape)).astype(int)
        assert frame.depth[row, column] == pytest.approx(nose_mm[2], abs=6)


def test_nobody_is_scored_by_a_model_that_learnt_from_them(some, monkeypatch):
    taught = []

    def train(job):
        assert not job.base.fit.detail.adaptations
        taught.append({scan.subject for scan in job.scans})
        return job.base

    monkeypatch.setattr(outcomes, "train", train)
    scored = [outcome.score.subject for outcome in outcomes.leaving_each_out(shipped_model(), some)]
    assert len(scored) == 4
    assert taught == [set(scored) - {subject} for subject in scored]


def test_ordeals_notice_a_detector_that_ignores_the_face():
    class Stuck(Detector):
        first = None

        def detect(self, depth, camera):
            self.first = self.first or super().detect(depth, camera)
            return self.first

    heads = [sitter(0, at=(0, 0, 0))]
    assert ordeals.share_followed(heads, Stuck(), *ordeals.BENDS[0]) == 0
    assert ordeals.softened(heads, Stuck(), "gaussian", 3)[0] == pytest.approx(1 / 3)
