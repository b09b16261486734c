"""What `depthmark --version` prints."""

import hashlib
import json
from importlib.metadata import version
from importlib.resources import files
from io import BytesIO

import numpy as np


def versions() -> str:
    """The model's file is read directly, since `Model.load` would first import numba."""
    model = files("depthmark.detectors").joinpath("model.npz").read_bytes()
    with np.load(BytesIO(model)) as arrays:
        made_by = json.loads(arrays["about"].item())["provenance"]["depthmark"]
    digest = hashlib.sha256(model).hexdigest()[:12]
    return f"depthmark {version('depthmark')}, model {made_by} ({digest})"
