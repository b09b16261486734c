"""Real heads under harder conditions, measured against the landmarks of their own clean scans."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.spatial import ConvexHull, KDTree
from trimesh.remesh import subdivide_to_size

from depthmark.calibration import Camera
from depthmark.detectors import LANDMARKS, Detector, Face
from depthmark.stream.formats.mesh import read_mesh
from depthmark.tools.accuracy.trials import LASER_CAMERA, STEREO_CAMERA, VGA
from depthmark.tools.simulation.sensors import LASER, STEREO, Sensor, soft_stereo
from depthmark.tools.simulation.softening import SOFTENINGS, UNSEEN
from depthmark.tools.simulation.studio import Sitter, photograph
from depthmark.tools.simulation.surface import Surface

ALIGNED_CAMERA = Camera(fx=920, fy=920)
FOUND_MM = 20.0
# A landmark, the push that bends the skin around it, and that bend's sigma, in millimetres.
BENDS = ("pogonion", (8, 0, 0), 25), ("pronasale", (5, 0, 0), 15), ("cheilion_left", (0, 6, 0), 15)
_CLEAN, _CLEAN_AT_MM = Sensor("laser"), np.array([0, 0, 1400])
_UNDER_A_MASK = [n for n in LANDMARKS if n.startswith(("alare", "cheil", "pro", "sub", "pog"))]


def measurements(folder: Path, detector: Detector, count: int) -> Iterator[tuple[str, str]]:
    """What was done to the heads in `folder`, and the result. Most get `count` trials."""
    sitters = clean_sitters(folder, detector)
    for kind in SOFTENINGS:
        name = f"Soft stereo, {kind}{', which training never saw' if kind == UNSEEN else ''}"
        yield name, "{:.1%} found, {:.2f} mm".format(*softened(sitters, detector, kind, count))
    for declared in (None, "stereo", "time-of-flight"):
        span_mm = span_variation_mm(sitters, detector, declared, max(count // 20, 1))
        camera = f"`sensor` {declared}" if declared else "no `sensor`"
        yield f"The eye span from 0.4 to 1.2 m, {camera}", f"Varies by {span_mm:.1f} mm"
    for name, push_mm, sigma_mm in BENDS:
        share = share_followed(sitters, detector, name, push_mm, sigma_mm)
        yield f"{name} pushed {max(push_mm)} mm, sigma {sigma_mm} mm", f"{share:.2f} is reported"
    yield "A landmark from the clean surface", f"At most {off_surface_mm(sitters).max():.2f} mm"
    shares = "{:.1%} found; {:.1%} of covered points unmeasured, {:.1%} of the others measured"
    yield "A mask", shares.format(*masked(sitters, detector, count))


def clean_sitters(folder: Path, detector: Detector) -> list[Sitter]:
    """Each mesh (mm, y up, z out) in its head's frame, with a clean frontal view's landmarks."""
    sitters = []
    for path in sorted(folder.glob("*.ply")):
        vertices, triangles = read_mesh(path)
        vertices = vertices * (1, -1, -1)
        middle = vertices[np.abs(vertices[:, 0] - np.median(vertices[:, 0])) < 30]
        surface = Surface(vertices - middle[middle[:, 2].argmin()], triangles)
        for _ in range(2):  # the second view is from straight in front
            face = _clean_view(Sitter(surface, {"pronasale": np.zeros(3)}), detector)
            assert face.pose
            rotation, nose_mm = face.pose
            surface = surface.moved(rotation.T, (_CLEAN_AT_MM - nose_mm) @ rotation)
        points = {name: (p.xyz - nose_mm) @ rotation for name, p in face.landmarks.items()}
        sitters.append(Sitter(surface, points))
    return sitters


def _clean_view(sitter: Sitter, detector: Detector, angles: Sequence[float] = (0, 0, 0)) -> Face:
    posed = sitter.posed(_CLEAN_AT_MM, angles)
    depth = photograph([posed], _CLEAN, LASER_CAMERA, VGA, np.random.default_rng(0))
    return detector.detect(depth, LASER_CAMERA)[0]


def _seen(
    posed: Sitter,
    sensor: Sensor,
    camera: Camera,
    detector: Detector,
    rng: np.random.Generator,
    things: Sequence[Surface] = (),
) -> tuple[Face, float] | None:
    """The face that is found on `posed` before a wall, and its mean error."""
    wall_mm = float(posed.points["pronasale"][2]) + rng.uniform(300, 800)
    for face in detector.detect(
        photograph([posed], sensor, camera, VGA, rng, wall_mm, things), camera
    ):
        misses_mm = [face.landmarks[name].xyz - posed.points[name] for name in LANDMARKS]
        if (error_mm := float(np.linalg.norm(misses_mm, axis=1).mean())) < FOUND_MM:
            return face, error_mm
    return None


def softened(
    sitters: Sequence[Sitter], detector: Detector, softening: str, count: int
) -> tuple[float, float]:
    """The share of faces found under soft stereo of one kind, and their mean error in mm."""
    rng, errors_mm = np.random.default_rng(4), []
    for number in range(count):
        z_mm, angles = rng.uniform(600, 900), rng.uniform(-1, 1, 3) * (40, 15, 10)
        posed = sitters[number % len(sitters)].posed((*rng.uniform(-30, 30, 2), z_mm), angles)
        sensor = soft_stereo(rng.uniform(4, 7), z_mm / ALIGNED_CAMERA.fx, softening)
        if seen := _seen(posed, sensor, ALIGNED_CAMERA, detector, rng):
            errors_mm.append(seen[1])
    return len(errors_mm) / count, float(np.mean(errors_mm))


def span_variation_mm(
    sitters: Sequence[Sitter], detector: Detector, declared: str | None, count: int
) -> float:
    """The most that one head's mean outer eye span differs between distances from 0.4 to 1.2 m."""
    rng, camera = np.random.default_rng(5), replace(STEREO_CAMERA, sensor=declared)
    variations_mm = []
    for sitter in sitters:
        means_mm = []
        for z_mm in range(400, 1201, 200):
            poses = (sitter.posed((0, 0, z_mm), rng.normal(0, 5, 3)) for _ in range(count))
            seen = filter(None, (_seen(posed, STEREO, camera, detector, rng) for posed in poses))
            means_mm.append(np.mean([_eye_span_mm(face) for face, _ in seen]))
        variations_mm.append(np.ptp(means_mm))
    return float(max(variations_mm))


