"""What each of a stage's outputs means."""

from typing import NamedTuple

from numba.extending import register_jitable

POSE_STEP = 4  # a turn (3) and growth (1), which `move` takes before the points' shifts


class Outputs(NamedTuple):
    """Where each part lies among the outputs of a stage that fits n points.

    `step` is for `move`, and ends with the `shifts` (3n). `log_errors` (n) are those that the
    points are expected to have. `hidden` (n) are the log odds that something covers each point, and
    the `verdict` those that there is a face, with the shape on it.
    """

    step: slice
    shifts: slice
    log_errors: slice
    verdict: int
    hidden: slice
    total: int


@register_jitable
def outputs_for(points: int) -> Outputs:
    moved = POSE_STEP + 3 * points
    verdict = moved + points
    total = verdict + 1 + points
    return Outputs(
        slice(0, moved),
        slice(POSE_STEP, moved),
        slice(moved, verdict),
        verdict,
        slice(verdict + 1, total),
        total,
    )
