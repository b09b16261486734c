"""3D Slicer's point lists (`.mrk.json`), in the coordinates of the scan that they lie on.

Slicer takes a mesh's numbers for LPS millimetres, whatever their true unit, unless its header says
SPACE=RAS. So a point has the scan's own numbers if its list is in the scan's system, and has x and
y negated if it is in the other.
"""

import json
import logging
import re
from pathlib import Path
from typing import Any

import numpy as np

from depthmark.calibration import InputError
from depthmark.detectors import Face
from depthmark.tools.labels.entry import Entry, Review
from depthmark.tools.labels.json_lines import without_repeats
from depthmark.tools.labels.names import landmark_name
from depthmark.tools.labels.scan_names import is_file

log = logging.getLogger("depthmark")

MARKUPS = ".mrk.json"
MAX_MARKUPS_BYTES = 8_000_000
SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/"
    "Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
)
_MM_PER_UNIT = {"mm": 1.0, "um": 0.001}
_HEADER_BYTES = 4096
# Slicer keeps a point's description when the point is moved, which tells us that it was.
_FOUND_AT = re.compile(r"depthmark (?:measured|inferred) it at ((?:[-+.\de]+ ){2}[-+.\de]+)")


def markups_json(face: Face, scan: Path, file_axes: tuple[int, int, int] = (1, 1, 1)) -> str:
    """A point list of `face`, as records give it, for `scan`. Inferred points are unselected."""
    points = []
    for number, (name, landmark) in enumerate(face.landmarks.items(), 1):
        position = _as_written(landmark.xyz * file_axes)
        how = "measured" if landmark.measured else "inferred"
        points.append(
            {
                "id": str(number),
                "label": name,
                "description": f"depthmark {how} it at {position}",
                "position": [float(word) for word in position.split()],  # Slicer takes no integers
                "selected": bool(landmark.measured),
                "positionStatus": "defined",
            }
        )
    markup = {
        "type": "Fiducial",
        "coordinateSystem": _system_of(scan),
        "coordinateUnits": "mm",
        "locked": False,
        "controlPoints": points,
    }
    return json.dumps({"@schema": SCHEMA, "markups": [markup]}, indent=2) + "\n"


def _as_written(xyz: np.ndarray) -> str:
    return " ".join(f"{value:z.7g}" for value in xyz)


def _system_of(scan: Path) -> str:
    if scan.suffix.lower() not in (".obj", ".ply", ".stl") or not is_file(scan):
        return "LPS"
    with scan.open("rb") as file:
        return "RAS" if b"SPACE=RAS" in file.read(_HEADER_BYTES) else "LPS"


def add_markups(entry: Entry, text: str, scan: Path) -> None:
    """Give `entry` the points of a file's `text`, in the coordinates of `scan`."""
    try:
        for markup in _point_lists(text, entry.where):
            factors = _factors(markup, _system_of(scan))
            for number, point in enumerate(_objects(markup, "controlPoints"), 1):
                _add_point(entry, number, point, factors)
    except InputError as error:
        raise InputError(f"{entry.where}: {error}") from None


def _point_lists(text: str, where: str) -> list[dict[str, Any]]:
    try:
        content = json.loads(text, parse_int=float, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: not JSON: {error.msg}") from None
    except RecursionError:
        raise InputError("nested too deeply") from None
    if not isinstance(content, dict) or "markups" not in content:
        raise InputError('not a markups file of 3D Slicer, which has a list of "markups"')
    markups = _objects(content, "markups")
    lists = [markup for markup in markups if markup.get("type") == "Fiducial"]
    if len(lists) < len(markups):
        log.warning("%s: only point lists are labels, so its other markups are left out", where)
    return lists


def _objects(parent: dict[str, Any], key: str) -> list[dict[str, Any]]:
    objects = parent.get(key, [])
    if not (isinstance(objects, list) and all(isinstance(each, dict) for each in objects)):
        raise InputError(f"{key} must be a list of objects")
    return objects


def _factors(markup: dict[str, Any], scans_system: str) -> np.ndarray:
    """What takes the positions of a point list to the scan's numbers: (3,)."""
    system, unit = markup.get("coordinateSystem", "LPS"), markup.get("coordinateUnits", "mm")
    if system not in ("LPS", "RAS"):
        raise InputError(f"coordinateSystem is {system!r:.40}, and not LPS or RAS")
    code = str(unit[0] if isinstance(unit, list) and unit else unit)  # or code, scheme, meaning
    if code not in _MM_PER_UNIT:
        raise InputError(f"coordinateUnits is {unit!r:.40}, and not mm or um")
    return np.array([1, 1, 1] if system == scans_system else [-1, -1, 1]) * _MM_PER_UNIT[code]


def _add_point(entry: Entry, number: int, point: dict[str, Any], factors: np.ndarray) -> None:
    label, status = point.get("label"), point.get("positionStatus")
    name = landmark_name(label) if isinstance(label, str) else ""
    match status, point.get("position"):
        case ("undefined" | "preview", _) | (None, None):  # not placed yet
            pass
        case _ if not name:
            raise InputError(f"point {number} has no label")
        case "missing", _:  # skipped
            entry.reviews[name] = Review.HIDDEN
        case "defined" | None, [float(), float(), float()] as position:
            entry.add(name, position * factors)
            if found := _FOUND_AT.search(" ".join(str(point.get("description")).split())):
                unmoved = found[1] == _as_written(entry.points[name])
                entry.reviews[name] = Review.ACCEPTED if unmoved else Review.CORRECTED
        case "defined" | None, _:
            raise InputError(f"the position of {label!r:.40} must be three numbers")
        case _:
            raise InputError(f"{label!r:.40} has the unknown positionStatus {status!r:.40}")