def _eye_span_mm(face: Face) -> float:
    right, left = (face.landmarks[f"exocanthion_{side}"].xyz for side in ("right", "left"))
    return float(np.linalg.norm(right - left))


def share_followed(
    sitters: Sequence[Sitter],
    detector: Detector,
    name: str,
    push_mm: Sequence[float],
    sigma_mm: float,
) -> float:
    """How much is reported of a `push_mm` (3,) that bends the skin around one landmark."""
    shares, push = [], np.array(push_mm)
    for sitter in sitters:
        vertices = sitter.surface.vertices
        before = _clean_view(sitter, detector).landmarks[name].xyz
        bump = np.exp(-((vertices - sitter.points[name]) ** 2).sum(axis=1) / (2 * sigma_mm**2))
        for side in (1, -1) if push[0] else (1,):
            bent = sitter.surface._replace(vertices=vertices + np.outer(bump, side * push))
            after = _clean_view(sitter._replace(surface=bent), detector).landmarks[name].xyz
            shares.append((after - before) @ (side * push) / (push @ push))
    return float(np.mean(shares))


def off_surface_mm(sitters: Sequence[Sitter]) -> np.ndarray:
    """How far each landmark but the pupils lies from its clean scan."""
    gaps_mm = []
    for surface, points in sitters:
        near = np.linalg.norm(surface.vertices[surface.triangles], axis=2).max(axis=1) < 100
        dense = KDTree(subdivide_to_size(surface.vertices, surface.triangles[near], 0.5)[0])
        gaps_mm += [dense.query(xyz)[0] for name, xyz in points.items() if "pupil" not in name]
    return np.array(gaps_mm)


def masked(sitters: Sequence[Sitter], detector: Detector, count: int) -> tuple[float, float, float]:
    """The shares of masked faces found, of covered points unmeasured, and of the others measured.

    The mask is the convex hull of the lower face, which is not how training makes them.
    """
    rng, flags = np.random.default_rng(6), []
    for number in range(count):
        sitter, z_mm = sitters[number % len(sitters)], rng.uniform(450, 850)
        x, y, z = sitter.surface.vertices.T
        under = (y > rng.uniform(-24, -12)) & (y < sitter.points["pogonion"][1] + 18) & (z < 75)
        skin_mm = sitter.surface.vertices[under & (abs(x) < 80)]
        mask = Surface(skin_mm - (0, 0, rng.uniform(1, 4)), ConvexHull(skin_mm).simplices)
        at_mm, angles = (0, 0, z_mm), rng.uniform(-1, 1, 3) * (25, 12, 8)
        posed, sensor = sitter.posed(at_mm, angles), (LASER, STEREO)[number % 2]
        worn = sitter._replace(surface=mask).posed(at_mm, angles).surface
        if seen := _seen(posed, sensor, STEREO_CAMERA, detector, rng, [worn]):
            flags.append([seen[0].landmarks[name].measured for name in LANDMARKS])
    measured = dict(zip(LANDMARKS, np.mean(flags, axis=0).tolist(), strict=True))
    bare = [n for n in LANDMARKS if "canthion" in n or n == "nasion"]  # a laser loses the pupils
    covered_share, bare_share = (fmean(measured[n] for n in ns) for ns in (_UNDER_A_MASK, bare))
    return len(flags) / count, 1 - covered_share, bare_share
