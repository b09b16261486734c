"""What each number of a surface's fit means.

A face is the mean plus weighted modes, and each weight is expected to be about N(0, 1).
"""

from depthmark.detectors.face import LANDMARKS

POSE = slice(0, 7)  # a step for `move`, in units of POSE_MM
SIZE = 7  # the logarithm of the head's size, over SIZE_SPREAD. It has no mode of its own.
IDENTITY = slice(SIZE, 103)
EXPRESSION = slice(103, 148)  # the head model's weights, over EXPRESSION_SPREAD
SENSOR = slice(148, 157)  # what blur, hair and skin that light enters add to the surface
LABELLING = slice(157, 160)  # what one model's landmarks differ by from another's
MODES = LABELLING.stop

POSE_MM = 8.0
SIZE_SPREAD = 0.04
EXPRESSION_SPREAD = 0.15

# The readout reads the weights, and these clues to the view. Each landmark has a region.
REGIONS = len(LANDMARKS)
COORDINATES = 3 * REGIONS
SIGHT = slice(MODES, MODES + 3)  # the line of sight, in the head's frame
LOG_PIXEL, LOG_MISFIT, LOG_ROUGHNESS, UNCOVERED = range(SIGHT.stop, SIGHT.stop + 4)
SEEN_BY_REGION = slice(UNCOVERED + 1, UNCOVERED + 1 + REGIONS)
MISFIT_BY_REGION = slice(SEEN_BY_REGION.stop, SEEN_BY_REGION.stop + REGIONS)
CLUES = MISFIT_BY_REGION.stop

# It corrects the weights of the face itself, and adds three logarithms: of the depth's noise and of
# its bias, which is the same in every frame, in millimetres; and of the identity's RMS error.
CORRECTED = EXPRESSION.stop
LOG_NOISE, LOG_BIAS, LOG_ERROR = range(CLUES, CLUES + 3)
ESTIMATE = LOG_ERROR + 1
READOUTS = CORRECTED + ESTIMATE - CLUES
HIDDEN = 256  # units of its network


def length(part: slice) -> int:
    return part.stop - part.start
